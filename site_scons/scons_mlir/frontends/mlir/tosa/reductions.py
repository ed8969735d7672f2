"""Reductions along one axis.

Upstream starts a maximum at a finite value, sums in 16 bits, and crashes on some open sizes.
"""

import operator
from collections.abc import Callable

from scons_mlir.frontends.mlir.tosa import loops, scalars
from scons_mlir.frontends.mlir.tosa.view import Operator
from scons_mlir.ir import Body, Builder, Number, Op, Value, attributes, linalg
from scons_mlir.ir.linalg import GENERIC, Access
from scons_mlir.ir.types import signless

_TOTALS: dict[str, tuple[Callable[[Number, Number], Number], int]] = {
    "reduce_all": (operator.and_, 1),
    "reduce_any": (operator.or_, 0),
    "reduce_prod": (operator.mul, 1),
    "reduce_product": (operator.mul, 1),
    "reduce_sum": (operator.add, 0),
}


def _reduce(build: Builder, op: Operator, formula: loops.Formula, start: float, type: str) -> Value:
    """The result keeps the axis, as a parallel loop of one turn."""
    axis, rank = op.integer("axis"), op.input.rank
    sizes = build.sizes(op.operands[0])
    sizes[axis] = 1
    output = loops.filled(build, start, loops.empty(build, op.result, sizes, type))
    result = loops.compute(build, formula, op.operands, output, reductions=1)
    written = Access.of_loops(rank if loop == axis else loop for loop in range(rank))
    linalg.set_loops(build.ops[-1], [linalg.identity(rank), written], rank + 1, [axis])
    return result


def _extreme(build: Builder, op: Operator) -> Value:
    kind, type = op.name.removeprefix("reduce_"), op.input.element

    def formula(_: Builder, x: Number, best: Number) -> Number:
        return scalars.extreme(kind, x, best, type, op.ignores_nan)

    return _reduce(build, op, formula, scalars.start_of(kind, type, op.ignores_nan), type)


def _total(build: Builder, op: Operator) -> Value:
    combine, start = _TOTALS[op.name]
    wide = scalars.accumulator(op.input.element)

    def formula(_: Builder, x: Number, total: Number) -> Number:
        return combine(scalars.resized(x, wide), total)

    return loops.converted(build, _reduce(build, op, formula, start, wide), op.result.element)


def _argmax(build: Builder, op: Operator) -> Value:
    """The first of equals wins. A NaN beats every number, or if it is ignored, loses to all."""
    axis, type = op.integer("axis"), op.input.element
    kept = [loop for loop in range(op.input.rank) if loop != axis]
    sizes = [size for n, size in enumerate(build.sizes(op.operands[0])) if n != axis]
    start = scalars.start_of("max", type, op.ignores_nan)
    indices = loops.filled(build, 0, loops.empty(build, op.result, sizes))
    maxima = loops.filled(build, start, loops.empty(build, op.result, sizes, signless(type)))

    inner = Body(type, op.result.element, signless(type))
    x, index, best = map(inner.number, inner.arguments)
    x = scalars.with_type(x, best.type)
    larger = "ugt" if x.is_float or scalars.has_no_sign(type) else "sgt"  # true beside a NaN
    wins = inner.number(inner.compare(larger, x.value, best.value))
    if x.is_float:
        number = x if op.ignores_nan else best
        wins &= number.equals(number)
    here = inner.number(inner.loop_index(axis)).cast("index_cast", index.type)
    body = inner.yielding(wins.choose(here, index), wins.choose(x, best))

    results = [Value(indices.type), Value(maxima.type)]
    search = Op(GENERIC, [op.operands[0], indices, maxima], results, regions=[[body]])
    attributes.set_segments(search, 1, 2)
    accesses = [linalg.identity(op.input.rank), *[Access.of_loops(kept)] * 2]
    linalg.set_loops(search, accesses, op.input.rank, [axis])
    return build.add(search).results[0]


PATTERNS = {
    "argmax": _argmax,
    "reduce_max": _extreme,
    "reduce_min": _extreme,
    **dict.fromkeys(_TOTALS, _total),
}
