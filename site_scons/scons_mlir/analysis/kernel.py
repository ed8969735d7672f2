"""A kernel as schedules see it.

Its last op has the role "finish", and its parallel loops follow the result's axes. A reduction to
one result has two more ops before that, "start" and "reduce", with the same parallel loops and an
accumulator that never leaves the kernel. Reduction loops come last.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from scons_mlir.analysis.attention import OnlineSoftmax
from scons_mlir.analysis.buffers import buffers_of
from scons_mlir.analysis.contraction import Contraction
from scons_mlir.analysis.generic import Generic
from scons_mlir.analysis.host import described_arguments
from scons_mlir.ir import Block, Op, Value, attributes
from scons_mlir.ir.linalg import Access
from scons_mlir.ir.types import Extent

ROLE = "role"
#: On a buffer parameter: what its address is a multiple of on a device with its own allocations.
ALIGNMENT = "scons_mlir.alignment"
WIDEST_LOAD = 16  # bytes

#: What a size that is left to run time counts as, where a choice needs a number.
TYPICAL_SIZE = 256


class Walk:
    """How the main op walks through the memory of one of its operands."""

    def __init__(self, buffer: Value, access: Access, alignment: int) -> None:
        self.buffer, self.access, self.loops = buffer, access, access.loops
        #: What its first element's address is a multiple of.
        self.alignment = alignment
        self.is_linear = all(axis.is_increasing for axis in access.axes)
        shaped, last_axis = buffer.shaped, access.axes[-1].loops if access.axes else None
        #: The first loop of its last axis, if that has no gaps. A window may step over elements.
        self.innermost = min(last_axis) if last_axis and shaped.strides[-1] == 1 else None
        self.width = shaped.width
        self.bytes = math.prod(map(typical, shaped.sizes)) * shaped.width

    def stride(self, loop: int | None) -> Extent:
        return self.access.stride(self.buffer.shaped, loop) if self.is_linear else None

    def widest_load(self, along: Sequence[int]) -> int:
        """The elements that one aligned load can take along loops that together are contiguous."""
        others = [self.stride(loop) for loop in {*self.loops, None} - {*along}]
        bytes = math.gcd(WIDEST_LOAD, self.alignment)
        count = math.gcd(bytes // self.width, *(1 if n is None else n for n in others))
        return count if bytes >= self.width else 1


class Kernel:
    """One of no particular kind, such as a reduction to several results."""

    def __init__(self, function: Op) -> None:
        self.function = function
        self.name = function.symbol
        self.ops = roles_in(function.body)
        self.main = Generic(self.ops.get("reduce") or self.ops["finish"])
        self.buffers = buffers_of(function)
        self.sizes = self.main.sizes
        for loop, value, axis in Generic(self.ops["finish"]).followers:
            if value.shaped.sizes[axis] is None:
                self.sizes[loop] = None  # tiling may take its size from that operand
        self.parallel, self.reductions = self.main.parallel, self.main.reductions
        inputs = (self._walk(value, access) for value, access in self.main.reads if access.loops)
        #: The largest first.
        self.inputs = sorted(inputs, key=lambda input: -input.bytes)
        #: Whether the points of its parallel loops write different elements.
        self.independent = self.main.is_independent
        self.combiner = self.main.free_order_combiner if "reduce" in self.ops else None

    @staticmethod
    def of(function: Op) -> Kernel:
        ops = roles_in(function.body)
        if "reduce" in ops:
            contraction = Contraction.of(Generic(ops["reduce"]))
            return Contract(function, contraction) if contraction else Reduce(function)
        if softmax := OnlineSoftmax.of(ops["finish"]):
            return Attention(function, softmax)
        finish = Generic(ops["finish"])
        is_map = finish.is_independent and not finish.reductions
        return Map(function) if is_map else Kernel(function)

    def size(self, loop: int) -> int:
        return typical(self.sizes[loop])

    def count(self, loops: list[int]) -> int:
        return math.prod(map(self.size, loops))

    def walk(self, position: int) -> Walk | None:
        """For an operand of its main op. None for a scalar and for the accumulator."""
        value = self.main.op.operands[position]
        return self._walk(value, self.main.accesses[position]) if value in self.buffers else None

    def reusing(self, input: Walk) -> list[int]:
        """The parallel loops that read the same elements of it again: M for B, N for A."""
        return [loop for loop in self.parallel if loop not in input.loops and self.size(loop) > 1]

    def divisor(self, loop: int, at_most: int) -> int:
        """The largest tile that leaves no remainder, so that its size is known when compiling."""
        size = self.sizes[loop]
        return max(tile for tile in range(1, at_most + 1) if size % tile == 0) if size else 1

    @property
    def description(self) -> str:
        """The start of its name: its label, its loops' sizes and its result's element type."""
        sizes = "x".join("N" if size is None else str(size) for size in self.sizes)
        element = self.ops["finish"].operands[-1].element
        return "_".join(filter(None, [self.label, sizes, "".join(filter(str.isalnum, element))]))

    @property
    def label(self) -> str:
        """Users store names, so this must not follow changes to the kinds."""
        if not self.reductions:
            if self.main.tables:
                return "gather"
            if self.main.op.name == "linalg.copy":
                return "copy"
            return "map" if self.inputs or len(self.main.op.body.ops) > 1 else "fill"
        if any(axis.has("+") for access in self.main.accesses for axis in access.axes):
            return "window"
        reused = sum(bool(self.reusing(input)) for input in self.inputs) * (len(self.inputs) > 1)
        return ("reduce", "matvec", "matmul")[min(reused, 2)]

    def _walk(self, tensor: Value, access: Access) -> Walk:
        if not (buffer := self.buffers.get(tensor)):
            return Walk(tensor, access, 1)
        given = described_arguments(self.function)[buffer.parameter]
        return Walk(buffer.memref, access, attributes.integer(given.get(ALIGNMENT, "1")))


class Map(Kernel):
    """Each point of its loops computes one element of each result."""


class Reduce(Kernel):
    """A start, a reduction to one result, and a finish."""


class Contract(Reduce):
    """A reduction that sums products."""

    def __init__(self, function: Op, contraction: Contraction) -> None:
        super().__init__(function)
        self.contraction = contraction


class Attention(Kernel):
    """Two products and the softmax between them."""

    def __init__(self, function: Op, softmax: OnlineSoftmax) -> None:
        super().__init__(function)
        self.softmax = softmax

    @property
    def label(self) -> str:
        return "attention"


def roles_in(block: Block) -> dict[str, Op]:
    return {op.string(ROLE): op for op in block.ops if ROLE in op.attributes}


def typical(size: Extent) -> int:
    return TYPICAL_SIZE if size is None else size


def power_of_two_below(number: int) -> int:
    """Or equal to it, and at least 1."""
    return 1 << max(number.bit_length() - 1, 0)
