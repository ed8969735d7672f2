"""select_and_scatter, the gradient of a max pool."""

import math

from scons_mlir.frontends.stablehlo.operators import loops
from scons_mlir.frontends.stablehlo.sizes import sizes_of
from scons_mlir.frontends.stablehlo.view import Operator, Pattern
from scons_mlir.ir import Builder, Number, Value, tensors
from scons_mlir.ir.linalg import Access
from scons_mlir.ir.tensors import Index


def _select_and_scatter(build: Builder, op: Operator) -> Value:
    """Each window notes the tap that it selects. Each element then asks the windows around it."""
    (x, source, start), (select, scatter) = op.operands, op.blocks
    if scatter.arguments[0].element != op.inputs[1].element:
        raise op.refusal("with a body of a wider type")
    extents, counts, rank = sizes_of(build, x), sizes_of(build, source), x.shaped.rank
    spans, strides = (op.integers(n, [1] * rank) for n in ("window_dimensions", "window_strides"))
    lows = op.integers("padding", [0] * 2 * rank)[::2]
    overlaps = [-(-span // stride) for span, stride in zip(spans, strides, strict=True)]
    if 0 in counts:
        return loops.filled(build, start, extents)

    def choose(inner: Builder, chosen: list[Number], _: list[Number]) -> list[Number]:
        (best, best_tap), (*point, tap) = chosen, loops.loop_indices(inner, rank + 1)
        steps = zip(point, strides, _digits(tap, spans), lows, strict=True)
        place = [at * stride + offset - low for at, stride, offset, low in steps]
        new, inside = _load_if_inside(inner, x, place, extents)
        takes = inside & ((best_tap < 0) | ~op.apply(inner, select, best, new)[0])
        return [takes.choose(new, best), takes.choose(tap.cast("index_cast", "i32"), best_tap)]

    def gather(inner: Builder, totals: list[Number], _: list[Number]) -> list[Number]:
        *point, turn = loops.loop_indices(inner, rank + 1)
        window, tap, covers = [], inner.number(0), inner.number(inner.constant("true", "i1"))
        for axis, back in enumerate(_digits(turn, overlaps)):
            at, stride = point[axis] + lows[axis], strides[axis]
            window.append(at // stride - back)
            offset = at % stride + back * stride
            tap, covers = tap * spans[axis] + offset, covers & offset.below(spans[axis])
        chosen, inside = _load_if_inside(inner, taps, window, counts)
        new, _inside = _load_if_inside(inner, source, window, counts)
        takes = covers & inside & chosen.equals(tap.cast("index_cast", "i32"))
        return [takes.choose(op.apply(inner, scatter, totals[0], new)[0], totals[0])]

    def over(formula: loops.Reduction, turns: list[int], starts: list[Value]) -> list[Value]:
        extent = tensors.empty(build, [math.prod(turns)], x.element)
        return loops.reduce(build, formula, [extent], [Access.of_loops([rank])], starts, 1)

    nothing = build.constant(0, x.element), build.constant(-1, "i32")
    _, taps = over(choose, spans, [tensors.filled(build, each, counts) for each in nothing])
    return over(gather, overlaps, [loops.filled(build, start, extents)])[0]


def _digits(number: Number, bases: list[int]) -> list[Number]:
    pairs = zip(number.digits(bases), bases, strict=True)
    return [digit if base > 1 else number.like(0) for digit, base in pairs]


def _load_if_inside(
    build: Builder, x: Value, place: list[Number], extents: list[Index]
) -> tuple[Number, Number]:
    """Some element, and whether it is that at this place."""
    pairs = list(zip(place, map(build.number, extents), strict=True))
    inside = build.number(build.constant("true", "i1"))
    for at, size in pairs:
        inside &= at.below(size)
    return loops.load(build, x, [at.at_most(size - 1) for at, size in pairs]), inside


PATTERNS: dict[str, Pattern] = {"stablehlo.select_and_scatter": _select_and_scatter}
