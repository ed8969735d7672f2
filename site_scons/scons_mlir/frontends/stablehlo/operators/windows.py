"""How a pool or a convolution moves along one axis."""

from collections.abc import Sequence
from typing import NamedTuple

from scons_mlir.ir import Builder, Number, affine
from scons_mlir.ir.tensors import Index


class Window(NamedTuple):
    size: Index
    stride: Index = 1
    base_dilation: Index = 1
    dilation: Index = 1
    low: Index = 0
    high: Index = 0

    def padding(self, build: Builder) -> list[Index]:
        return [self.low, self.high, (build.number(self.base_dilation) - 1).held]

    def positions(self, build: Builder, padded: Index) -> Number:
        """How many fit."""
        span = (build.number(self.size) - 1) * self.dilation + 1
        return ((build.number(padded) + self.stride).at_least(span) - span) // self.stride

    def place(self, loop: int, tap: int | None) -> affine.Affine:
        assert isinstance(self.stride, int) and isinstance(self.dilation, int)
        start = affine.loop(loop) * self.stride
        return start if tap is None else start + affine.loop(tap) * self.dilation


def windows_of(sizes: Sequence[Index], *given: Sequence[Index]) -> list[Window]:
    """From the strides, the base's dilations, the window's and the padding, which may be empty."""
    *steps, padding = given
    padding = padding or [0] * 2 * len(sizes)
    columns = [*(each or [1] * len(sizes) for each in steps), padding[::2], padding[1::2]]
    return [Window(*row) for row in zip(sizes, *columns, strict=True)]
