"""Fetches what follows a tile's part of a buffer, a little in each step of the work on this part.

Weights come from main memory. Without this, the first pass over each panel would wait for them.
"""

from dataclasses import dataclass

from scons_mlir.ir import Builder, Shaped, Value
from scons_mlir.program.pointers import POINTER, first_address

_CACHE_LINE = 64
_LARGEST_PART = 2**19  # bytes; a larger one would push its own beginning out of the cache


@dataclass(frozen=True)
class Prefetch:
    start: Value
    stride: Value
    lines: int

    @staticmethod
    def after(
        build: Builder, part: Value, steps: int, number: Value, passes: Value | int
    ) -> "Prefetch | None":
        """For one of several passes over the part, each of so many steps."""
        shaped = Shaped.of(part.type)
        if not shaped.is_static or not _is_dense(shaped) or shaped.static_bytes > _LARGEST_PART:
            return None
        each_step = -(-shaped.static_bytes // steps)
        stride = build.binary("ceildivui", build.constant(each_step), passes)
        end = build.binary("addi", first_address(build, part), shaped.static_bytes)
        share = build.binary("muli", build.binary("muli", stride, steps), number)
        lines = -(-each_step // (_CACHE_LINE * passes)) if isinstance(passes, int) else 1
        return Prefetch(build.binary("addi", end, share), stride, lines)

    def advance(self, build: Builder, address: Value) -> Value:
        for line in range(self.lines):
            at = build.binary("addi", address, line * _CACHE_LINE)
            number = build.cast("arith.index_cast", at, "i64")
            pointer = build.cast("llvm.inttoptr", number, POINTER)
            options = "cache = 1 : i32, hint = 2 : i32, rw = 0 : i32"  # data, to the second level
            build.op(f'"llvm.intr.prefetch"($0) <{{{options}}}> : ({POINTER}) -> ()', pointer)
        return build.binary("addi", address, self.stride)


def _is_dense(shaped: Shaped) -> bool:
    dense = Shaped(shaped.sizes, shaped.element).strides
    return all(
        n == 1 or a == b for n, a, b in zip(shaped.sizes, shaped.strides, dense, strict=True)
    )
