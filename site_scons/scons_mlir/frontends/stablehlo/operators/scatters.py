"""Any scatter, as the whole kernel that scatters along one axis.

The operand becomes [outer, places, inner], where outer and inner are the axes at its two ends that
each update covers whole. As in XLA, a window that is partly outside is dropped altogether.
"""

import itertools

from scons_mlir.frontends.stablehlo import sizes
from scons_mlir.frontends.stablehlo.operators import loops, whole
from scons_mlir.frontends.stablehlo.operators.gathers import Addressing
from scons_mlir.frontends.stablehlo.operators.shapes import reshape
from scons_mlir.frontends.stablehlo.sizes import sizes_of
from scons_mlir.frontends.stablehlo.view import Operator, Pattern
from scons_mlir.ir import Builder, Number, Value, tensors
from scons_mlir.ir.tensors import Index

_FIELDS = (
    *("update_window_dims", "inserted_window_dims", "scatter_dims_to_operand_dims"),
    *("input_batching_dims", "scatter_indices_batching_dims"),
)


def _scatter(build: Builder, op: Operator) -> Value:
    if op.results[1:]:
        raise op.refusal("of several operands")
    (x, _, updates), where = op.operands, Addressing.of(op, "scatter_dimension_numbers", *_FIELDS)
    if op.blocks[0].arguments[0].element != op.inputs[0].element:
        raise op.refusal("with a body of a wider type")
    if 0 in x.shaped.sizes + updates.shaped.sizes:
        return x
    extents, given = sizes_of(build, x), sizes_of(build, updates)

    def is_covered(axis: int) -> bool:
        is_spanned = axis in where.windows and axis not in where.started
        return is_spanned and sizes.are_equal(given[where.windows[axis]], extents[axis])

    axes = list(range(len(extents)))
    inner = list(itertools.takewhile(is_covered, reversed(axes)))[::-1]
    outer = list(itertools.takewhile(is_covered, axes[: len(axes) - len(inner)]))
    middle = axes[len(outer) : len(axes) - len(inner)]
    # The updates' axes for each of the three.
    first, spans, last = (
        [where.windows[axis] for axis in part if axis in where.windows]
        for part in (outer, middle, inner)
    )
    turns = [n for n in range(len(given)) if n not in where.windows.values()] + spans

    def place(build: Builder, point: list[Number]) -> Number:
        batch, offsets = point[: len(turns) - len(spans)], dict(zip(turns, point, strict=True))
        starts, known = where.starts(build, batch), where.batch_place(batch)
        position, inside = build.number(0), build.number(build.constant("true", "i1"))
        for axis in middle:
            at, window = (starts | known).get(axis, build.number(0)), where.windows.get(axis)
            if axis in starts:
                length = 1 if window is None else given[window]
                inside &= at.below(build.number(extents[axis]) - length + 1)
            position = position * extents[axis] + at + (0 if window is None else offsets[window])
        return inside.choose(position, -1).cast("index_cast", "i64")

    def total(shape: list[Index], part: list[int]) -> list[Index]:
        return [build.total([shape[axis] for axis in part]).held]

    before, after = total(extents, outer) * bool(outer), total(extents, inner) * bool(inner)
    index = loops.generate(build, [given[n] for n in turns], place)
    index = reshape(build, index, [1] * len(before) + total(given, turns) + [1] * len(after))
    if (order := first + turns + last) != sorted(order):
        updates = tensors.transpose(build, updates, order)
    updates = reshape(build, updates, before + total(given, turns) + after)
    x = reshape(build, x, before + total(extents, middle) + after)
    combine = op.isolated(op.blocks[0], [x.element] * 2).function("")
    x = whole.scatter(op.lowerer.calls.at(build), index, updates, x, len(before), combine)
    return reshape(build, x, extents)


PATTERNS: dict[str, Pattern] = {"stablehlo.scatter": _scatter}
