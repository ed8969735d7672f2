"""A kernel's buffers and loops, at the sizes of one call."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from scons_mlir.ir import Op, Shaped, Value, linalg
from scons_mlir.ir.syntax import unquote
from scons_mlir.ir.types import Extent


@dataclass(frozen=True, eq=False)
class Buffer:
    parameter: Value
    shaped: Shaped
    #: Each a number, or the parameter that gives it.
    sizes: list[int | Value]
    strides: list[int | Value]
    is_written: bool


def buffers_of(kernel: Op) -> dict[Value, Buffer]:
    """By the tensor that each is opened as."""
    written = {
        op.operands[1]
        for op in kernel.body.ops
        if op.name == "bufferization.materialize_in_destination"
    }
    buffers = {}
    for op in kernel.body.ops:
        if op.name == "bufferization.to_tensor":
            (memref,) = op.operands
            view, shaped = memref.made_by("memref.reinterpret_cast"), Shaped.of(memref.type)
            parameter, *open_extents = view.operands if view else [memref]
            given = iter(open_extents)
            sizes, strides = (
                [next(given) if extent is None else extent for extent in extents]
                for extents in (shaped.sizes, shaped.strides)
            )
            buffers[op.result] = Buffer(parameter, shaped, sizes, strides, memref in written)
    return buffers


def members_of(launch: Op) -> list[str]:
    """The kernels that a GPU runs in this one launch. An ordinary kernel has none."""
    calls = (op for op in launch.body.ops if op.name == "func.call")
    return list(dict.fromkeys(unquote(op.properties["callee"]) for op in calls))


def linalg_ops(kernel: Op) -> list[Op]:
    return [op for op in kernel.body.ops if op.name.startswith("linalg.")]


def accesses_of(op: Op, buffers: Mapping[Value, Buffer]) -> Iterator[tuple[Buffer, linalg.Access]]:
    for value, access in zip(op.operands, linalg.accesses(op), strict=True):
        if value in buffers:
            yield buffers[value], access


def loop_sizes(op: Op, buffers: Mapping[Value, Buffer], given: Mapping[Value, int]) -> list[Extent]:
    """None for a loop that only a temporary gives its size."""
    sizes = linalg.loop_sizes(op)
    for buffer, access in accesses_of(op, buffers):
        for size, loop in zip(buffer.sizes, access.plain_loops, strict=True):
            if loop is not None and sizes[loop] is None and isinstance(size, Value):
                sizes[loop] = given.get(size)
    return sizes
