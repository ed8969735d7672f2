"""The form in which a product's factors are multiplied."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from scons_mlir.backends.cuda.chip import Chip
from scons_mlir.backends.cuda.products.layout import Layout
from scons_mlir.backends.gpu.marks import BF16, TF32
from scons_mlir.backends.gpu.product import HALVES, Product

#: How many bf16 add up to a float of each type exactly.
_PARTS = {"bf16": 1, "f16": 2}
_MOST_PARTS = 3
_Left = TypeVar("_Left")
_Right = TypeVar("_Right")


def pairs_of(lefts: Sequence[_Left], rights: Sequence[_Right]) -> list[tuple[_Left, _Right]]:
    """The parts to multiply. The products of lower ones are below an f32's last bit."""
    return [(x, y) for n, x in enumerate(lefts) for y in rights[: _MOST_PARTS - n]]


class Operands(NamedTuple):
    #: In shared memory.
    element: str
    #: What the tensor cores multiply, if they can be used.
    cores: str | None = None
    #: For each factor: the bf16 that each element is split into. Two would keep 16 of an f32's 24
    #: bits, which shows where inputs have a large offset.
    parts: tuple[int, ...] = (1, 1)
    #: Whether the left factor is f32 in shared memory too, and is converted as it is read there.
    #: Its copies then need no registers, and can be several steps ahead.
    has_wide_left: bool = False

    @staticmethod
    def of(product: Product, chip: Chip) -> Operands:
        elements = product.left.element, product.right.element
        marks = product.kernel.function.attributes
        if product.halves == "f16" or (product.halves and not chip.is_turing):
            return Operands(product.halves, product.halves)
        if product.byte_signs and not chip.is_turing:
            return Operands("i32", "i8")
        if chip.is_turing or product.summed != "f32":
            return Operands(product.summed)
        is_wide = elements[0] == "f32" and Layout.of(product, product.left).along_k
        if BF16 in marks:
            return Operands("bf16", "bf16", has_wide_left=is_wide)
        if TF32 in marks:
            return Operands("f32", "tf32")
        if any(element in HALVES for element in elements):
            parts = tuple(_PARTS.get(x, _MOST_PARTS) for x in elements)
            return Operands("bf16", "bf16", parts, is_wide)
        return Operands("f32")

    @property
    def is_split(self) -> bool:
        return max(self.parts) > 1

    @property
    def room(self) -> tuple[int, int]:
        """What an element of each factor takes in shared memory, counted in `element`."""
        return 2 if self.has_wide_left else self.parts[0], self.parts[1]
