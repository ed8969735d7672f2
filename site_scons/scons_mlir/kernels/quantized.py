"""Finds products whose weights are small integers, with a scale and a shift for each group."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

from scons_mlir.analysis.dataflow import loops_of, sources_of
from scons_mlir.analysis.element_ranges import BitBounder
from scons_mlir.analysis.generic import Generic
from scons_mlir.analysis.ranges import Bounds
from scons_mlir.ir import Number, Op, Value
from scons_mlir.ir.types import bit_width
from scons_mlir.passes.hoist import Fixed

_CONVERSIONS = ("arith.sitofp", "arith.uitofp")
#: From what a value of the old body has become, to a weight's scale and shift. None is 1 or 0.
_Terms = tuple[Number | None, Number | None]
_Linear = Callable[[Callable[[Value], Number]], _Terms]


@dataclass(frozen=True)
class QuantizedProduct:
    """Its terms are x * (scale * integer + shift), summed in f32."""

    generic: Generic
    #: Where x is among the inputs. Its last axes are the reductions.
    position: int
    #: The op that makes a float of the integer, and the integer's least and greatest value.
    conversion: Op
    bounds: Bounds
    scale_and_shift: _Linear
    #: The reductions in the order of x's axes: those along which scales vary, and those of a group.
    outer: list[int]
    inner: list[int]

    @staticmethod
    def of(generic: Generic, fixed: Fixed) -> QuantizedProduct | None:
        add = generic.combiner if generic.op.results and generic.is_simple_reduction else None
        changing = [n for n, value in enumerate(generic.inputs) if value not in fixed]
        if not add or (add.name, add.result.type) != ("arith.addf", "f32") or len(changing) != 1:
            return None
        (position,), body = changing, generic.op.body
        x, read = body.arguments[position], generic.accesses[position]
        reductions = [min(axis.loops, default=-1) for axis in read.axes[-len(generic.reductions) :]]
        is_plain = all(access.is_permutation for access in generic.accesses)
        is_flat = not any(op.regions or op.name == "tensor.extract" for op in body.ops)
        if not (is_plain and is_flat) or sorted(reductions) != generic.reductions:
            return None
        if any(value not in fixed for op in body.ops for value in _outside(generic, op)):
            return None
        terms = (term.made_by("arith.mulf") for term in add.operands)
        factors = next(filter(None, terms), add).operands
        weights = [each for each in factors if x not in sources_of(each)]
        if len(weights) != 1 or not any(each.behind("arith.extf") is x for each in factors):
            return None
        varying: list[Value] = []
        found = _linear(generic, weights[0], reductions[-1], varying)
        if not found:
            return None
        conversion, linear = found
        loops = loops_of(generic, *varying)
        count = max((n + 1 for n, loop in enumerate(reductions) if loop in loops), default=0)
        bounds = BitBounder().of(conversion.operands[0])
        if conversion.name == "arith.uitofp" and bounds[0] < 0:
            bounds = 0, 2 ** bit_width(conversion.operands[0].type) - 1
        elif conversion.name == "arith.sitofp" and conversion.operands[0].type == "i1":
            bounds = -1, 0
        outer, inner = reductions[:count], reductions[count:]
        return QuantizedProduct(generic, position, conversion, bounds, linear, outer, inner)

    @property
    def group(self) -> int:
        """The terms that share a scale. 0 if that is not known yet."""
        return math.prod(self.generic.sizes[loop] or 0 for loop in self.inner)


def _outside(generic: Generic, op: Op) -> list[Value]:
    body = generic.op.body
    return [v for v in op.operands if v not in body.arguments and v.producer not in body.ops]


def _linear(
    generic: Generic, value: Value, last: int, others: list[Value]
) -> tuple[Op, _Linear] | None:
    """`others` gains the operands that scale or shift, none of which varies along `last`."""
    op = value.producer
    if not op or value.type != "f32":
        return None
    if op.name in _CONVERSIONS:
        return op, lambda _: (None, None)
    name = op.name.removeprefix("arith.")
    sides = [n for n, each in enumerate(op.operands) if last in loops_of(generic, each)]
    if name not in ("mulf", "divf", "addf", "subf") or len(sides) != 1:
        return None
    (side,) = sides
    found = _linear(generic, op.operands[side], last, others)
    if not found or (side == 1 and name in ("divf", "subf")):
        return None
    others.append(op.operands[1 - side])
    conversion, before = found

    def after(new: Callable[[Value], Number]) -> _Terms:
        (scale, shift), other = before(new), new(op.operands[1 - side])
        other = 1 / other if name == "divf" else -other if name == "subf" else other
        if name in ("addf", "subf"):
            return scale, other if shift is None else shift + other
        return other if scale is None else scale * other, None if shift is None else shift * other

    return conversion, after
