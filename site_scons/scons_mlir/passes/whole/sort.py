"""`sort(x, positions)` gives the positions of the least elements along `axis`, in their order.

It gives as many as `positions` has room for, so top-k is a sort too. `descending` and `unsigned`
choose the order. It is a merge sort, with a launch for each pass, that drops what lies past the
k-th place. On a CPU, a small k takes its first runs from a heap, which most elements never enter.
"""

from collections.abc import Callable

from scons_mlir.analysis.whole import Whole
from scons_mlir.ir import Body, Builder, Number, Value, linalg, tensors
from scons_mlir.ir.builder import Index
from scons_mlir.ir.linalg import Access
from scons_mlir.ir.types import bit_width
from scons_mlir.passes.guards import require_shape
from scons_mlir.passes.whole.kind import Calls, Kind, Threads
from scons_mlir.passes.whole.lines import load, repeat_while, replaced, size_of
from scons_mlir.passes.whole.sort_keys import LONGEST_PACKED, Item, key_of

#: The length of the first runs, the items that a thread merges in a pass, and in how many streams
#: side by side: each step of one waits for the last.
_GRAINS = {Threads.FEW: (16, 4000, 4), Threads.MANY: (8, 8, 1)}
#: The elements that one heap selects from, and the most that it keeps.
_HEAP_RUN, _LARGEST_HEAP = 32768, 2048
#: The elements that are compared with a heap's greatest together, in vectors.
_BLOCK = 32


def divide(calls: Calls, sort: Whole, threads: Threads) -> list[Value]:
    (x,), (positions,), axis, build = sort.inputs, sort.outputs, sort.options["axis"], calls.build
    rows, result_rows = build.sizes(x), build.sizes(positions)
    length, wanted = build.number(rows.pop(axis)), build.number(result_rows.pop(axis))
    require_shape(build, rows, result_rows)
    build.require(wanted <= length, "topk asks for more elements than there are")
    if 0 in positions.shaped.sizes:
        return [positions]
    words = 1 if bit_width(x.element) <= 32 and (length.known or 0) <= LONGEST_PACKED else 2
    if words == 1 and length.known is None:
        build.require(length <= LONGEST_PACKED, "a dynamic size to sort must be less than 2^32")

    def room(count: Number) -> list[Value]:
        return [tensors.empty(build, [*rows, count.held], "i64") for _ in range(words)]

    run, grain, streams = _GRAINS[threads]
    longest_heap = _LARGEST_HEAP if length.known is None else min(_LARGEST_HEAP, length.known // 4)
    if threads is Threads.FEW and wanted.known and wanted.known <= longest_heap:
        run, count = wanted.known, length.pieces_of(_HEAP_RUN) * wanted
        items = calls.call(SELECT, [x], room(count), **sort.options, kept=run)
    else:
        run, count = min(run, length.known or run), length
        items = calls.call(RUNS, [x], room(count), **sort.options, run=run)

    def merged(items: list[Value], into: list[Value], width: Index) -> list[Value]:
        given = [*items, build.index(width), wanted.value]
        return calls.call(MERGE, given, into, grain=grain, streams=streams)

    if count.known is None:
        items = _merge_in_loop(build, merged, items, room(count), count.pieces_of(run), run)
    while count.known and run < count.known:
        items, run = merged(items, room(count), run), 2 * run
    return [_positions(build, items, positions, axis)]


def _merge_in_loop(
    build: Builder,
    merged: Callable[[list[Value], list[Value], Index], list[Value]],
    items: list[Value],
    spare: list[Value],
    runs: Number,
    run: int,
) -> list[Value]:
    """Each turn makes two passes, so that the items end in the buffers where they began."""
    last = (runs.at_least(1) - 1).cast("index_cast", "i64")
    passes = (64 - last.apply("math.ctlz")).cast("index_cast", "index")
    carried, words = [*items, *spare], len(items)
    with build.each(0, passes, 2, carried) as done:
        width = build.number(run) << done
        spare = merged(carried[:words], carried[words:], width)
        carried[:] = [*merged(spare, carried[:words], width * 2), *spare]
    return carried[:words]


def _positions(build: Builder, items: list[Value], positions: Value, axis: int) -> Value:
    """Items have the sorted axis last."""
    sizes = build.sizes(positions)
    order = [*(n for n in range(len(sizes)) if n != axis), axis]
    first = [tensors.extract_slice(build, v, [(0, sizes[n], 1) for n in order]) for v in items[-1:]]
    body = Body("i64", positions.element)
    position = Item([body.number(body.arguments[0])] * len(items)).position
    block = body.yielding(position.resized(positions.element))
    return build.add(linalg.generic(first, positions, block, [Access.of_loops(order)])).result


def _key(build: Builder, sort: Whole, row: list[Number], position: Number) -> Number:
    axis, unsigned, descending = (sort.options[n] for n in ("axis", "unsigned", "descending"))
    element = load(build, sort.inputs[0], [*row[:axis], position, *row[axis:]])
    return key_of(element, unsigned=unsigned, descending=descending)


def _sort_runs(build: Builder, sort: Whole) -> None:
    """An item's place is the number of those that precede it, which takes no branch."""
    items, run = sort.outputs, sort.options["run"]
    *rows, length = map(build.number, build.sizes(items[0]))
    with build.every(*rows, length.pieces_of(run)) as (*row, number):
        own = [build.allocate(f"memref<{run}xi64>", "memref.alloca") for _ in items]
        first = number * run
        with build.each(0, run) as step:
            position = first + step
            key = _key(build, sort, row, position.at_most(length - 1))
            item = Item.of(key, position, len(items))
            item.unless(position >= length, Item.last(build, len(items))).store(own, step)
        with build.each(0, run) as step, build.only_if((first + step).below(length)):
            item, place = Item.load(build, own, step), [first.value]
            with build.each(0, run, carried=place) as other:
                is_ahead = Item.load(build, own, other).precedes(item)
                place[:] = [(is_ahead.cast("index_castui", "index") + place[0]).value]
            item.store(items, *row, *place)


def _merge(build: Builder, merge: Whole) -> None:
    """Joins each two runs of `width`, of which only the first `wanted` items count."""
    *items, width, wanted = merge.inputs
    *rows, length = map(build.number, build.sizes(items[0]))
    grain, streams, span = merge.options["grain"], merge.options["streams"], build.number(width) * 2
    pieces = span.at_most(wanted).at_most(length).pieces_of(grain)
    with build.every(*rows, length.pieces_of(span), pieces) as (*row, pair, piece):
        left, done = pair * span, piece * grain
        right = length.at_most(left + width)
        lefts, rights = (
            (n).at_most(width).at_most(wanted) for n in (length - left, length - right)
        )
        end = (lefts + rights).at_most(wanted).at_most(done + grain)

        def item(position: Number) -> Item:
            return Item.load(build, items, *row, position)

        def heads_after(count: Number) -> list[Value]:
            """Where each run goes on once that many items are merged."""

            def halve(low: Number, high: Number) -> list[Number]:
                middle = (low + high) >> 1
                is_taken = item(left + middle).precedes(item(right + count - middle - 1))
                return [is_taken.choose(middle + 1, low), is_taken.choose(high, middle)]

            bounds = [count.at_least(rights) - rights, count.at_most(lefts)]
            taken, _ = repeat_while(build, bounds, Number.below, halve)
            return [(left + taken).value, (right + count - taken).value]

        def advance(heads: list[Value], place: Number) -> list[Value]:
            a, b = map(build.number, heads)
            ours, theirs = item(a.at_most(last_left)), item(b.at_most(last_right))
            goes_left = (b >= right_end) | ((a <= last_left) & ours.precedes(theirs))
            theirs.unless(goes_left, ours).store(merge.outputs, *row, left + place)
            step = goes_left.cast("index_castui", "index")
            return [(a + step).value, (b + (1 - step)).value]

        last_left, right_end = left + lefts - 1, right + rights
        last_right = rights.equals(0).choose(left, right_end - 1)
        with build.only_if(done.below(end)):
            each = (end - done) // streams
            firsts = [done + each * stream for stream in range(streams)]
            heads = [head for first in firsts for head in heads_after(first)]
            with build.each(0, each, carried=heads) as step:
                for n, first in enumerate(firsts):
                    heads[2 * n : 2 * n + 2] = advance(heads[2 * n : 2 * n + 2], first + step)
            heads = heads[-2:]
            with build.each(done + each * streams, end, carried=heads) as place:
                heads[:] = advance(heads, place)


class _Heap:
    """Some items of a row, with the greatest first."""

    def __init__(self, build: Builder, items: list[Value], row: list[Number], first: Number):
        self.build, self.items, self.row, self.first = build, items, row, first

    def __getitem__(self, place: Index) -> Item:
        return Item.load(self.build, self.items, *self.row, self.first + place)

    def __setitem__(self, place: Index, item: Item) -> None:
        item.store(self.items, *self.row, self.first + place)

    def replace_greatest(self, item: Item, size: Number) -> None:
        def sink(place: Number, left: Number) -> list[Number]:
            right = (left + 1).at_most(size - 1)
            is_right = self[left].precedes(self[right])
            child = is_right.choose(right, left)
            sinks = item.precedes(greater := self[child])
            self[place] = greater
            return [sinks.choose(child, place), sinks.choose(child * 2 + 1, size)]

        start = [self.build.number(0), self.build.number(1)]
        place, _ = repeat_while(self.build, start, lambda _, left: left.below(size), sink)
        self[place] = item


def _select(build: Builder, sort: Whole) -> None:
    """Leaves the least items of each long run, in order."""
    items, kept = sort.outputs, build.number(sort.options["kept"])
    length, rows = size_of(build, sort.inputs[0], sort.options["axis"]), build.sizes(items[0])
    with build.every(*replaced(rows, len(rows) - 1, length.pieces_of(_HEAP_RUN))) as (*row, run):
        heap, first = _Heap(build, items, row, run * kept), run * _HEAP_RUN
        end = length.at_most(first + _HEAP_RUN)

        def offer(start: Number, stop: Number) -> None:
            with build.each(start, stop) as position:
                item = Item.of(_key(build, sort, row, position), position, len(items))
                with build.only_if(item.precedes(heap[0])):
                    heap.replace_greatest(item, kept)

        with build.each(0, kept) as place:
            heap[place] = Item.last(build, len(items))
        rest = end - (end - first) % _BLOCK
        with build.each(first, rest, _BLOCK) as block:
            least = [_key(build, sort, row, block).value]
            with build.each(0, _BLOCK, carried=least, unroll=1) as step:
                least[:] = [_key(build, sort, row, block + step).at_most(least[0]).value]
            with build.only_if(~heap[0].key(least[0].type).below(least[0])):
                offer(block, block + _BLOCK)
        offer(rest, end)
        with build.each(1, kept) as done:
            greatest = heap[0]
            heap.replace_greatest(heap[kept - done], kept - done)
            heap[kept - done] = greatest


SORT = Kind("sort", divide=divide)
RUNS = Kind("sort_runs", _sort_runs)
SELECT = Kind("sort_select", _select)
MERGE = Kind("sort_merge", _merge)
KINDS = [SORT, RUNS, SELECT, MERGE]
