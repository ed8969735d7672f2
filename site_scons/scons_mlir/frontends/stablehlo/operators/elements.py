"""Conversions and comparisons. Upstream's neither saturate nor know the total order of floats."""

import functools
import operator

from scons_mlir.frontends.mlir.tosa.scalars import accumulator, has_no_sign, limits, resized
from scons_mlir.frontends.stablehlo.operators import loops
from scons_mlir.frontends.stablehlo.sizes import sizes_of
from scons_mlir.frontends.stablehlo.view import Operator, Pattern
from scons_mlir.ir import Builder, Number, Value, attributes
from scons_mlir.ir.types import bit_width, is_float, signless


def converted(x: Number, source: str, type: str) -> Number:
    """Both types have their signs."""
    if type == "i1" != source:
        return ~x.equals(0)
    if x.is_float == is_float(type):
        return resized(x, type, source)
    if not x.is_float:
        return resized(
            x.cast("uitofp" if has_no_sign(source) else "sitofp", accumulator(type)), type
        )
    # The specification leaves the other values open. XLA saturates, and makes 0 of NaN.
    x, (low, high) = resized(x, accumulator(source)), limits(type)
    fits = (x >= low) & (x < high + 1)
    whole = fits.choose(x, 0).cast("fptoui" if has_no_sign(type) else "fptosi", signless(type))
    return (x >= high + 1).choose(high, (x < low).choose(low, whole))


def in_total_order(x: Number) -> Number:
    """A signed integer, by which -NaN < -inf < -0.0 < 0.0 < inf < NaN."""
    bits = x.bits()
    return (bits < 0).choose(bits ^ (1 << x.width - 1) - 1, bits)


def _convert(build: Builder, op: Operator) -> Value:
    source, type = op.inputs[0].element, op.results[0].element
    if signless(source) == signless(type):
        return op.operands[0]
    return loops.each_element(build, lambda x: converted(x, source, type), *op.operands)


def _compare(build: Builder, op: Operator) -> Value:
    direction = attributes.case(op.given["comparison_direction"]).lower()
    is_total = "TOTALORDER" in (op.given.get("compare_type") or "")

    def formula(a: Number, b: Number) -> Number:
        a, b = map(in_total_order, (a, b)) if is_total and a.is_float else (a, b)
        if a.is_float:
            order = "u" if direction == "ne" else "o"
        else:
            order = "" if direction in ("eq", "ne") else "su"[has_no_sign(op.inputs[0].element)]
        return a.build.number(a.build.compare(order + direction, a.value, b.value))

    return loops.each_element(build, formula, *op.operands)


def _bitcast(build: Builder, op: Operator) -> Value:
    """The parts of a wider element lie along the last axis, the lowest first."""
    (x,), type = op.operands, signless(op.results[0].element)
    old, new, shape = bit_width(x.element), bit_width(type), sizes_of(build, x)
    if old == new:
        return loops.each_element(build, lambda element: element.bits().from_bits(type), x)

    def split(inner: Builder, point: list[Number]) -> Number:
        whole = loops.load(inner, x, point[:-1]).bits()
        return (whole >> (point[-1] * new).cast("index_cast", whole.type)).from_bits(type)

    def join(inner: Builder, point: list[Number]) -> Number:
        parts = (loops.load(inner, x, [*point, n]).bits(f"i{new}") for n in range(new // old))
        shifted = (part << n * old for n, part in enumerate(parts))
        return functools.reduce(operator.or_, shifted).from_bits(type)

    if old > new:
        return loops.generate(build, [*shape, old // new], split)
    return loops.generate(build, shape[:-1], join)


def erf(build: Builder, op: Operator) -> Value:
    def formula(x: Number) -> Number:
        return resized(resized(x, accumulator(x.type)).apply("math.erf"), x.type)

    return loops.each_element(build, formula, *op.operands)


PATTERNS: dict[str, Pattern] = {
    "chlo.erf": erf,
    "stablehlo.bitcast_convert": _bitcast,
    "stablehlo.compare": _compare,
    "stablehlo.convert": _convert,
}
