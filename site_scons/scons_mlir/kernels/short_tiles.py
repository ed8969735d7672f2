"""Gives a tile whose size does not divide its loop the room of a whole one, on the stack.

The built-in schedules leave no such tile, so only builds with a user's script pay for this.
"""

from dataclasses import replace

from scons_mlir.errors import UserError
from scons_mlir.ir import Module, Value, attributes, users_in
from scons_mlir.ir.types import filled_in

_LARGEST = 16384  # bytes, as for the tiles of fixed size


def reserve_whole_tiles(module: Module) -> None:
    for function in module.functions():
        users = users_in(function)
        for op in function.named("memref.alloc"):
            shaped, limits = op.result.shaped, map(_limit, op.operands)
            whole = replace(shaped, sizes=tuple(filled_in(shaped.sizes, limits)))
            is_plain = {user.name for user in users[op.result]} <= {"memref.load", "memref.store"}
            if not (is_plain and whole.is_static and whole.static_bytes <= _LARGEST):
                raise UserError(
                    f"the schedule of {function.symbol} leaves a temporary of {whole.shape}. Tile "
                    f"the result to at most {_LARGEST} bytes, and fuse the other ops into the tile."
                )
            op.name, op.operands, op.result.type = "memref.alloca", [], whole.memref
            attributes.set_segments(op, 0, 0)


def _limit(size: Value) -> int | None:
    """Tiling takes the least of the tile's size and what is left."""
    bounds: list[int | None] = [*attributes.constant_limits(size)]
    if least := size.made_by("arith.minsi"):
        bounds += map(attributes.constant_integer, least.operands)
    return min((bound for bound in bounds if bound is not None and bound >= 0), default=None)
