"""What one block does for some queries of an attention: an online softmax along its keys.

Scores stay in registers. If several blocks share the queries, each leaves its rows of results in
global memory, and the one that comes last merges them.
"""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterator

from scons_mlir.analysis.kernel import Attention
from scons_mlir.backends.cuda.attention.cores import Cores, Memories, PlainCores
from scons_mlir.backends.cuda.attention.points import Points
from scons_mlir.backends.cuda.attention.staging import Staging
from scons_mlir.backends.cuda.attention.tensor_cores import HalfCores, WideCores
from scons_mlir.backends.cuda.attention.tiling import RUN, THREADS, Tiling, stored_elements
from scons_mlir.backends.cuda.chip import Chip
from scons_mlir.backends.cuda.code import Code, float_instruction, vector
from scons_mlir.backends.cuda.handover import comes_last
from scons_mlir.backends.cuda.lanes import exchange
from scons_mlir.backends.gpu.marks import BF16, TF32
from scons_mlir.ir import Number, Value

#: Of the rows that blocks have handed over.
_PARTS_IN_FLIGHT = 8


class AttentionBlock:
    def __init__(self, code: Code, kernel: Attention, tiling: Tiling, chip: Chip) -> None:
        self.code, self.softmax, self.tiling, self.chip = code, kernel.softmax, tiling, chip
        marks = (BF16, TF32) if tiling.element == "f32" else (BF16,)
        self.rounds = not kernel.function.attributes.keys().isdisjoint(marks)
        self.elements = stored_elements(kernel)
        self.points, self.width = Points(code, kernel, tiling), kernel.count(self.softmax.columns)

    def write(self) -> None:
        code, tiling = self.code, self.tiling
        counts = [self.points.extents[n] for n in self.softmax.batch]
        tiles = code.total([*counts, self.points.rows.pieces_of(tiling.queries)])
        with code.every(tiles * tiling.blocks) as (block,):
            tile, part = block // tiling.blocks, block % tiling.blocks
            *batch, rows = tile.digits([*counts, self.points.rows.pieces_of(tiling.queries)])
            self.points.point = {n: i.value for n, i in zip(self.softmax.batch, batch, strict=True)}
            self.points.first_row = rows * tiling.queries
            self.memory = code.dynamic_shared_memory(tiling.shared_bytes(self.chip))
            if tiling.blocks > 1:
                self._share(tiles.known or 0, tile, part)
                return
            self._attend(code.number(0), self.points.length, self.memory)
            code.barrier()
            self._finish(self.memory, code.number(1))

    def _share(self, tiles: int, tile: Number, part: Number) -> None:
        """Each block takes whole steps, and those that get none leave at once."""
        code, tiling = self.code, self.tiling
        floats = tiling.queries * tiling.result_stride
        results = code.global_memory(4 * tiles * tiling.blocks * floats)
        results = code.at(results, tile * (tiling.blocks * floats), "f32")
        each = self.points.length.pieces_of(tiling.keys * tiling.blocks).at_least(1) * tiling.keys
        parts = self.points.length.pieces_of(each).at_least(1)
        with code.only_if(part.below(parts)):
            end = (part * each + each).at_most(self.points.length)
            self._attend(part * each, end, code.at(results, part * floats, "f32"))
            counter = code.at(code.counters(tiles), tile, "i32")
            with code.only_if(comes_last(code, counter, parts, self.memory)):
                self._finish(results, parts)

    def _cores(self) -> Cores:
        code, tiling = self.code, self.tiling
        starts = itertools.accumulate(tiling.parts(self.chip)[:-1], initial=0)
        memories = Memories(*(code.at(self.memory, start, tiling.element) for start in starts))
        if not tiling.has_tensor_cores(self.chip):
            return PlainCores(code, tiling, memories, self.points.rows - self.points.first_row)
        kind = WideCores if tiling.element == "f32" else HalfCores
        return kind(code, tiling, memories, self.elements, self.rounds)

    def _attend(self, first: Number, end: Number, results: Value) -> None:
        """A step's keys and values are loaded into registers during the step before."""
        code, tiling, cores = self.code, self.tiling, self._cores()
        count, runs = len(cores.rows), len(cores.columns)
        staging = Staging(self.points, cores.memories, self.width)
        staging.fetch(first, end)
        staging.copy_queries()
        # Each row's greatest score and this lane's part of its total, and then the runs of results.
        state = [self.softmax.keys.operands[3]] * count + [code.constant(0.0, "f32")] * count
        state += [code.zero(vector(cores.run, "f32"))] * (count * runs)

        def mixed() -> list[list[Value]]:
            return [state[n : n + runs] for n in range(2 * count, len(state), runs)]

        with code.each(first, end, tiling.keys, state, unroll=1) as first_key:
            code.barrier()
            staging.put(first_key)
            code.barrier()
            staging.fetch(first_key + tiling.keys, end)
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
            with code.only_if((self.points.first_row + row).below(self.points.rows)):
                for column, sums in zip(cores.columns, own, strict=True):
                    code.store_to(code.at(start, column, "f32"), sums)
                with code.only_if(cores.lane.equals(0)):
                    code.store_to(code.at(start, tiling.width, "f32"), code.pack([state[n], total]))

    def _scores(self, row: Number, keys: list[Number], dots: list[Value]) -> Iterator[Number]:
        place, softmax = self.points.row(row), self.softmax
        is_computed = not any(
            value.made_by("memref.load") or value.made_by("tensor.extract")
            for value in softmax.sources(softmax.score)
        )
        for key, dot in zip(keys, dots, strict=True):
            known = place | self.points.key_at(key, is_computed) | {softmax.dots[0].result: dot}
            score = self.points.evaluate(softmax.score, known)
            yield score.like(self.points.unless_past(key, score.value, score.like(-math.inf).value))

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
        lines = (self.points.rows - self.points.first_row).at_most(self.tiling.queries)
        with code.each(code.thread(), lines * runs, THREADS, unroll=1) as number:
            line, run = number.digits([lines, runs])
            start = code.at(results, line * self.tiling.result_stride, "f32")
            total, *sums = self._merged(start, run * RUN, parts)
            row = self.points.point | self.points.row(line)
            for n, own in enumerate(sums):
                column = run * RUN + n
                with code.only_if(column.below(self.width) if self.width % 32 else None):
                    place = row | self.points.place(softmax.columns, column)
                    value = self.points.evaluate(result, place | {summed: total, mixed: own})
                    indices = (place[n] for n in softmax.generic.parallel)
                    code.store(value, self.points.result, *indices)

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

    def _across_lanes(
        self, cores: Cores, combine: Callable[[Number, Number], Number], own: Number
    ) -> Number:
        for bit in range(cores.lanes.bit_length() - 1):
            own = combine(own, own.like(exchange(self.code, own.value, 1 << bit)))
        return own


def _greater(x: Number, y: Number) -> Number:
    """It ignores a NaN. arith.maxnumf would be four instructions."""
    return float_instruction("max.f32", x, y)


def _exp(x: Number) -> Number:
    """Of a number up to 0. Its error grows only where the power is too small to matter."""
    return float_instruction("ex2.approx.ftz.f32", x * math.log2(math.e))
