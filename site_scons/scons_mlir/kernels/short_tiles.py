"""Puts the temporaries of a script's tiles on the stack. A short tile gets a whole one's room."""

from dataclasses import replace

from scons_mlir.analysis.ranges import greatest
from scons_mlir.errors import UserError
from scons_mlir.ir import Builder, Module, Op, Shaped, Value, users_in
from scons_mlir.ir.rewriting import rewrite_ops
from scons_mlir.ir.types import filled_in
from scons_mlir.passes.pointers import contiguous_view

LARGEST_PRIVATE = 65536  # bytes


def most_bytes(allocation: Op) -> int | None:
    whole = _whole(allocation)
    return whole.static_bytes if whole.is_static else None


def reserve_whole_tiles(module: Module) -> None:
    for kernel in module.functions():
        reserve_tiles_of(kernel)


def reserve_tiles_of(kernel: Op) -> None:
    users = users_in(kernel)

    def reserve(build: Builder, op: Op) -> Value | None:
        whole = _whole(op)
        if op.name == "memref.alloca" and not op.operands and not whole.space:
            return None
        if not whole.is_static or whole.static_bytes > LARGEST_PRIVATE:
            raise UserError(
                f"the schedule of {kernel.symbol} leaves a temporary of {whole.shape}. Tile the "
                f"result to at most {LARGEST_PRIVATE} bytes, and fuse the other ops into the tile."
            )
        buffer = build.allocate(whole.memref, "memref.alloca")
        kinds = {user.name for user in users[op.result]}
        if kinds <= {"memref.load", "memref.store"}:
            return buffer
        if op.operands:
            base = build.strided_metadata(buffer)[0]
            buffer = contiguous_view(build, base, op.result.shaped.memref, op.operands)
        return build.cast("memref.memory_space_cast", buffer, op.result.type)

    rewrite_ops(kernel, reserve, "memref.alloc", "memref.alloca")


def _whole(allocation: Op) -> Shaped:
    shaped = allocation.result.shaped
    return replace(shaped, sizes=tuple(filled_in(shaped.sizes, map(greatest, allocation.operands))))
