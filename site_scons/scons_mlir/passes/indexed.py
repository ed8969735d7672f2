"""tensor.gather as a generic op, and tensor.scatter as a marked call. Upstream lowers neither."""

from collections.abc import Sequence

from scons_mlir.ir import Body, Builder, Op, Value, linalg, tensors
from scons_mlir.ir.attributes import integers
from scons_mlir.passes.guards import require_shape
from scons_mlir.passes.preconditions import OUTSIDE
from scons_mlir.passes.whole.kind import Calls
from scons_mlir.passes.whole.scatter import overwrite


def lower_gather(build: Builder, op: Op) -> Value:
    table, points = op.operands
    chosen, shaped = integers(op.properties["gather_dims"]), op.result.shaped
    batch = points.shaped.rank - 1
    axes = _slice_axes(table, chosen, shaped.rank - batch)
    table_sizes = build.sizes(table)
    sizes = build.sizes(points)[:-1] + [1 if n in chosen else table_sizes[n] for n in axes]

    body = Body(shaped.element)
    loops = [body.loop_index(loop) for loop in range(shaped.rank)]
    indices = dict(zip(axes, loops[batch:], strict=True))
    indices |= zip(chosen, _coordinates(body, points, loops[:batch]), strict=True)
    block = body.yielding(body.load(table, *(indices[n] for n in sorted(indices))))
    destination = build.empty(shaped.tensor, [n for n in sizes if isinstance(n, Value)])
    return build.add(linalg.generic([], destination, block)).result


def lower_scatter(calls: Calls, op: Op) -> Value:
    """The axes from the first chosen one to the last become one, along which the updates lie."""
    (source, destination, points), build = op.operands, calls.build
    chosen, sizes = integers(op.properties["scatter_dims"]), build.sizes(destination)
    batch, axis, after = build.sizes(points)[:-1], chosen[0], range(chosen[-1] + 1, len(sizes))
    axes = _slice_axes(destination, chosen, source.shaped.rank - len(batch))
    require_shape(
        build, build.sizes(source), batch + [1 if n in chosen else sizes[n] for n in axes]
    )
    merged = range(axis, after.start)
    between = [n for n in merged if n not in chosen]
    counts, kept = batch + [sizes[n] for n in between], [*range(axis + 1), *after]

    def update_at(body: Body) -> tuple[list[Value], dict[int, Value]]:
        """Its point, and its indices along the axes that are not chosen."""
        digits = [digit.value for digit in body.number(body.loop_index(axis)).digits(counts)]
        within = {n: body.loop_index(loop) for loop, n in enumerate(kept) if n != axis}
        return digits[: len(batch)], within | dict(zip(between, digits[len(batch) :], strict=True))

    def computed(body: Body, element: Value, others: Sequence[Value | int]) -> Value:
        shape = [build.total(counts).held if n == axis else others[n] for n in kept]
        room = tensors.empty(build, shape, element.type)
        return build.add(linalg.generic([], room, body.yielding(element))).result

    body = Body("i64")
    point, within = update_at(body)
    within |= zip(chosen, _coordinates(body, points, point), strict=True)
    place = body.number(0)
    for n in merged:
        if n in chosen:
            body.require(body.compare("ult", within[n], sizes[n]), OUTSIDE)
        place = place * sizes[n] + within[n]
    index = computed(body, body.as_i64(place), [1] * len(sizes))

    body = Body(source.element)
    point, within = update_at(body)
    updates = computed(body, body.load(source, *point, *(within.get(n, 0) for n in axes)), sizes)
    if len(merged) == 1:
        return overwrite(calls, index, updates, destination, axis)
    groups = [list(merged) if n == axis else [n] for n in kept]
    written = overwrite(calls, index, updates, tensors.collapse(build, destination, groups), axis)
    return tensors.expand(build, written, groups, sizes)


def _slice_axes(whole: Value, chosen: list[int], rank: int) -> list[int]:
    """The axes that a slice of this rank keeps: all, or those that no coordinate picks."""
    axes = list(range(whole.shaped.rank))
    return axes if len(axes) == rank else [axis for axis in axes if axis not in chosen]


def _coordinates(build: Builder, points: Value, at: list[Value]) -> list[Value]:
    return [build.as_index(build.load(points, *at, n)) for n in range(points.shaped.sizes[-1] or 0)]
