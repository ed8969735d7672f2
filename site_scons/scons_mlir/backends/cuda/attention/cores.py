"""An attention's two products, for one step along the keys: on tensor cores, or without them."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from scons_mlir.backends.cuda.attention.tiling import RUN, THREADS, Tiling
from scons_mlir.backends.cuda.code import WARP, Code, vector
from scons_mlir.backends.cuda.tensor_cores import load_matrices, mma, round_to_tf32
from scons_mlir.ir import Number, Value

#: A thread's numbers, by its rows and then by its keys or its columns.
Table = list[list[Value]]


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
        """The compiler fuses them."""
        return self.code.binary("addf", self.code.binary("mulf", a, b), total)


class PlainCores(Cores):
    """The powers pass through shared memory."""

    lanes, run = 8, RUN

    def __init__(self, code: Code, tiling: Tiling, memories: Memories) -> None:
        super().__init__(code, tiling, memories)
        groups = THREADS // self.lanes
        group, self.lane = code.thread().digits([groups, self.lanes])
        self.rows = [group + row for row in range(0, tiling.queries, groups)]
        self.keys = [self.lane + key for key in range(0, tiling.keys, self.lanes)]
        self.columns = [self.lane * RUN + n for n in range(0, tiling.width, RUN * self.lanes)]

    def dots(self) -> Table:
        code, stride, count = self.code, self.tiling.depth_stride, len(self.keys)
        sums = [code.zero(vector(count, "f32"))] * len(self.rows)
        with code.each(0, self.tiling.depth, RUN, sums, unroll=2) as term:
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
        with code.each(0, tiling.keys, RUN, sums, unroll=1) as first:
            shares = [code.unpack(self._read(memories.powers, start + first)) for start in starts]
            for step in range(RUN):
                line = (first + step) * tiling.value_stride
                values = [self._read(memories.values, line + column) for column in self.columns]
                factors = [self._spread(row[step], RUN) for row in shares]
                for n, pair in enumerate(itertools.product(factors, values)):
                    sums[n] = self._multiply_add(*pair, sums[n])
        return [sums[n : n + len(self.columns)] for n in range(0, len(sums), len(self.columns))]

    def _read(self, memory: Value, first: Number) -> Value:
        return self.code.load_from(self.code.at(memory, first, "f32"), vector(RUN, "f32"))


class _Fragment(NamedTuple):
    """Registers of tf32. Multiplied by the other factor's low part, an infinity would give NaN."""

    high: list[Value]
    finite: list[Value]
    low: list[Value] | None


class TensorCores(Cores):
    """In tf32. An f32 is split into a high and a low part, which keep 21 of its 24 bits.

    The second product takes its keys in the order in which the first leaves their scores in the
    registers, so that the powers stay there.
    """

    lanes, run = 4, 2

    def __init__(
        self, code: Code, tiling: Tiling, memories: Memories, elements: list[str], rounds: bool
    ) -> None:
        """`elements` are the stored types of the queries, the keys and the values."""
        super().__init__(code, tiling, memories)
        self.elements, self.rounds = elements, rounds
        self.warp, self.line, self.lane = code.thread().digits([THREADS // WARP, 8, self.lanes])
        self.rows = [self.warp * 16 + self.line + n for n in (0, 8)]
        self.keys = [self.lane * 2 + (n + m) for n in range(0, tiling.keys, 8) for m in (0, 1)]
        self.columns = [self.lane * 2 + n for n in range(0, tiling.width, 8)]

    def dots(self) -> Table:
        code, tiling, stride = self.code, self.tiling, self.tiling.depth_stride
        high, low, line = (code.thread() % WARP).digits([2, 2, 8])
        queries = (self.warp * 16 + low * 8 + line) * stride + high * RUN
        sums = [code.zero(vector(4, "f32"))] * (tiling.keys // 8)
        with code.each(0, tiling.depth, 8, sums, unroll=2) as term:
            read = self._load(self.memories.queries, queries + term)
            query = self._fragment(read, self.elements[0])
            for n in range(len(sums)):
                if n % 2 == 0:
                    key = (high * 8 + line + 8 * n) % tiling.keys
                    read = self._load(self.memories.keys, key * stride + low * RUN + term)
                keys = self._fragment(read[n % 2 * 2 :][:2], self.elements[1])
                sums[n] = code.pack(self._multiply(query, keys, code.unpack(sums[n])))
        tiles = list(map(code.unpack, sums))
        return [[dot for tile in tiles for dot in tile[first : first + 2]] for first in (0, 2)]

    def mix(self, mixed: Table, fadings: Sequence[Value], powers: Table) -> Table:
        code, stride = self.code, self.tiling.value_stride
        shares = [
            self._fragment([row[n + m] for m in (0, 1) for row in powers], "f32")
            for n in range(0, len(self.keys), 2)
        ]
        own = code.at(self.memories.values, self.lane * (2 * stride) + self.line, "f32")
        fades = [self._spread(fading, 2) for fading in fadings]
        for n in range(len(self.columns)):
            # From zero, as tensor cores round towards it, which would add up along the keys.
            sums = [code.constant(0.0, "f32")] * 4
            for step, share in enumerate(shares):
                places = (code.at(own, (8 * step + m) * stride + 8 * n, "f32") for m in (0, 1))
                values = [code.load_from(place, "f32") for place in places]
                sums = self._multiply(share, self._fragment(values, self.elements[2]), sums)
            for row, fade in enumerate(fades):
                more = code.pack(sums[2 * row :][:2])
                mixed[row][n] = self._multiply_add(mixed[row][n], fade, more)
        return mixed

    def _load(self, memory: Value, first: Number) -> list[Value]:
        registers = load_matrices(self.code, self.code.at(memory, first, "f32"))
        return [self.code.cast("arith.bitcast", each, "f32") for each in registers]

    def _fragment(self, values: Sequence[Value], element: str) -> _Fragment:
        code, numbers = self.code, list(map(self.code.number, values))
        if self.rounds and element == "f32":
            return _Fragment([round_to_tf32(code, value) for value in values], [], None)
        finite = [(abs(x) < float("inf")).choose(x, 0.0) for x in numbers]
        high, bits = ([x.bits().value for x in each] for each in (numbers, finite))
        if element != "f32":  # tf32 holds it exactly
            return _Fragment(high, bits, None)
        low = (x - (x.bits() & -(1 << 13)).as_float() for x in finite)
        return _Fragment(high, bits, [x.bits().value for x in low])

    def _multiply(self, left: _Fragment, right: _Fragment, sums: list[Value]) -> list[Value]:
        for a, b in ((left.low, right.finite), (left.finite, right.low), (left.high, right.high)):
            if a and b:
                sums = mma(self.code, "tf32", a, b, sums)
        return sums
