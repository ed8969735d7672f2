"""`scatter(index, source, result)` folds each element of `source` into the result.

Along `axis` it goes where `index` says, and nowhere if that is outside. All three have one rank,
and sizes of 1 in the first two are broadcast. The body takes the old element and the new one.

The updates of one place are applied in their order, so no result depends on the threads. For
threads to share a line, its updates are first grouped so that no two groups meet: into ranges of
places on a CPU, by a counting sort, and by place on a GPU.
"""

import contextlib

from scons_mlir.analysis.generic import Generic, as_map
from scons_mlir.analysis.whole import Whole
from scons_mlir.ir import Body, Builder, Number, Op, Shaped, Value, linalg, tensors
from scons_mlir.passes.guards import guard_loops, require_shape
from scons_mlir.passes.whole import sort
from scons_mlir.passes.whole.kind import Calls, Kind, Threads
from scons_mlir.passes.whole.lines import (
    broadcast,
    inline,
    load,
    repeat_while,
    replaced,
    share_lines,
    size_of,
)

#: One thread takes this many in turn.
_FEW_UPDATES = 64
#: With this many lines, the threads have enough to do without sharing any.
_MANY_LINES = {Threads.FEW: 8192, Threads.MANY: 16384}
#: The lines that a CPU's thread takes, and the fewest that repay grouping.
_WIDTH, _LEAST_WIDTH = 512, 16
#: The groups of a CPU. Their counters stay in its cache, and they outnumber its threads.
_RANGES = 256


def overwrite(calls: Calls, index: Value, source: Value, result: Value, axis: int) -> Value:
    """For a front end, which has checked the index: the last update of each place stays."""
    second = Body(result.element, result.element)
    second.yielding(second.arguments[1], by="func.return")
    plain = Body(index.type, source.type, result.type)
    places, updates, start = plain.arguments
    counts = replaced(plain.sizes(start), axis, plain.sizes(places)[axis])
    carried = [start]
    with contextlib.ExitStack() as loops:
        point = [loops.enter_context(plain.each(0, count, 1, carried)) for count in counts]
        where = replaced(point, axis, _index(plain, places, point))
        element = load(plain, updates, point)
        carried[:] = [plain.make("tensor.insert", start.type, element, *carried, *where)]
    body = calls.define(second.function(""), "second")
    block = plain.yielding(*carried, by="func.return")
    return calls.call(SCATTER, [index, source], [result], body, block, axis=axis)[0]


def _divide(calls: Calls, scatter: Whole, threads: Threads) -> list[Value]:
    (index, source), (result,), build = scatter.inputs, scatter.outputs, calls.build
    axis, shaped = scatter.options["axis"], result.shaped
    sizes = replaced(build.sizes(result), axis, build.sizes(index)[axis])
    for given in map(build.sizes, (index, source)):
        require_shape(build, [b if a == 1 else a for a, b in zip(given, sizes, strict=True)], sizes)
    if 0 in (*sizes, *shaped.sizes):
        return [result]
    lines = Shaped(tuple(replaced(shaped.sizes, axis, 1)), shaped.element).static_elements
    is_shared = lines < _MANY_LINES[threads] and (index.shaped.sizes[axis] or 2**32) > _FEW_UPDATES
    if threads is Threads.FEW:
        is_row = axis < shaped.rank - 1 and index.shaped.sizes[-1] == 1
        is_shared &= is_row and (shaped.sizes[-1] or _LEAST_WIDTH) >= _LEAST_WIDTH
    size = size_of(build, result, axis)
    groups = _grouped(calls, index, size, axis, threads) if is_shared else []
    body, read = _with_source(calls, scatter.body, source, result)
    width = _WIDTH if threads is Threads.FEW else 1
    options = {"axis": axis, "width": width, "grouped": is_shared}
    return calls.call(UPDATE, [index, *groups, *read], [result], body, **options)


def _grouped(calls: Calls, index: Value, size: Number, axis: int, threads: Threads) -> list[Value]:
    """The updates' numbers by group, and where among those each group begins and ends.

    A network's layers share this work if they scatter along the same edges.
    """
    if (key := (index, axis, size.held)) in calls.shared:
        return calls.shared[key]
    build, sizes = calls.build, calls.build.sizes(index)
    order = tensors.empty(build, sizes, "i64")
    if threads is Threads.FEW:
        spans = [tensors.empty(build, replaced(sizes, axis, _RANGES), "i64") for _ in range(2)]
        groups = calls.call(RANGES, [index, size.value], [order, *spans], axis=axis)
    else:
        body = Body(index.element, "i32")  # places that then look alike only share a group
        narrowed = body.yielding(body.number(body.arguments[0]).resized("i32"))
        keys = build.add(linalg.generic([index], tensors.empty(build, sizes, "i32"), narrowed))
        options = {"axis": axis, "unsigned": True, "descending": False}
        (order,) = sort.divide(calls, Whole(keys.results, [order], options), threads)
        spans = [tensors.empty(build, sizes, "i64") for _ in range(2)]
        groups = [order, *calls.call(PLACES, [keys.result, order], spans, axis=axis)]
    return calls.shared.setdefault(key, groups)


def _with_source(
    calls: Calls, combine: Op | None, source: Value, result: Value
) -> tuple[Op, list[Value]]:
    """A body that takes the old element, the update's point and what it reads, and those values.

    It computes the source where nothing else needs that, so a graph's messages are never stored.
    """
    body = Body(source.element, *["index"] * source.shaped.rank)
    old, *given = body.arguments
    point = list(map(body.index, broadcast(source, given)))
    producer = as_map(source.producer)
    is_alone = sum(user.name != "tensor.dim" for user in calls.users[source]) == 1
    if producer and is_alone and not _reads(producer, result):
        guard_loops(calls.build, producer.shaped)
        new, read = _computed(body, producer, point)
    else:
        new, read = body.load(body.parameter(source.type), *point), [source]
    body.yielding(inline(body, combine, old, new), by="func.return")
    return calls.define(body.function(""), "update"), read


def _reads(producer: Generic, result: Value) -> bool:
    """Inside the scatter, it would then keep the result from being updated in place."""
    whole = result.behind(*tensors.VIEWS)
    return any(value.behind(*tensors.VIEWS) is whole for value in producer.inputs + producer.tables)


def _computed(body: Body, producer: Generic, point: list[Value]) -> tuple[Value, list[Value]]:
    """Its element at that point, and the values that the body gains parameters for."""
    op, read = producer.op, []
    values: dict[Value, Value] = {}
    for value in dict.fromkeys([*producer.inputs, *Op("", regions=op.regions).captures()]):
        if not value.is_shaped and (constant := value.made_by("arith.constant")):
            body.add(constant.clone(values))
        else:
            values[value] = body.parameter(value.type)
            read.append(value)
    loops = [point[producer.accesses[-1].plain_loops.index(n)] for n in range(len(point))]
    for element, (value, access) in zip(op.body.arguments, producer.reads, strict=False):
        at = (body.affine(axis, dict(enumerate(loops))) for axis in access.axes)
        values[element] = body.load(values[value], *at) if value.is_shaped else values[value]
    producer.inline(body, loops, values)
    return values[op.body.ops[-1].operands[0]], read


def _index(build: Builder, buffer: Value, point: list[Number]) -> Number:
    return load(build, buffer, point).cast("index_cast", "index")


def _update(build: Builder, scatter: Whole) -> None:
    (index, *read), (result,), axis = scatter.inputs, scatter.outputs, scatter.options["axis"]
    groups, read = (read[:3], read[3:]) if scatter.options["grouped"] else ([], read)
    size, parts = size_of(build, result, axis), size_of(build, groups[1], axis) if groups else 1

    def apply(place: Number, point: list[Number]) -> None:
        where = replaced(point, axis, place)
        new = inline(build, scatter.body, load(build, result, where), *point, *read)
        build.store(new, result, *where)

    with share_lines(build, build.sizes(result), axis, parts, scatter.options["width"]) as lines:
        span = [_index(build, each, lines.point) for each in groups[1:]]
        first, end = span or (0, size_of(build, index, axis))
        with build.each(first, end) as turn:
            update = _index(build, groups[0], lines.at(turn)) if groups else turn
            if index.shaped.sizes[-1] == 1:  # one test serves all the lines
                place = _index(build, index, lines.at(update))
                with build.only_if(place.below(size)), lines.across(update) as point:
                    apply(place, point)
            else:
                with lines.across(update) as point:
                    place = _index(build, index, point)
                    with build.only_if(place.below(size)):
                        apply(place, point)


def _group_by_range(build: Builder, group: Whole) -> None:
    (index, size), (order, firsts, ends), axis = group.inputs, group.outputs, group.options["axis"]
    last = (build.number(size).at_least(_RANGES) - 1).cast("index_cast", "i64") // _RANGES
    shift = (64 - last.apply("math.ctlz")).cast("index_cast", "index")
    updates, zero = size_of(build, index, axis), build.constant(0, "i64")
    with share_lines(build, build.sizes(index), axis, 1) as lines:

        def count(update: Number) -> Number:
            """Returns how many its range had before."""
            at = lines.at((_index(build, index, lines.at(update)) >> shift).at_most(_RANGES - 1))
            build.store((before := load(build, ends, at)) + 1, ends, *at)
            return before.cast("index_cast", "index")

        with build.each(0, _RANGES) as number:
            build.store(zero, ends, *lines.at(number))
        with build.each(0, updates) as update:
            count(update)
        total = [zero]
        with build.each(0, _RANGES, carried=total) as number:
            own = load(build, ends, lines.at(number))
            for buffer in (firsts, ends):
                build.store(total[0], buffer, *lines.at(number))
            total[:] = [(own + total[0]).value]
        with build.each(0, updates) as update:
            build.store(build.as_i64(update), order, *lines.at(count(update)))


def _group_by_place(build: Builder, group: Whole) -> None:
    """Of sorted updates, the first with each key has all the others in its group."""
    (keys, order), axis = group.inputs, group.options["axis"]
    updates = size_of(build, keys, axis)
    with share_lines(build, build.sizes(keys), axis, updates) as lines:

        def key(turn: Number) -> Number:
            return load(build, keys, lines.at(_index(build, order, lines.at(turn))))

        def halve(low: Number, high: Number) -> list[Number]:
            middle = (low + high) >> 1
            is_same = key(middle).equals(own)
            return [is_same.choose(middle + 1, low), is_same.choose(high, middle)]

        first, own = lines.part, key(lines.part)
        is_first = first.equals(0) | ~key(first.at_least(1) - 1).equals(own)
        end, _ = repeat_while(build, [first, is_first.choose(updates, first)], Number.below, halve)
        for bound, buffer in zip((first, end), group.outputs, strict=True):
            build.store(build.as_i64(bound), buffer, *lines.point)


SCATTER = Kind("scatter", divide=_divide, updates=True)
UPDATE = Kind("scatter_update", _update, updates=True)
RANGES = Kind("scatter_ranges", _group_by_range)
PLACES = Kind("scatter_places", _group_by_place)
KINDS = [SCATTER, UPDATE, RANGES, PLACES]
