"""Sums in i32 of products of two integers, each of which is any arithmetic on some inputs."""

from __future__ import annotations

import math
from dataclasses import dataclass

from scons_mlir.analysis.dataflow import ops_for, sources_of
from scons_mlir.analysis.element_ranges import ElementBounder
from scons_mlir.analysis.generic import Generic
from scons_mlir.analysis.kernel import typical
from scons_mlir.analysis.ranges import Bounds
from scons_mlir.ir import Builder, Op, Value
from scons_mlir.ir.linalg import Access


@dataclass(frozen=True)
class Formula:
    """A value in a linalg op's body, which can be computed elsewhere too."""

    value: Value
    #: The arguments of the body that it needs, each with its input.
    reads: dict[Value, tuple[Value, Access]]
    ops: list[Op]
    bounds: Bounds

    @staticmethod
    def of(generic: Generic, value: Value) -> Formula:
        needed, given = (
            sources_of(value),
            zip(generic.op.body.arguments, generic.reads, strict=False),
        )
        reads = {argument: read for argument, read in given if argument in needed}
        return Formula(value, reads, ops_for(generic, value), ElementBounder(generic).of(value))

    @property
    def loops(self) -> set[int]:
        return {loop for _, access in self.reads.values() for loop in access.loops}

    @property
    def main(self) -> tuple[Value, Access]:
        """The input with the most axes."""
        return max(self.reads.values(), key=lambda read: len(read[1].axes))

    @property
    def captures(self) -> set[Value]:
        """The inputs, and all else from outside the body."""
        inside = {*self.reads, *(op.result for op in self.ops)}
        used = {self.value, *(value for op in self.ops for value in op.operands)}
        return used - inside | {tensor for tensor, _ in self.reads.values()}

    def compute(self, build: Builder, elements: dict[Value, Value]) -> Value:
        """From a value for each of `reads`."""
        values = dict(elements)
        for op in self.ops:
            build.add(op.clone(values))
        return values.get(self.value, self.value)


@dataclass(frozen=True)
class IntegerProduct:
    generic: Generic
    #: Each has one value for each element of its main input.
    factors: list[Formula]
    #: The longest reduction of a fixed size that is an axis of both.
    depth: int

    @staticmethod
    def of(generic: Generic) -> IntegerProduct | None:
        add = generic.combiner if generic.op.results and generic.is_simple_reduction else None
        if not add or (add.name, add.result.type) != ("arith.addi", "i32"):
            return None
        multiply = next(filter(None, (term.made_by("arith.muli") for term in add.operands)), None)
        ops = generic.op.body.ops[:-1]
        is_flat = all(len(op.results) == 1 and not op.regions for op in ops)
        if multiply not in ops or not multiply or not is_flat or generic.indexed_loops:
            return None
        factors = [Formula.of(generic, value) for value in multiply.operands]
        if not all(map(_follows_main, factors)):
            return None
        mains = [factor.main[1] for factor in factors]
        if {*generic.reductions} - {loop for main in mains for loop in main.plain_loops}:
            return None  # only an input that the body ignores gives that loop its size
        sizes = {
            loop: generic.sizes[loop] or 0
            for loop in reversed(generic.reductions)
            if all(loop in main.plain_loops and len(main.axes_along(loop)) == 1 for main in mains)
        }
        depth = max(sizes, key=sizes.__getitem__, default=None)
        return (
            None if depth is None or sizes[depth] < 2 else IntegerProduct(generic, factors, depth)
        )

    def uses_of(self, factor: Formula) -> int:
        """How many results share each of its values."""
        others = {*self.generic.parallel} - factor.loops
        return math.prod(typical(self.generic.sizes[loop]) for loop in others)


def _follows_main(factor: Formula) -> bool:
    """Whether its other inputs are broadcast to the main one, which it reads along every axis."""
    if not factor.reads:
        return False
    main = factor.main[1]
    others = (
        access for read in factor.reads.values() if read is not factor.main for access in read[1:]
    )
    loops = {*main.plain_loops} - {None}
    return all(
        axis.plain_loop in loops or axis.value is not None for each in others for axis in each.axes
    )
