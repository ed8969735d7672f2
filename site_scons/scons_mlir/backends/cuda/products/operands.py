"""The form in which a product's factors are multiplied."""

from __future__ import annotations

from typing import NamedTuple

from scons_mlir.backends.cuda.chip import Chip
from scons_mlir.backends.gpu.marks import BF16, TF32
from scons_mlir.backends.gpu.product import HALVES, Product


class Operands(NamedTuple):
    #: In shared memory.
    element: str
    #: What the tensor cores multiply, if they can be used.
    cores: str | None = None
    #: For each factor: 2 if it is split into a high and a low bf16, which keep 16 bits of it.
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
            return Operands("bf16", "bf16", tuple(1 + (each != "bf16") for each in elements))
        return Operands("f32")

    @property
    def is_split(self) -> bool:
        return max(self.parts) > 1
