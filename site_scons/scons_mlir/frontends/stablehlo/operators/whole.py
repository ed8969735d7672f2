"""Calls of the whole kernels, with the plain bodies that the reference pipelines run."""

import contextlib
from collections.abc import Callable, Iterator, Sequence

from scons_mlir.frontends.stablehlo.operators import loops
from scons_mlir.frontends.stablehlo.sizes import sizes_of
from scons_mlir.ir import Body, Builder, Number, Op, Value, tensors
from scons_mlir.ir.linalg import Access
from scons_mlir.ir.tensors import Index
from scons_mlir.passes.whole.kind import Calls
from scons_mlir.passes.whole.lines import inline, load, replaced
from scons_mlir.passes.whole.scan import SCAN
from scons_mlir.passes.whole.scatter import SCATTER
from scons_mlir.passes.whole.sort import SORT
from scons_mlir.passes.whole.sort_keys import key_of

#: Takes one element of each operand, and then another of each.
Precedes = Callable[[Builder, list[Number], list[Number]], Number]


def scan(calls: Calls, x: Value, axis: int, combine: Op) -> Value:
    plain = Body(x.type, x.type)
    source, start = plain.arguments
    with _each_point(plain, plain.sizes(source), carried := [start]) as point:
        own = load(plain, source, point)
        earlier = load(plain, carried[0], replaced(point, axis, point[axis].at_least(1) - 1))
        total = point[axis].equals(0).choose(own, inline(plain, combine, earlier, own))
        carried[:] = [plain.make("tensor.insert", x.type, total, *carried, *point)]
    room = tensors.empty(calls.build, sizes_of(calls.build, x), x.element)
    body, block = calls.define(combine, "combine"), plain.yielding(*carried, by="func.return")
    return calls.call(SCAN, [x], [room], body, block, axis=axis)[0]


def scatter(calls: Calls, index: Value, updates: Value, x: Value, axis: int, combine: Op) -> Value:
    plain = Body(index.type, updates.type, x.type)
    places, source, start = plain.arguments
    with _each_point(plain, plain.sizes(source), carried := [start]) as point:
        place, size = (
            load(plain, places, point).cast("index_cast", "index"),
            plain.sizes(start)[axis],
        )
        where = replaced(point, axis, place.at_most(plain.number(size) - 1))
        old = load(plain, carried[0], where)
        new = place.below(size).choose(inline(plain, combine, old, load(plain, source, point)), old)
        carried[:] = [plain.make("tensor.insert", x.type, new, *carried, *where)]
    body, block = calls.define(combine, "combine"), plain.yielding(*carried, by="func.return")
    return calls.call(SCATTER, [index, updates], [x], body, block, axis=axis)[0]


def sort(calls: Calls, keys: Value, axis: int, count: Index | None = None, **order: bool) -> Value:
    """The positions of the first `count` keys, or of all. The order has the kind's options."""
    shape = sizes_of(calls.build, keys)
    room = tensors.empty(
        calls.build, shape if count is None else replaced(shape, axis, count), "i64"
    )
    plain = Body(keys.type, room.type)

    def precedes(_: Builder, one: list[Number], other: list[Number]) -> Number:
        return key_of(one[0], **order).below(key_of(other[0], **order))

    wanted = plain.sizes(plain.arguments[1])
    positions = sort_by_counting(plain, plain.arguments[:1], axis, precedes, wanted)
    block = plain.yielding(positions, by="func.return")
    return calls.call(SORT, [keys], [room], None, block, axis=axis, **order)[0]


def sort_by_counting(
    build: Builder, operands: Sequence[Value], axis: int, precedes: Precedes, shape: list[Index]
) -> Value:
    """An element's place is the number of those that precede it. It is stable, and takes n²."""
    rank, count = len(shape), len(operands)
    own, other = Access.of_loops(range(rank)), Access.of_loops(replaced(range(rank), axis, rank))

    def add(inner: Builder, totals: list[Number], elements: list[Number]) -> list[Number]:
        mine, theirs, point = (
            elements[:count],
            elements[count:],
            loops.loop_indices(inner, rank + 1),
        )
        ahead, behind = precedes(inner, theirs, mine), precedes(inner, mine, theirs)
        before = (ahead ^ behind).choose(ahead, point[rank].below(point[axis]))
        return [totals[0] + before.resized("i64", signed=False)]

    def find(inner: Builder, found: list[Number], places: list[Number]) -> list[Number]:
        point = [at.cast("index_cast", "i64") for at in loops.loop_indices(inner, rank + 1)]
        return [found[0].at_least(places[0].equals(point[axis]).choose(point[rank], 0))]

    zero, reads = build.constant(0, "i64"), [own] * count + [other] * count
    zeros = tensors.filled(build, zero, sizes_of(build, operands[0]))
    places = loops.reduce(build, add, [*operands, *operands], reads, [zeros], 1)
    return loops.reduce(build, find, places, [other], [tensors.filled(build, zero, shape)], 1)[0]


@contextlib.contextmanager
def _each_point(build: Builder, shape: list[Index], carried: list[Value]) -> Iterator[list[Number]]:
    with contextlib.ExitStack() as nest:
        yield [nest.enter_context(build.each(0, size, 1, carried)) for size in shape]
