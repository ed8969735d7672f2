"""What one block does for some queries of an attention: an online softmax along its keys.

Scores stay in registers. If several blocks share the queries, each leaves its rows of results in
global memory, and the one that comes last merges them.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence

from scons_mlir.analysis.kernel import Attention
from scons_mlir.backends.cuda.attention.cores import Cores, Memories, PlainCores, TensorCores
from scons_mlir.backends.cuda.attention.tiling import RUN, THREADS, Tiling
from scons_mlir.backends.cuda.chip import Chip
from scons_mlir.backends.cuda.code import Code, vector
from scons_mlir.backends.cuda.handover import comes_last
from scons_mlir.backends.cuda.lanes import exchange
from scons_mlir.backends.gpu.marks import BF16, TF32
from scons_mlir.ir import Number, Value, linalg

#: What stands for values of the op's body, and for its loops by their numbers.
_Known = dict[Value | int, Value]
#: Gives the element at a line and a place in it.
_Elements = Callable[[Number, Number], Number]


class AttentionBlock:
    def __init__(self, code: Code, kernel: Attention, tiling: Tiling, chip: Chip) -> None:
        self.code, self.softmax, self.tiling, self.chip = code, kernel.softmax, tiling, chip
        self.rounds = not kernel.function.attributes.keys().isdisjoint((BF16, TF32))
        self.inside = set(self.softmax.generic.op.flattened())
        self.result = kernel.buffers[self.softmax.generic.outputs[0]].memref
        self.extents = code.sizes(self.result)
        self.rows = code.total([self.extents[loop] for loop in self.softmax.rows])
        self.length = code.number(self.softmax.keys.operands[1])
        self.depth, self.width = math.prod(self.softmax.depths), kernel.count(self.softmax.columns)

    def write(self) -> None:
        code, tiling = self.code, self.tiling
        counts = [self.extents[n] for n in self.softmax.batch]
        tiles = code.total([*counts, self.rows.pieces_of(tiling.queries)])
        with code.every(tiles * tiling.blocks) as (block,):
            tile, part = block // tiling.blocks, block % tiling.blocks
            *batch, rows = tile.digits([*counts, self.rows.pieces_of(tiling.queries)])
            self.point: _Known = {
                n: i.value for n, i in zip(self.softmax.batch, batch, strict=True)
            }
            self.first_row = rows * tiling.queries
            self.memory = code.dynamic_shared_memory(tiling.shared_bytes(self.chip))
            if tiling.blocks > 1:
                self._share(tiles.known or 0, tile, part)
                return
            self._attend(code.number(0), self.length, self.memory)
            code.barrier()
            self._finish(self.memory, code.number(1))

    def _share(self, tiles: int, tile: Number, part: Number) -> None:
        """Each block takes whole steps, and those that get none leave at once."""
        code, tiling = self.code, self.tiling
        floats = tiling.queries * tiling.result_stride
        results = code.global_memory(4 * tiles * tiling.blocks * floats)
        results = code.at(results, tile * (tiling.blocks * floats), "f32")
        each = self.length.pieces_of(tiling.keys * tiling.blocks).at_least(1) * tiling.keys
        parts = self.length.pieces_of(each).at_least(1)
        with code.only_if(part.below(parts)):
            end = (part * each + each).at_most(self.length)
            self._attend(part * each, end, code.at(results, part * floats, "f32"))
            counter = code.at(code.counters(tiles), tile, "i32")
            with code.only_if(comes_last(code, counter, parts, self.memory)):
                self._finish(results, parts)

    def _cores(self) -> Cores:
        code, tiling, softmax = self.code, self.tiling, self.softmax
        starts = itertools.accumulate(tiling.parts(self.chip)[:-1], initial=0)
        memories = Memories(*(code.at(self.memory, start, "f32") for start in starts))
        if not tiling.has_tensor_cores(self.chip):
            return PlainCores(code, tiling, memories)
        stored = (x.behind("arith.extf").type for x in (softmax.query, softmax.key, softmax.value))
        return TensorCores(code, tiling, memories, list(stored), self.rounds)

    def _attend(self, first: Number, end: Number, results: Value) -> None:
        code, tiling, cores = self.code, self.tiling, self._cores()
        memories, count, runs = cores.memories, len(cores.rows), len(cores.columns)
        with code.each(0, tiling.queries, 16, unroll=1) as self.first_line:
            start = code.at(memories.queries, self.first_line * tiling.depth_stride, "f32")
            self._put(list(self._fetch(start, 16, tiling.depth, self._query)))
        # Each row's greatest score and this lane's part of its total, and then the runs of results.
        state = [self.softmax.keys.operands[3]] * count + [code.constant(0.0, "f32")] * count
        state += [code.zero(vector(cores.run, "f32"))] * (count * runs)

        def mixed() -> list[list[Value]]:
            return [state[n : n + runs] for n in range(2 * count, len(state), runs)]

        with code.each(first, end, tiling.keys, state, unroll=1) as self.first_key:
            keys = self._fetch(memories.keys, tiling.keys, tiling.depth, self._key)
            held = [*keys, *self._fetch(memories.values, tiling.keys, tiling.width, self._value)]
            code.barrier()
            self._put(held)
            code.barrier()
            fadings, powers = [], []
            for n, dots in enumerate(cores.dots()):
                softened = self._soften(cores, cores.rows[n], dots, state[n], state[count + n])
                state[n], state[count + n], fading, *own = softened
                fadings.append(fading)
                powers.append(own)
            state[2 * count :] = itertools.chain(*cores.mix(mixed(), fadings, powers))
        code.barrier()
        for n, (row, own) in enumerate(zip(cores.rows, mixed(), strict=True)):
            start = code.at(results, row * tiling.result_stride, "f32")
            total = self._across_lanes(cores, "addf", state[count + n])
            with code.only_if((self.first_row + row).below(self.rows)):
                for column, run in zip(cores.columns, own, strict=True):
                    code.store_to(code.at(start, column, "f32"), run)
                with code.only_if(cores.lane.equals(0)):
                    code.store_to(code.at(start, tiling.width, "f32"), code.pack([state[n], total]))

    def _fetch(
        self, memory: Value, lines: int, length: int, element: _Elements
    ) -> Iterator[tuple[Number | None, Value, Value]]:
        """This thread's runs: whether it has one, its place and its elements.

        Lines that do not fill the banks are taken with their padding, so that none is met twice.
        """
        code, stride = self.code, length + RUN
        runs = (stride if length % 32 else length) // RUN
        for first in range(0, lines * runs, THREADS):
            number, is_short = code.thread() + first, first + THREADS > lines * runs
            line, run = number.digits([lines, runs])
            elements = [element(line, run * RUN + n).value for n in range(RUN)]
            place = code.at(memory, line * stride + run * RUN, "f32")
            yield line.below(lines) if is_short else None, place, code.pack(elements)

    def _put(self, fetched: Sequence[tuple[Number | None, Value, Value]]) -> None:
        for is_inside, place, run in fetched:
            with self.code.only_if(is_inside):
                self.code.store_to(place, run)

    def _query(self, line: Number, term: Number) -> Number:
        return self._term(self.softmax.query, self._row(self.first_line + line), term)

    def _key(self, line: Number, term: Number) -> Number:
        return self._term(self.softmax.key, self._key_at(line), term)

    def _term(self, factor: Value, known: _Known, term: Number) -> Number:
        """Zero in the padding."""
        digits = _within(term, self.depth).digits(self.softmax.depths)
        for loop, digit in zip(self.softmax.dots, digits, strict=True):
            known[loop.body.arguments[0]] = digit.value
        element = self._evaluate(factor, known)
        return term.below(self.depth).choose(element, 0.0) if self.depth % 32 else element

    def _value(self, line: Number, column: Number) -> Number:
        """Zero past the last key, whose power of zero must not meet an infinity."""
        known = self._key_at(line) | self._place(self.softmax.columns, _within(column, self.width))
        return self._is_key(line).choose(self._evaluate(self.softmax.value, known), 0.0)

    def _soften(
        self, cores: Cores, row: Number, dots: list[Value], peak: Value, total: Value
    ) -> list[Value]:
        """A row's new peak and total, what its earlier powers fade by, and its new ones.

        The peak ignores a NaN, whose power spoils the total.
        """
        code, place, scores, higher = self.code, self._row(row), [], peak
        for line, dot in zip(cores.keys, dots, strict=True):
            known = place | self._key_at(line) | {self.softmax.dots[0].result: dot}
            score = self._evaluate(self.softmax.score, known)
            scores.append(self._is_key(line).choose(score, -math.inf))
            higher = code.binary("maxnumf", higher, scores[-1].value)
        higher = self._across_lanes(cores, "maxnumf", higher)
        fading, *powers = ((x - higher).apply("math.exp") for x in (code.number(peak), *scores))
        return [higher, *(x.value for x in (sum(powers, fading * total), fading, *powers))]

    def _finish(self, results: Value, parts: Number) -> None:
        code, softmax, runs = self.code, self.softmax, self.tiling.width // RUN
        (result,) = softmax.generic.op.body.ops[-1].operands
        _, summed, mixed = softmax.keys.results
        lines = (self.rows - self.first_row).at_most(self.tiling.queries)
        with code.each(code.thread(), lines * runs, THREADS, unroll=1) as number:
            line, run = number.digits([lines, runs])
            start = code.at(results, line * self.tiling.result_stride, "f32")
            total, *sums = self._merged(start, run * RUN, parts)
            row = self.point | self._row(line)
            for n, own in enumerate(sums):
                column = run * RUN + n
                with code.only_if(column.below(self.width) if self.width % 32 else None):
                    place = row | self._place(softmax.columns, column)
                    value = self._evaluate(result, place | {summed: total, mixed: own})
                    code.store(value, self.result, *(place[n] for n in softmax.generic.parallel))

    def _merged(self, row: Value, column: Number, parts: Number) -> list[Value]:
        """The row's total and a run of its sums. The order is fixed, so results repeat."""
        code, tiling = self.code, self.tiling

        def read(part: Number) -> list[Value]:
            start = code.at(row, part * (tiling.queries * tiling.result_stride), "f32")
            loaded = (
                code.load_from(code.at(start, at, "f32"), vector(count, "f32"), tiling.blocks > 1)
                for at, count in ((tiling.width, 2), (column, RUN))
            )
            return [one for each in loaded for one in code.unpack(each)]

        merged = read(code.number(0))
        if tiling.blocks > 1:
            with code.each(1, parts, carried=merged, unroll=4) as part:
                (peak, *ours), (other, *theirs) = (
                    map(code.number, x) for x in (merged, read(part))
                )
                higher = peak.apply("arith.maxnumf", other)
                old, new = ((x - higher).apply("math.exp") for x in (peak, other))
                sums = (a * old + b * new for a, b in zip(ours, theirs, strict=True))
                merged[:] = (x.value for x in (higher, *sums))
        return merged[1:]

    def _row(self, line: Number) -> _Known:
        """Lines past the last query repeat it, and are never stored."""
        return self._place(self.softmax.rows, (self.first_row + line).at_most(self.rows - 1))

    def _key_at(self, line: Number) -> _Known:
        number = (self.first_key + line).at_most(self.length - 1)
        return {self.softmax.keys.body.arguments[0]: number.value}

    def _is_key(self, line: Number) -> Number:
        return (self.first_key + line).below(self.length)

    def _place(self, loops: Sequence[int], number: Number) -> _Known:
        digits = number.digits([self.extents[loop] for loop in loops])
        return {loop: digit.value for loop, digit in zip(loops, digits, strict=True)}

    def _evaluate(self, wanted: Value, given: _Known) -> Number:
        """A value of the op's body."""
        known = self.point | given

        def compute(value: Value) -> Value:
            op = value.producer
            if op and op in self.inside and value not in known:
                if (loop := linalg.index_loop(op)) is not None:
                    return known[loop]
                copy = self.code.add(op.clone({each: compute(each) for each in op.operands}))
                known.update(zip(op.results, copy.results, strict=True))
            return known.get(value, value)

        return self.code.number(compute(wanted))

    def _across_lanes(self, cores: Cores, combiner: str, value: Value) -> Value:
        for bit in range(cores.lanes.bit_length() - 1):
            value = self.code.binary(combiner, value, exchange(self.code, value, 1 << bit))
        return value


def _within(place: Number, length: int) -> Number:
    """Lines that fill the banks have no padding, and without a clamp their loads merge."""
    return place.at_most(length - 1) if length % 32 else place
