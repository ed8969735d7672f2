"""tensor.gather as a generic op, and tensor.scatter as a marked call. Upstream lowers neither."""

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
    """The axes that the points choose from become one, and so do the points' own."""
    (source, destination, points), build = op.operands, calls.build
    chosen, sizes = integers(op.properties["scatter_dims"]), build.sizes(destination)
    batch, axis = build.sizes(points)[:-1], chosen[0]
    axes = _slice_axes(destination, chosen, source.shaped.rank - len(batch))
    require_shape(
        build, build.sizes(source), batch + [1 if n in chosen else sizes[n] for n in axes]
    )
    after = [n for n in range(axis, len(sizes)) if n not in chosen]
    kept, count = [*range(axis), axis, *after], build.total(batch).held

    def computed(body: Body, element: Value, along: dict[int, Value | int]) -> Value:
        room = tensors.empty(build, [along.get(n, 1) for n in kept], element.type)
        return build.add(linalg.generic([], room, body.yielding(element))).result

    def point(body: Body) -> list[Value]:
        return [digit.value for digit in body.number(body.loop_index(axis)).digits(batch)]

    body = Body("i64")
    place = body.number(0)
    for n, coordinate in zip(chosen, _coordinates(body, points, point(body)), strict=True):
        body.require(body.compare("ult", coordinate, sizes[n]), OUTSIDE)
        place = place * sizes[n] + coordinate
    index = computed(body, body.as_i64(place), {axis: count})

    body = Body(source.element)
    within = [0 if n in chosen else body.loop_index(kept.index(n)) for n in axes]
    element = body.load(source, *point(body), *within)
    updates = computed(body, element, dict(enumerate(sizes)) | {axis: count})

    if len(chosen) == 1:
        return overwrite(calls, index, updates, destination, axis)
    order = [*range(axis), *chosen, *after]
    groups = [[n] for n in range(axis)] + [list(range(axis, axis + len(chosen)))]
    groups += [[n] for n in range(axis + len(chosen), len(sizes))]
    flat = tensors.collapse(build, _transposed(build, destination, order), groups)
    written = overwrite(calls, index, updates, flat, axis)
    written = tensors.expand(build, written, groups, [sizes[n] for n in order])
    return _transposed(build, written, [order.index(n) for n in range(len(order))])


def _transposed(build: Builder, tensor: Value, order: list[int]) -> Value:
    return tensor if order == sorted(order) else tensors.transpose(build, tensor, order)


def _slice_axes(whole: Value, chosen: list[int], rank: int) -> list[int]:
    """The axes that a slice of this rank keeps: all, or those that no coordinate picks."""
    axes = list(range(whole.shaped.rank))
    return axes if len(axes) == rank else [axis for axis in axes if axis not in chosen]


def _coordinates(build: Builder, points: Value, at: list[Value]) -> list[Value]:
    return [build.as_index(build.load(points, *at, n)) for n in range(points.shaped.sizes[-1] or 0)]
