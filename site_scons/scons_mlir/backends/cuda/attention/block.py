"""What one block does for some queries of an attention: an online softmax along its keys.

Scores stay in registers. If several blocks share the queries, each leaves its rows of results in
global memory, and the one that comes last merges them.
"""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from scons_mlir.analysis.kernel import Attention
from scons_mlir.backends.cuda.attention.cores import Cores, Memories, PlainCores
from scons_mlir.backends.cuda.attention.tensor_cores import HalfCores, WideCores
from scons_mlir.backends.cuda.attention.tiling import RUN, THREADS, Tiling, stored_elements
from scons_mlir.backends.cuda.chip import Chip
from scons_mlir.backends.cuda.code import Cell, Code, vector
from scons_mlir.backends.cuda.handover import comes_last
from scons_mlir.backends.cuda.lanes import exchange
from scons_mlir.backends.gpu.marks import BF16, TF32
from scons_mlir.ir import Number, Value, linalg
from scons_mlir.ir.syntax import quote

#: What stands for values of the op's body, and for its loops by their numbers.
_Known = dict[Value | int, Value]
#: Of the rows that blocks have handed over.
_PARTS_IN_FLIGHT = 8


@dataclass(frozen=True, eq=False)
class _Run:
    """Some elements of a line that this thread copies to shared memory."""

    line: Number
    start: Number
    place: Value
    is_inside: Number | None


class AttentionBlock:
    def __init__(self, code: Code, kernel: Attention, tiling: Tiling, chip: Chip) -> None:
        self.code, self.softmax, self.tiling, self.chip = code, kernel.softmax, tiling, chip
        marks = (BF16, TF32) if tiling.element == "f32" else (BF16,)
        self.rounds = not kernel.function.attributes.keys().isdisjoint(marks)
        self.elements = stored_elements(kernel)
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
        code, tiling = self.code, self.tiling
        starts = itertools.accumulate(tiling.parts(self.chip)[:-1], initial=0)
        memories = Memories(*(code.at(self.memory, start, tiling.element) for start in starts))
        if not tiling.has_tensor_cores(self.chip):
            return PlainCores(code, tiling, memories, self.rows - self.first_row)
        kind = WideCores if tiling.element == "f32" else HalfCores
        return kind(code, tiling, memories, self.elements, self.rounds)

    def _attend(self, first: Number, end: Number, results: Value) -> None:
        """A step's keys and values are loaded into registers during the step before."""
        code, tiling, cores = self.code, self.tiling, self._cores()
        memories, count, runs = cores.memories, len(cores.rows), len(cores.columns)
        keys, values = (
            {run: Cell(code, vector(tiling.run, tiling.element)) for run in self._runs(*where)}
            for where in (
                (memories.keys, tiling.keys, tiling.depth),
                (memories.values, tiling.keys, tiling.width),
            )
        )

        def fetch(first_key: Number) -> None:
            with code.only_if(first_key.below(end)):
                for run, cell in keys.items():
                    cell.set(self._terms(self.softmax.key, self._key_at(first_key + run.line), run))
                for run, cell in values.items():
                    cell.set(self._values(first_key + run.line, run))

        def put(first_key: Number) -> None:
            for run, cell in keys.items():
                self._put(run, self._without_padding(cell.get(), run))
            for run, cell in values.items():  # past the last key, zero must not meet an infinity
                zero = code.zero(cell.buffer.element)
                self._put(run, self._unless_past(first_key + run.line, cell.get(), zero))

        fetch(first)
        with code.each(0, tiling.queries, 16, unroll=4) as line:
            start = code.at(memories.queries, line * tiling.depth_stride, tiling.element)
            for run in self._runs(start, 16, tiling.depth):
                terms = self._terms(self.softmax.query, self._row(line + run.line), run)
                self._put(run, self._without_padding(terms, run))
        # Each row's greatest score and this lane's part of its total, and then the runs of results.
        state = [self.softmax.keys.operands[3]] * count + [code.constant(0.0, "f32")] * count
        state += [code.zero(vector(cores.run, "f32"))] * (count * runs)

        def mixed() -> list[list[Value]]:
            return [state[n : n + runs] for n in range(2 * count, len(state), runs)]

        with code.each(first, end, tiling.keys, state, unroll=1) as first_key:
            code.barrier()
            put(first_key)
            code.barrier()
            fetch(first_key + tiling.keys)
            fadings, powers = [], []
            for n, dots in enumerate(cores.dots()):
                scores = list(
                    self._scores(cores.rows[n], [first_key + x for x in cores.keys], dots)
                )
                softened = self._soften(cores, scores, state[n], state[count + n])
                state[n], state[count + n], fading, *own = softened
                fadings.append(fading)
                powers.append(own)
            state[2 * count :] = itertools.chain(*cores.mix(mixed(), fadings, powers))
        code.barrier()
        for n, (row, own) in enumerate(zip(cores.rows, mixed(), strict=True)):
            start = code.at(results, row * tiling.result_stride, "f32")
            total = self._across_lanes(cores, operator.add, code.number(state[count + n])).value
            with code.only_if((self.first_row + row).below(self.rows)):
                for column, sums in zip(cores.columns, own, strict=True):
                    code.store_to(code.at(start, column, "f32"), sums)
                with code.only_if(cores.lane.equals(0)):
                    code.store_to(code.at(start, tiling.width, "f32"), code.pack([state[n], total]))

    def _runs(self, memory: Value, lines: int, length: int) -> Iterator[_Run]:
        """Lines that do not fill the banks are taken with their padding, so none is met twice."""
        code, size = self.code, self.tiling.run
        runs = length // size + (not self._fills_banks(length))
        for first in range(0, lines * runs, THREADS):
            number, is_short = code.thread() + first, first + THREADS > lines * runs
            line, run = number.digits([lines, runs])
            place = code.at(memory, line * (length + size) + run * size, self.tiling.element)
            yield _Run(line, run * size, place, line.below(lines) if is_short else None)

    def _fills_banks(self, length: int) -> bool:
        return length % (8 * self.tiling.run) == 0

    def _put(self, run: _Run, elements: Value) -> None:
        with self.code.only_if(run.is_inside):
            self.code.store_to(run.place, elements)

    def _terms(self, factor: Value, known: _Known, run: _Run) -> Value:
        """Of a query or a key."""
        loops, terms = [loop.body.arguments[0] for loop in self.softmax.dots], []
        for term in self._within(run, self.depth):
            digits = (digit.value for digit in term.digits(self.softmax.depths))
            terms.append(self._narrow(factor, {**known, **dict(zip(loops, digits, strict=True))}))
        return self.code.pack(terms)

    def _values(self, key: Number, run: _Run) -> Value:
        known, softmax = self._key_at(key), self.softmax
        places = (self._place(softmax.columns, n) for n in self._within(run, self.width))
        return self.code.pack([self._narrow(softmax.value, known | place) for place in places])

    def _narrow(self, factor: Value, known: _Known) -> Value:
        """As shared memory holds it."""
        stored, type = factor.behind("arith.extf"), self.tiling.element
        element = self._evaluate(stored if stored.type == type else factor, known)
        return element.cast("truncf", type).value

    def _within(self, run: _Run, length: int) -> list[Number]:
        """Its places, of which those in the padding repeat others. Whole runs stay one load."""
        size = self.tiling.run
        if length % size:
            return [(run.start + n).at_most(length - 1) for n in range(size)]
        start = run.start if self._fills_banks(length) else run.start.at_most(length - size)
        return [start + n for n in range(size)]

    def _without_padding(self, terms: Value, run: _Run) -> Value:
        """Zeros add nothing to a dot product."""
        code = self.code
        if self._fills_banks(self.depth):
            return terms
        if self.depth % self.tiling.run == 0:
            return code.select(run.start.below(self.depth), terms, code.zero(terms.type))
        lanes = enumerate(map(code.number, code.unpack(terms)))
        return code.pack([(run.start + n).below(self.depth).choose(x, 0.0).value for n, x in lanes])

    def _scores(self, row: Number, keys: list[Number], dots: list[Value]) -> Iterator[Number]:
        place, softmax = self._row(row), self.softmax
        is_computed = not any(
            value.made_by("memref.load") or value.made_by("tensor.extract")
            for value in softmax.sources(softmax.score)
        )
        for key, dot in zip(keys, dots, strict=True):
            known = place | self._key_at(key, is_computed) | {softmax.dots[0].result: dot}
            score = self._evaluate(softmax.score, known)
            yield score.like(self._unless_past(key, score.value, score.like(-math.inf).value))

    def _unless_past(self, key: Number, value: Value, otherwise: Value) -> Value:
        if self.length.is_multiple_of(self.tiling.keys):
            return value
        return self.code.select(key.below(self.length), value, otherwise)

    def _soften(self, cores: Cores, scores: list[Number], peak: Value, total: Value) -> list[Value]:
        """A row's new peak and total, what its earlier powers fade by, and its new ones.

        The peak ignores a NaN, whose power spoils the total.
        """
        earlier = self.code.number(peak)
        higher = self._across_lanes(cores, _greater, functools.reduce(_greater, scores, earlier))
        fading, *powers = (_exp(x - higher) for x in (earlier, *scores))
        return [x.value for x in (higher, sum(powers, fading * total), fading, *powers)]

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

        merged, together = read(code.number(0)), min(tiling.blocks - 1, _PARTS_IN_FLIGHT)
        if together:
            with code.each(1, parts, together, merged, unroll=1) as first:
                # What lies past the last part repeats it, as a branch would keep the loads apart.
                loaded = [read((first + n).at_most(parts - 1)) for n in range(together)]
                rows = [list(map(code.number, each)) for each in (merged, *loaded)]
                higher = functools.reduce(_greater, (row[0] for row in rows))
                weights = [_exp(row[0] - higher) for row in rows]
                sums = [weights[0] * x for x in rows[0][1:]]
                for n, (weight, (_, *theirs)) in enumerate(zip(weights[1:], rows[1:], strict=True)):
                    is_part, pairs = (first + n).below(parts), zip(sums, theirs, strict=True)
                    sums = [is_part.choose(x + weight * y, x) for x, y in pairs]
                merged[:] = (x.value for x in (higher, *sums))
        return merged[1:]

    def _row(self, line: Number) -> _Known:
        """Lines past the last query repeat it, and are never stored."""
        return self._place(self.softmax.rows, (self.first_row + line).at_most(self.rows - 1))

    def _key_at(self, key: Number, may_be_past: bool = False) -> _Known:
        number = key if may_be_past else key.at_most(self.length - 1)
        return {self.softmax.keys.body.arguments[0]: number.value}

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

    def _across_lanes(
        self, cores: Cores, combine: Callable[[Number, Number], Number], own: Number
    ) -> Number:
        for bit in range(cores.lanes.bit_length() - 1):
            own = combine(own, own.like(exchange(self.code, own.value, 1 << bit)))
        return own


def _greater(x: Number, y: Number) -> Number:
    """It ignores a NaN. arith.maxnumf would be four instructions."""
    return _instruction("max.f32", x, y)


def _exp(x: Number) -> Number:
    """Of a number up to 0. Its error grows only where the power is too small to matter."""
    return _instruction("ex2.approx.ftz.f32", x * math.log2(math.e))


def _instruction(name: str, x: Number, *others: Number) -> Number:
    places = [f"${n}" for n in range(2 + len(others))]
    text, kinds = f"{name} {', '.join(places)};", "=" + ",".join("f" * len(places))
    given = {"asm_string": quote(text), "constraints": quote(kinds)}
    return x.like(x.build.make("llvm.inline_asm", "f32", x, *others, **given))
