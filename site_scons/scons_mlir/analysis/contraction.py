"""Sums of products of two operands: matrix products, convolutions and their like."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from scons_mlir.analysis.generic import Generic
from scons_mlir.ir import Op, Value
from scons_mlir.ir.linalg import Access

_WIDENING = ("arith.extf", "arith.extsi", "arith.extui")


class Factor(NamedTuple):
    #: Among the op's operands.
    position: int
    access: Access
    element: str
    #: The ops that take an element to the sum's type.
    prologue: list[Op]


@dataclass(frozen=True)
class Contraction:
    left: Factor
    #: It has the last parallel loop that is not of the batch.
    right: Factor
    #: The parallel loops of both factors, of the right one alone, and the rest.
    batch: list[int]
    columns: list[int]
    rows: list[int]
    multiply: Op
    add: Op

    @staticmethod
    def of(generic: Generic) -> Contraction | None:
        add = generic.combiner if generic.reductions else None
        if not add or add.name not in ("arith.addf", "arith.addi"):
            return None
        terms = (term.made_by("arith.mulf", "arith.muli") for term in add.operands)
        if not (multiply := next(filter(None, terms), None)):
            return None
        factors = [found for value in multiply.operands if (found := _factor(generic, value))]
        others = len(generic.op.body.ops) - 3 - sum(len(each.prologue) for each in factors)
        if len(factors) != 2 or others:
            return None
        return Contraction.between(generic, factors, multiply, add)

    @staticmethod
    def between(generic: Generic, factors: list[Factor], multiply: Op, add: Op) -> Contraction:
        batch = [n for n in generic.parallel if all(n in each.access.loops for each in factors)]
        free = [loop for loop in generic.parallel if loop not in batch]
        left, right = sorted(factors, key=lambda each: bool(free) and free[-1] in each.access.loops)
        columns = [loop for loop in free if loop in right.access.loops]
        rows = [loop for loop in free if loop not in columns]
        return Contraction(left, right, batch, columns, rows, multiply, add)


def _factor(generic: Generic, value: Value) -> Factor | None:
    prologue: list[Op] = []
    while op := value.made_by(*_WIDENING):
        prologue.insert(0, op)
        value = op.operands[0]
    elements = generic.op.body.arguments[: len(generic.inputs)]
    if value not in elements:
        return None
    position = elements.index(value)
    return Factor(position, generic.accesses[position], value.type, prologue)
