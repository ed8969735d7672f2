"""Asks for data before it is read. The processor's own guesses start late and stop at pages."""

from collections.abc import Sequence
from dataclasses import dataclass

from scons_mlir.backends.cpu.tile import RegisterTile
from scons_mlir.ir import Builder, Shaped, Value
from scons_mlir.passes.pointers import POINTER, as_pointer, first_address

_CACHE_LINE = 64
_LARGEST_PART = 2**19  # bytes; a larger one would push its own beginning out of the cache


def fetch_ahead(
    build: Builder, buffer: Value, indices: Sequence[Value], elements: int, tile: RegisterTile
) -> None:
    """As many elements as are read at these indices, but the tile's `ahead` bytes further on."""
    address = build.binary("addi", first_address(build, buffer, indices), tile.ahead)
    _fetch(build, address, elements * buffer.shaped.width, tile.to_l1)


@dataclass(frozen=True)
class NextPart:
    """Fetches what follows a tile's part of a buffer, a little in each step of each pass."""

    start: Value
    stride: Value
    bytes: int

    @staticmethod
    def after(
        build: Builder, part: Value, steps: int, this_pass: Value, passes: Value | int
    ) -> "NextPart | None":
        shaped = part.shaped
        if not shaped.is_static or not _is_dense(shaped) or shaped.static_bytes > _LARGEST_PART:
            return None
        each_step = -(-shaped.static_bytes // steps)
        stride = build.binary("ceildivui", build.constant(each_step), passes)
        end = build.binary("addi", first_address(build, part), shaped.static_bytes)
        earlier = build.binary("muli", build.binary("muli", stride, steps), this_pass)
        bytes = -(-each_step // passes) if isinstance(passes, int) else 1
        return NextPart(build.binary("addi", end, earlier), stride, bytes)

    def advance(self, build: Builder, address: Value) -> Value:
        _fetch(build, address, self.bytes)
        return build.binary("addi", address, self.stride)


def _fetch(build: Builder, address: Value, bytes: int, to_l1: bool = False) -> None:
    """Not memref.prefetch, whose indices must be in range."""
    for offset in range(0, bytes, _CACHE_LINE):
        pointer = as_pointer(build, build.binary("addi", address, offset))
        options = f"cache = 1 : i32, hint = {3 if to_l1 else 2} : i32, rw = 0 : i32"  # of data
        build.op(f'"llvm.intr.prefetch"($0) <{{{options}}}> : ({POINTER}) -> ()', pointer)


def _is_dense(shaped: Shaped) -> bool:
    axes = zip(shaped.sizes, shaped.strides, Shaped(shaped.sizes, "").strides, strict=True)
    return all(size == 1 or stride == dense for size, stride, dense in axes)
