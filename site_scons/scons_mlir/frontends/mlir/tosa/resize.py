"""tosa.resize. Upstream rounds a place in front of the first pixel towards zero, not down."""

import functools
import operator

from scons_mlir.frontends.mlir.tosa import loops, scalars
from scons_mlir.frontends.mlir.tosa.view import Operator
from scons_mlir.ir import Builder, Number, Value
from scons_mlir.ir.types import is_float, signless


def resize(build: Builder, op: Operator) -> Value:
    scale, offsets, borders = map(op.numbers, (1, 2, 3), ("scale", "offset", "border"))
    units, steps = scale[::2], scale[1::2]  # a place is counted in parts of a pixel
    batch, *extents, channels = build.sizes(op.operands[0])
    lasts = [build.number(extent) - 1 for extent in extents]
    sizes = [((lasts[n] * units[n] + (borders[n] - offsets[n])) // steps[n] + 1) for n in range(2)]
    source, wide = op.input.element, scalars.accumulator(op.result.element)

    def place(inner: Builder, axis: int) -> Number:
        """Moved on by whole pixels, so that it is not negative."""
        index = inner.number(inner.loop_index(axis + 1))
        return index * steps[axis] + (offsets[axis] + lead(axis) * units[axis])

    def lead(axis: int) -> int:
        return max(-(offsets[axis] // units[axis]), 0)

    def pixel(inner: Builder, *at: Number) -> Number:
        inside = ((at[n].at_least(lead(n)) - lead(n)).at_most(lasts[n]).value for n in range(2))
        loaded = inner.load(op.operands[0], inner.loop_index(0), *inside, inner.loop_index(3))
        return scalars.with_type(inner.number(loaded), signless(source))

    def nearest(inner: Builder) -> Number:
        at = ((place(inner, n) + units[n] // 2) // units[n] for n in range(2))
        return scalars.resized(pixel(inner, *at), op.result.element, source)

    def neighbours(inner: Builder, axis: int) -> list[tuple[Number, Number]]:
        """Two pixels, each with its weight."""
        here, unit = place(inner, axis), units[axis]
        past = (here % unit).cast("index_cast", "i32")
        if is_float(wide):
            past = past.cast("sitofp", wide) / float(unit)
            return [(here // unit, 1 - past), (here // unit + 1, past)]
        past = past.resized(wide)
        return [(here // unit, unit - past), (here // unit + 1, past)]

    def bilinear(inner: Builder) -> Number:
        rows, columns = neighbours(inner, 0), neighbours(inner, 1)
        terms = (
            scalars.resized(pixel(inner, y, x), wide, source) * height * width
            for y, height in rows
            for x, width in columns
        )
        return scalars.resized(functools.reduce(operator.add, terms), op.result.element)

    output = loops.empty(build, op.result, [batch, *(size.held for size in sizes), channels])
    return loops.compute(build, bilinear if op.case("mode") == "BILINEAR" else nearest, [], output)
