"""The form in which a product's factors are multiplied."""

from __future__ import annotations

from typing import NamedTuple

from scons_mlir.backends.cuda.chip import Chip
from scons_mlir.backends.gpu.marks import BF16, TF32
from scons_mlir.backends.gpu.product import HALVES, Product

#: How many bf16 add up to a float of each type exactly.
_PARTS = {"bf16": 1, "f16": 2}
MOST_PARTS = 3


class Operands(NamedTuple):
    #: In shared memory.
    element: str
    #: What the tensor cores multiply, if they can be used.
    cores: str | None = None
    #: For each factor: the bf16 that each element is split into. Two would keep 16 of an f32's 24
    #: bits, which shows where inputs have a large offset.
    parts: tuple[int, ...] = (1, 1)

    @staticmethod
    def of(product: Product, chip: Chip) -> Operands:
        elements = product.left.element, product.right.element
        marks = product.kernel.function.attributes
        if product.halves == "f16" or (product.halves and not chip.is_turing):
            return Operands(product.halves, product.halves)
        if chip.is_turing or product.summed != "f32":
            return Operands(product.summed)
        if BF16 in marks:
            return Operands("bf16", "bf16")
        if TF32 in marks:
            return Operands("f32", "tf32")
        if any(element in HALVES for element in elements):
            return Operands("bf16", "bf16", tuple(_PARTS.get(x, MOST_PARTS) for x in elements))
        return Operands("f32")

    @property
    def is_split(self) -> bool:
        return max(self.parts) > 1
