"""What one block does for some queries of an attention: an online softmax along the keys.

A thread has the rows `group + GROUPS * i`, the keys `lane + LANES * j`, and every LANES-th run of
a result's row. Scores stay in registers, and only their powers pass through shared memory.
"""

import itertools
import math
from collections.abc import Callable, Sequence

from scons_mlir.analysis.kernel import Attention
from scons_mlir.backends.cuda.attention.tiling import GROUPS, LANES, RUN, Tiling
from scons_mlir.backends.cuda.code import Code, vector
from scons_mlir.backends.cuda.lanes import exchange
from scons_mlir.ir import Number, Value, linalg

#: What stands for values of the op's body, and for its loops by their numbers.
_Known = dict[Value | int, Value]


class AttentionBlock:
    def __init__(self, code: Code, kernel: Attention, tiling: Tiling) -> None:
        self.code, self.softmax, self.tiling = code, kernel.softmax, tiling
        self.inside = set(self.softmax.generic.op.flattened())
        self.result = kernel.buffers[self.softmax.generic.outputs[0]].memref
        self.extents = code.sizes(self.result)
        self.rows = code.total([self.extents[loop] for loop in self.softmax.rows])
        self.length = code.number(self.softmax.keys.operands[1])
        self.depth, self.width = math.prod(self.softmax.depths), kernel.count(self.softmax.columns)
        self.own_rows = range(0, tiling.queries, GROUPS)
        self.own_keys = range(0, tiling.keys, LANES)
        self.own_runs = range(0, tiling.width, RUN * LANES)

    def write(self) -> None:
        code, tiling = self.code, self.tiling
        counts = [
            *(self.extents[n] for n in self.softmax.batch),
            self.rows.pieces_of(tiling.queries),
        ]
        with code.every(code.total(counts)) as (block,):
            *batch, tile = block.digits(counts)
            self.point: _Known = {
                n: i.value for n, i in zip(self.softmax.batch, batch, strict=True)
            }
            self.first_row = tile * tiling.queries
            self.group, self.lane = code.thread().digits([GROUPS, LANES])
            self.queries, self.keys, self.values, self.powers = (
                code.shared_memory(4 * floats) for floats in tiling.parts
            )
            self._attend()

    def _attend(self) -> None:
        code, tiling, count = self.code, self.tiling, len(self.own_rows)
        self._stage(self.queries, tiling.queries, tiling.depth_stride, self._query)
        # Each row's greatest score and this lane's part of its total, and then the runs of results.
        state = [self.softmax.keys.operands[3]] * count + [code.constant(0.0, "f32")] * count
        state += [code.zero(vector(RUN, "f32"))] * (count * len(self.own_runs))
        with code.each(0, self.length, tiling.keys, state, unroll=1) as first:
            self.first_key = first
            code.barrier()
            self._stage(self.keys, tiling.keys, tiling.depth_stride, self._key)
            self._stage(self.values, tiling.keys, tiling.width, self._value)
            code.barrier()
            mixed = []
            for n, dots in enumerate(self._dots()):
                state[n], state[count + n], fading = self._soften(n, dots, *state[n::count][:2])
                mixed += [
                    code.binary("mulf", run, self._spread(fading, RUN))
                    for run in self._runs_of(state[2 * count :], n)
                ]
            code.barrier()
            state[2 * count :] = self._mix(mixed)
        for n, row in enumerate(self.own_rows):
            total = self._across_lanes("addf", state[count + n])
            self._finish(self.group + row, total, self._runs_of(state[2 * count :], n))

    def _runs_of(self, mixed: list[Value], row: int) -> list[Value]:
        return mixed[row * len(self.own_runs) :][: len(self.own_runs)]

    def _stage(
        self, memory: Value, lines: int, stride: int, element: Callable[[Number, Number], Number]
    ) -> None:
        """With the lines' padding, so that a warp's stores meet no bank twice."""
        code = self.code
        with code.each(code.thread(), lines * stride, code.threads, unroll=4) as number:
            value = element(*number.digits([lines, stride])).value
            code.store_to(code.at(memory, number, "f32"), value)

    def _query(self, line: Number, term: Number) -> Number:
        return self._term(self.softmax.query, self._row(line), term)

    def _key(self, line: Number, term: Number) -> Number:
        return self._term(self.softmax.key, self._key_at(line), term)

    def _term(self, factor: Value, known: _Known, term: Number) -> Number:
        """Zero in the padding."""
        digits = term.at_most(self.depth - 1).digits(self.softmax.depths)
        for loop, digit in zip(self.softmax.dots, digits, strict=True):
            known[loop.body.arguments[0]] = digit.value
        return term.below(self.depth).choose(self._evaluate(factor, known), 0.0)

    def _value(self, line: Number, column: Number) -> Number:
        """Zero past the last key, whose power of zero must not meet an infinity."""
        known = self._key_at(line) | self._place(
            self.softmax.columns, column.at_most(self.width - 1)
        )
        return self._is_key(line).choose(self._evaluate(self.softmax.value, known), 0.0)

    def _dots(self) -> list[list[Value]]:
        """By row and key."""
        code, stride, count = self.code, self.tiling.depth_stride, len(self.own_keys)
        sums = [code.zero(vector(count, "f32"))] * len(self.own_rows)
        with code.each(0, self.tiling.depth, RUN, sums, unroll=2) as term:
            read = (self._read(self.keys, (self.lane + n) * stride + term) for n in self.own_keys)
            keys = [code.pack(each) for each in zip(*map(code.unpack, read), strict=True)]
            for n, row in enumerate(self.own_rows):
                query = self._read(self.queries, (self.group + row) * stride + term)
                for factor, key in zip(code.unpack(query), keys, strict=True):
                    sums[n] = self._multiply_add(self._spread(factor, count), key, sums[n])
        return list(map(code.unpack, sums))

    def _soften(self, n: int, dots: list[Value], peak: Value, total: Value) -> list[Value]:
        """Stores a row's powers. Gives its new peak and total, and what earlier powers fade by.

        The peak ignores a NaN, whose power spoils the total.
        """
        code, row = self.code, self.group + self.own_rows[n]
        place, lines, scores = self._row(row), [self.lane + key for key in self.own_keys], []
        higher = peak
        for line, dot in zip(lines, dots, strict=True):
            known = place | self._key_at(line) | {self.softmax.dots[0].result: dot}
            score = self._evaluate(self.softmax.score, known)
            scores.append(self._is_key(line).choose(score, -math.inf))
            higher = code.binary("maxnumf", higher, scores[-1].value)
        higher = self._across_lanes("maxnumf", higher)
        fading, *powers = ((x - higher).apply("math.exp") for x in (code.number(peak), *scores))
        for line, power in zip(lines, powers, strict=True):
            at = code.at(self.powers, row * self.tiling.power_stride + line, "f32")
            code.store_to(at, power.value)
        return [higher, sum(powers, fading * total).value, fading.value]

    def _mix(self, mixed: list[Value]) -> list[Value]:
        code, tiling = self.code, self.tiling
        with code.each(0, tiling.keys, RUN, mixed, unroll=1) as first:
            rows = ((self.group + row) * tiling.power_stride + first for row in self.own_rows)
            powers = [code.unpack(self._read(self.powers, row)) for row in rows]
            for key in range(RUN):
                line = (first + key) * tiling.width + self.lane * RUN
                values = [self._read(self.values, line + run) for run in self.own_runs]
                factors = [self._spread(row[key], RUN) for row in powers]
                for n, pair in enumerate(itertools.product(factors, values)):
                    mixed[n] = self._multiply_add(*pair, mixed[n])
        return mixed

    def _finish(self, line: Number, total: Value, runs: list[Value]) -> None:
        code, softmax = self.code, self.softmax
        (result,), (_, summed, mixed) = (
            softmax.generic.op.body.ops[-1].operands,
            softmax.keys.results,
        )
        with code.only_if((self.first_row + line).below(self.rows)):
            row = self.point | self._row(line)
            for first, run in zip(self.own_runs, runs, strict=True):
                for n, own in enumerate(code.unpack(run), first):
                    column = self.lane * RUN + n
                    with code.only_if(column.below(self.width)):
                        place = row | self._place(softmax.columns, column)
                        value = self._evaluate(result, place | {summed: total, mixed: own})
                        code.store(
                            value, self.result, *(place[n] for n in softmax.generic.parallel)
                        )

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

    def _across_lanes(self, combiner: str, value: Value) -> Value:
        for bit in range(LANES.bit_length() - 1):
            value = self.code.binary(combiner, value, exchange(self.code, value, 1 << bit))
        return value

    def _read(self, memory: Value, first: Number) -> Value:
        return self.code.load_from(self.code.at(memory, first, "f32"), vector(RUN, "f32"))

    def _spread(self, scalar: Value, count: int) -> Value:
        return self.code.pack([scalar] * count)

    def _multiply_add(self, a: Value, b: Value, total: Value) -> Value:
        """The compiler fuses them."""
        return self.code.binary("addf", self.code.binary("mulf", a, b), total)
