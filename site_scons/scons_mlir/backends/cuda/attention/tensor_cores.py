"""An attention's two products on tensor cores.

A factor may be split into a high and a low part. The terms with a low part are summed apart, and
dropped unless that sum is finite: there, an infinity would have become NaN.
"""

from abc import abstractmethod
from collections.abc import Iterator, Sequence

from scons_mlir.backends.cuda.attention.cores import Cores, Memories, Table
from scons_mlir.backends.cuda.attention.tiling import THREADS, Tiling
from scons_mlir.backends.cuda.code import WARP, Code, vector
from scons_mlir.backends.cuda.tensor_cores import load_matrices, mma, round_to_tf32, split
from scons_mlir.ir import Number, Value

#: The registers of an operand's high part, and perhaps of its low part.
_Parts = Sequence[Sequence[Value]]


class TensorCores(Cores):
    """The first product leaves its scores in the registers from which the second takes them."""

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
        queries = (self.warp * 16 + low * 8 + line) * stride + high * tiling.run
        count, has_lows = tiling.keys // 8, any(map(self._is_split, self.elements[:2]))
        sums = [code.zero(vector(4, "f32"))] * (count * (1 + has_lows))
        with code.each(0, tiling.depth, 2 * tiling.run, sums, unroll=4) as term:
            query = self._parts(self._load(self.memories.queries, queries + term), 0)
            for n in range(count):
                if n % 2 == 0:
                    key = (high * 8 + line + 8 * n) % tiling.keys
                    read = self._load(self.memories.keys, key * stride + low * tiling.run + term)
                keys = self._parts(read[n % 2 * 2 :][:2], 1)
                sums[n] = code.pack(self._mma(query[0], keys[0], code.unpack(sums[n])))
                if has_lows:
                    lows = self._add_lows(query, keys, code.unpack(sums[count + n]))
                    sums[count + n] = code.pack(lows)
        tiles = list(map(code.unpack, sums[:count]))
        for tile, rest in zip(tiles, map(code.unpack, sums[count:]), strict=False):
            tile[:] = ((self._finite(y) + x).value for x, y in zip(tile, rest, strict=True))
        return [[dot for tile in tiles for dot in tile[first : first + 2]] for first in (0, 2)]

    def mix(self, mixed: Table, fadings: Sequence[Value], powers: Table) -> Table:
        code, shares = self.code, self._shares(powers)
        fades = [self._spread(fading, 2) for fading in fadings]
        for n, values in enumerate(self._values()):
            # From zero, as tensor cores round towards it, which would add up along the keys.
            sums = zeros = [code.constant(0.0, "f32")] * 4
            for pair in zip(shares, values, strict=True):
                sums = self._add_lows(*pair, sums)
            if sums is not zeros:
                sums = [self._finite(each).value for each in sums]
            for share, value in zip(shares, values, strict=True):
                sums = self._mma(share[0], value[0], sums)
            for row, fade in enumerate(fades):
                more = code.pack(sums[2 * row :][:2])
                mixed[row][n] = self._multiply_add(mixed[row][n], fade, more)
        return mixed

    def _load(self, memory: Value, first: Number, along_k: bool = True) -> list[Value]:
        return load_matrices(self.code, self.code.at(memory, first, self.tiling.element), along_k)

    def _mma(self, left: Sequence[Value], right: Sequence[Value], sums: list[Value]) -> list[Value]:
        return mma(self.code, self.tiling.element.replace("f32", "tf32"), left, right, sums)

    def _add_lows(self, left: _Parts, right: _Parts, sums: list[Value]) -> list[Value]:
        for pair in [(x, right[0]) for x in left[1:]] + [(left[0], y) for y in right[1:]]:
            sums = self._mma(*pair, sums)
        return sums

    def _finite(self, value: Value) -> Number:
        number = self.code.number(value)
        return (abs(number) < float("inf")).choose(number, 0.0)

    def _is_split(self, stored: str) -> bool:
        return stored == self.tiling.element == "f32" and not self.rounds

    @abstractmethod
    def _parts(self, registers: Sequence[Value], factor: int) -> _Parts:
        """`factor` is its place in `elements`."""

    @abstractmethod
    def _shares(self, powers: Table) -> list[_Parts]:
        """For the keys of each instruction."""

    @abstractmethod
    def _values(self) -> Iterator[list[_Parts]]:
        """For every eight columns, and then for the keys of each instruction."""


class HalfCores(TensorCores):
    """In bf16. Only the powers are split."""

    def _parts(self, registers: Sequence[Value], factor: int = 0) -> _Parts:
        return [[self.code.cast("llvm.bitcast", each, "i32") for each in registers]]

    def _shares(self, powers: Table) -> list[_Parts]:
        code, narrow, shares = self.code, vector(2, "bf16"), list[_Parts]()
        for first in range(0, len(self.keys), 4):
            pairs = (code.pack(row[n : n + 2]) for n in (first, first + 2) for row in powers)
            parts = (split(code, pair, narrow, 1 if self.rounds else 2) for pair in pairs)
            shares.append([self._parts(part)[0] for part in zip(*parts, strict=True)])
        return shares

    def _values(self) -> Iterator[list[_Parts]]:
        tiling, (eights, line) = self.tiling, (self.code.thread() % WARP).digits([2, 16])
        starts = [(line + key) * tiling.value_stride for key in range(0, tiling.keys, 16)]
        for column in range(0, tiling.width, 16):
            read = [
                self._load(self.memories.values, x + eights * 8 + column, False) for x in starts
            ]
            for half in (0, 2):
                yield [self._parts(four[half : half + 2]) for four in read]


class WideCores(TensorCores):
    """In tf32. The two parts of an f32 keep 21 of its 24 bits."""

    def _parts(self, registers: Sequence[Value], factor: int) -> _Parts:
        floats = [self.code.cast("arith.bitcast", each, "f32") for each in registers]
        return self._of_floats(floats, self.elements[factor])

    def _shares(self, powers: Table) -> list[_Parts]:
        """The keys are in the order in which their scores lie."""
        steps = range(0, len(self.keys), 2)
        return [self._of_floats([x[n + m] for m in (0, 1) for x in powers], "f32") for n in steps]

    def _values(self) -> Iterator[list[_Parts]]:
        code, stride = self.code, self.tiling.value_stride
        own = code.at(self.memories.values, self.lane * (2 * stride) + self.line, "f32")

        def read(key: int, column: int) -> _Parts:
            places = (code.at(own, (key + m) * stride + column, "f32") for m in (0, 1))
            return self._parts([code.load_from(place, "f32") for place in places], 2)

        for column in range(0, self.tiling.width, 8):
            yield [read(key, column) for key in range(0, self.tiling.keys, 8)]

    def _of_floats(self, values: Sequence[Value], stored: str) -> _Parts:
        """mma.sync cuts off the bits that tf32 lacks, and a 16-bit float has none of them."""
        if self.rounds and stored == "f32":
            return [[round_to_tf32(self.code, value) for value in values]]
        parts = [list(map(self.code.number, values))]
        if self._is_split(stored):
            parts.append([x - (x.bits() & -(1 << 13)).as_float() for x in parts[0]])
        return [[x.bits().value for x in part] for part in parts]
