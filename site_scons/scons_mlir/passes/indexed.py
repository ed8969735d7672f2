"""tensor.gather and tensor.scatter as generic ops. Upstream has no lowering for either."""

import functools

from scons_mlir.ir import Body, Builder, Op, Value, affine, linalg
from scons_mlir.ir.attributes import integers
from scons_mlir.ir.linalg import Access
from scons_mlir.passes.preconditions import OUTSIDE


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


def lower_scatter(build: Builder, op: Op) -> Value:
    """Each element of the result looks through all points, as a linalg op cannot write at one."""
    source, destination, points = op.operands
    chosen, shaped = integers(op.properties["scatter_dims"]), destination.shaped
    batch = list(range(shaped.rank, shaped.rank + points.shaped.rank - 1))
    axes = _slice_axes(destination, chosen, source.shaped.rank - len(batch))

    body = Body(shaped.element, shaped.element)
    coordinates = _coordinates(body, points, [body.loop_index(loop) for loop in batch])
    places = list(zip(chosen, coordinates, strict=True))
    for axis, coordinate in places:
        body.require(body.compare("ult", coordinate, build.sizes(destination)[axis]), OUTSIDE)
    matches = [body.compare("eq", coordinate, body.loop_index(axis)) for axis, coordinate in places]
    here = functools.reduce(functools.partial(body.binary, "andi"), matches)
    block = body.yielding(body.select(here, *body.arguments))
    within = (affine.constant(0) if n in chosen else affine.loop(n) for n in axes)
    read = Access((*map(affine.loop, batch), *within))
    return build.add(linalg.generic([source], destination, block, [read], len(batch))).result


def _slice_axes(whole: Value, chosen: list[int], rank: int) -> list[int]:
    """The axes that a slice of this rank keeps: all, or those that no coordinate picks."""
    axes = list(range(whole.shaped.rank))
    return axes if len(axes) == rank else [axis for axis in axes if axis not in chosen]


def _coordinates(build: Builder, points: Value, at: list[Value]) -> list[Value]:
    return [build.as_index(build.load(points, *at, n)) for n in range(points.shaped.sizes[-1] or 0)]
