"""Reductions over axes and over windows."""

from collections.abc import Sequence

from scons_mlir.frontends.mlir.tosa.scalars import accumulator
from scons_mlir.frontends.stablehlo import sizes
from scons_mlir.frontends.stablehlo.operators import loops, whole
from scons_mlir.frontends.stablehlo.operators.elements import converted
from scons_mlir.frontends.stablehlo.operators.shapes import pad, reverse
from scons_mlir.frontends.stablehlo.operators.windows import Window, windows_of
from scons_mlir.frontends.stablehlo.sizes import indices_of, sizes_of
from scons_mlir.frontends.stablehlo.view import Operator, Pattern
from scons_mlir.ir import Block, Body, Builder, Number, Value, tensors
from scons_mlir.ir.linalg import Access
from scons_mlir.ir.types import signless


class _Reducer:
    """An op's operands and body. A sum of 16-bit floats is computed in f32."""

    def __init__(self, build: Builder, op: Operator, block: Block) -> None:
        self.op, self.block, count = op, block, len(op.results)
        self.types = [value.element for value in block.arguments[:count]]
        probe = Body(*map(signless, self.types * 2))
        op.apply(probe, block, *map(probe.number, probe.arguments))
        steps = [(each.name, {*each.operands}) for each in probe.ops]
        self.is_sum = count == 1 and steps == [("arith.addf", {*probe.arguments})]
        if self.is_sum:
            self.types = [accumulator(self.types[0])]
        given = zip(op.operands, op.inputs, self.types * 2, strict=False)
        widened = [_convert(build, x, shaped.element, type) for x, shaped, type in given]
        self.inputs, self.starts = widened[:count], widened[count:]

    def __call__(self, build: Builder, totals: list[Number], new: list[Number]) -> list[Number]:
        if self.is_sum:
            return [totals[0] + new[0]]
        return self.op.apply(build, self.block, *totals, *new[: len(totals)])

    def finish(self, build: Builder, totals: Sequence[Value]) -> list[Value]:
        given = zip(totals, self.types, self.op.results, strict=True)
        return [_convert(build, x, type, result.element) for x, type, result in given]


def _convert(build: Builder, x: Value, source: str, type: str) -> Value:
    if source == type:
        return x
    return loops.each_element(build, lambda element: converted(element, source, type), x)


def _reduce(build: Builder, op: Operator) -> list[Value]:
    reducer, reduced = _Reducer(build, op, op.blocks[0]), sorted(op.integers("dimensions"))
    extents = sizes_of(build, op.operands[0])
    kept = [axis for axis in range(len(extents)) if axis not in reduced]
    starts = [loops.filled(build, x, [extents[axis] for axis in kept]) for x in reducer.starts]
    reads = [Access.of_loops(map((kept + reduced).index, range(len(extents))))] * len(starts)
    totals = loops.reduce(build, reducer, reducer.inputs, reads, starts, len(reduced))
    return reducer.finish(build, totals)


def _reduce_window(build: Builder, op: Operator) -> list[Value]:
    names = "window_dimensions", "window_strides", "base_dilations", "window_dilations", "padding"
    windows = windows_of(*map(op.integers, names))
    return _over_windows(build, _Reducer(build, op, op.blocks[0]), windows)


def reduce_open_window(build: Builder, op: Operator) -> list[Value]:
    windows = windows_of(*(indices_of(build, x) for x in op.operands[-5:]))
    return _over_windows(build, _Reducer(build, op, op.function("called_computations")), windows)


def _over_windows(build: Builder, reducer: _Reducer, windows: list[Window]) -> list[Value]:
    moving = [axis for axis, window in enumerate(windows) if window != Window(1)]
    if len(moving) == len(reducer.inputs) == 1:
        window, size = windows[moving[0]], sizes_of(build, reducer.inputs[0])[moving[0]]
        rest = (build.number(size) - 1).held
        for is_reversed, ends in enumerate([(rest, 0), (0, rest)]):
            wanted = Window(size, 1, 1, 1, *ends)
            if all(map(sizes.are_equal, window, wanted)):
                return reducer.finish(build, [_scan(build, reducer, moving[0], bool(is_reversed))])
    if not all(isinstance(n, int) for each in windows for n in (each.stride, each.dilation)):
        raise reducer.op.refusal("with a stride or a dilation that is not constant")
    padding = [window.padding(build) for window in windows]
    inputs = [
        pad(build, *pair, padding) for pair in zip(reducer.inputs, reducer.starts, strict=True)
    ]
    counts = [
        w.positions(build, size)
        for w, size in zip(windows, sizes_of(build, inputs[0]), strict=True)
    ]
    shape = loops.as_declared(build, reducer.op.results[0], counts)
    starts = [loops.filled(build, x, shape) for x in reducer.starts]
    wide = [axis for axis, window in enumerate(windows) if window.size != 1]
    taps = {axis: len(windows) + n for n, axis in enumerate(wide)}
    read = Access(tuple(window.place(n, taps.get(n)) for n, window in enumerate(windows)))
    reads = [*[read] * len(inputs), Access.of_loops(taps.values())]
    inputs.append(tensors.empty(build, [windows[n].size for n in wide], inputs[0].element))
    if 0 in shape:
        return reducer.finish(build, starts)
    return reducer.finish(build, loops.reduce(build, reducer, inputs, reads, starts, len(wide)))


def _scan(build: Builder, reducer: _Reducer, axis: int, is_reversed: bool) -> Value:
    """Windows that each reach back to the start, or on to the end, as those of jnp.cumsum do."""
    (x,), (start,) = reducer.inputs, reducer.starts
    if reducer.is_sum:
        body = Body(x.element, x.element)
        body.yielding(body.binary("addf", *body.arguments), by="func.return")
    else:
        body = reducer.op.isolated(reducer.block, [x.element] * 2)
    x = reverse(build, x, [axis] * is_reversed)
    x = whole.scan(reducer.op.lowerer.calls.at(build), x, axis, body.function(""))
    x = reverse(build, x, [axis] * is_reversed)
    return loops.each_element(
        build, lambda total: reducer(total.build, [loops.load(total.build, start)], [total])[0], x
    )


PATTERNS: dict[str, Pattern] = {
    "stablehlo.reduce": _reduce,
    "stablehlo.reduce_window": _reduce_window,
}
