"""How the main op of a kernel walks through the memory of one of its operands."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from scons_mlir.analysis.host import described_arguments
from scons_mlir.analysis.kernel import ALIGNMENT, WIDEST_LOAD, Kernel
from scons_mlir.ir import Value, attributes
from scons_mlir.ir.linalg import Access
from scons_mlir.ir.types import Extent


@dataclass(frozen=True)
class Walk:
    buffer: Value
    access: Access
    #: What its first element's address is a multiple of.
    alignment: int

    @staticmethod
    def of(kernel: Kernel, position: int) -> Walk | None:
        """For an operand of its main op. None for a scalar and for the accumulator."""
        if not (buffer := kernel.buffers.get(kernel.main.op.operands[position])):
            return None
        given = described_arguments(kernel.function)[buffer.parameter]
        alignment = attributes.integer(given.get(ALIGNMENT, "1"))
        return Walk(buffer.memref, kernel.main.accesses[position], alignment)

    @property
    def is_linear(self) -> bool:
        return all(axis.is_increasing for axis in self.access.axes)

    @property
    def width(self) -> int:
        return self.buffer.shaped.width

    def stride(self, loop: int | None) -> Extent:
        return self.access.stride(self.buffer.shaped, loop) if self.is_linear else None

    def widest_load(self, along: Sequence[int]) -> int:
        """The elements that one aligned load can take along loops that together are contiguous."""
        others = [self.stride(loop) for loop in {*self.access.loops, None} - {*along}]
        bytes = math.gcd(WIDEST_LOAD, self.alignment)
        count = math.gcd(bytes // self.width, *(1 if n is None else n for n in others))
        return count if bytes >= self.width else 1
