"""An attention's two products for one step along the keys, and their form without tensor cores."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from scons_mlir.backends.cuda.attention.tiling import RUN, THREADS, Tiling
from scons_mlir.backends.cuda.code import Code, vector
from scons_mlir.ir import Number, Value

#: A thread's numbers, by its rows and then by its keys or its columns.
Table = list[list[Value]]
_CONTRACT = "#arith.fastmath<contract>"


class Memories(NamedTuple):
    queries: Value
    keys: Value
    values: Value
    powers: Value


class Cores(ABC):
    #: The neighbouring threads that share a row, and this one's number among them.
    lanes: int
    lane: Number
    #: This thread's, within the block and the step.
    rows: list[Number]
    keys: list[Number]
    #: The first of each `run` of its columns.
    columns: list[Number]
    run: int

    def __init__(self, code: Code, tiling: Tiling, memories: Memories) -> None:
        self.code, self.tiling, self.memories = code, tiling, memories

    @abstractmethod
    def dots(self) -> Table: ...

    @abstractmethod
    def mix(self, mixed: Table, fadings: Sequence[Value], powers: Table) -> Table:
        """`mixed` has a vector for each run of columns. It fades, and gains the powers' values."""

    def _spread(self, scalar: Value, count: int) -> Value:
        return self.code.pack([scalar] * count)

    def _multiply_add(self, a: Value, b: Value, total: Value) -> Value:
        product = self.code.make("arith.mulf", a.type, a, b, fastmath=_CONTRACT)
        return self.code.make("arith.addf", a.type, product, total, fastmath=_CONTRACT)


class PlainCores(Cores):
    """The powers pass through shared memory."""

    lanes, run = 8, RUN

    def __init__(self, code: Code, tiling: Tiling, memories: Memories, queries: Number) -> None:
        super().__init__(code, tiling, memories)
        groups = THREADS // self.lanes
        group, self.lane = code.thread().digits([groups, self.lanes])
        #: Threads past the last of the queries leave shared memory's bandwidth to the others.
        self.is_needed = group.below(queries)
        self.rows = [group + row for row in range(0, tiling.queries, groups)]
        self.keys = [self.lane + key for key in range(0, tiling.keys, self.lanes)]
        self.columns = [self.lane * RUN + n for n in range(0, tiling.width, RUN * self.lanes)]

    def dots(self) -> Table:
        code, stride, count = self.code, self.tiling.depth_stride, len(self.keys)
        sums = [code.zero(vector(count, "f32"))] * len(self.rows)
        with code.each(0, self._if_needed(self.tiling.depth), RUN, sums, unroll=4) as term:
            read = (self._read(self.memories.keys, key * stride + term) for key in self.keys)
            keys = [code.pack(each) for each in zip(*map(code.unpack, read), strict=True)]
            for n, row in enumerate(self.rows):
                query = self._read(self.memories.queries, row * stride + term)
                for factor, key in zip(code.unpack(query), keys, strict=True):
                    sums[n] = self._multiply_add(self._spread(factor, count), key, sums[n])
        return list(map(code.unpack, sums))

    def mix(self, mixed: Table, fadings: Sequence[Value], powers: Table) -> Table:
        code, tiling, memories = self.code, self.tiling, self.memories
        starts = [row * tiling.power_stride for row in self.rows]
        for start, own in zip(starts, powers, strict=True):
            for key, power in zip(self.keys, own, strict=True):
                code.store_to(code.at(memories.powers, start + key, "f32"), power)
        code.barrier()
        sums = [
            code.binary("mulf", run, self._spread(fading, RUN))
            for runs, fading in zip(mixed, fadings, strict=True)
            for run in runs
        ]
        with code.each(0, self._if_needed(tiling.keys), RUN, sums, unroll=2) as first:
            shares = [code.unpack(self._read(memories.powers, start + first)) for start in starts]
            for step in range(RUN):
                line = (first + step) * tiling.value_stride
                values = [self._read(memories.values, line + column) for column in self.columns]
                factors = [self._spread(row[step], RUN) for row in shares]
                for n, pair in enumerate(itertools.product(factors, values)):
                    sums[n] = self._multiply_add(*pair, sums[n])
        return [sums[n : n + len(self.columns)] for n in range(0, len(sums), len(self.columns))]

    def _if_needed(self, count: int) -> Number:
        return self.is_needed.choose(self.code.number(count), 0)

    def _read(self, memory: Value, first: Number) -> Value:
        return self.code.load_from(self.code.at(memory, first, "f32"), vector(RUN, "f32"))
