"""How the main op of a kernel walks through the memory of one of its operands."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from scons_mlir.analysis.host import described_arguments
from scons_mlir.analysis.kernel import ALIGNMENT, WIDEST_LOAD, Kernel
from scons_mlir.ir import Shaped, Value, attributes
from scons_mlir.ir.linalg import Access
from scons_mlir.ir.types import Extent


@dataclass(frozen=True)
class Walk:
    buffer: Value
    access: Access
    #: What its first element's address is a multiple of.
    alignment: int
    #: Each is an axis, a loop that moves along it (None for a constant), and by how much.
    terms: Sequence[tuple[int, int | None, int]]
    #: Whether the terms are all there is to its indices.
    is_linear: bool

    @staticmethod
    def of(kernel: Kernel, position: int) -> Walk | None:
        """For an operand of its main op. None for a scalar and for the accumulator."""
        if not (buffer := kernel.buffers.get(kernel.main.op.operands[position])):
            return None
        access = kernel.main.accesses[position]
        given = described_arguments(kernel.function)[buffer.parameter]
        forms = [axis.linear for axis in access.axes]
        terms: list[tuple[int, int | None, int]] = []
        for axis, form in enumerate(forms):
            if form and form.is_increasing:
                terms += [(axis, loop, by) for loop, by in form.coefficients.items()]
                terms += [(axis, None, form.constant)] if form.constant else []
        alignment = attributes.integer(given.get(ALIGNMENT, "1"))
        is_linear = all(form and form.is_increasing for form in forms)
        return Walk(buffer.memref, access, alignment, terms, is_linear)

    @property
    def shaped(self) -> Shaped:
        return self.buffer.shaped

    def stride(self, loop: int | None) -> Extent:
        return self.access.stride(self.shaped, loop) if self.is_linear else None

    def widest_load(self, along: Sequence[int]) -> int:
        """The elements that one aligned load can take along loops that together are contiguous."""
        others = [self.stride(loop) for loop in {*self.access.loops, None} - {*along}]
        bytes = math.gcd(WIDEST_LOAD, self.alignment)
        count = math.gcd(bytes // self.shaped.width, *(1 if n is None else n for n in others))
        return count if bytes >= self.shaped.width else 1
