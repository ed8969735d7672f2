"""How a warp multiplies two panels: on tensor cores, or with plain multiply-adds."""

import functools
import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

from scons_mlir.backends.cuda.byte_dots import dp4a
from scons_mlir.backends.cuda.code import WARP, Cell, Code, vector
from scons_mlir.backends.cuda.products.operands import pairs_of
from scons_mlir.backends.cuda.products.panel import CHUNK, Panel
from scons_mlir.backends.cuda.products.tiling import Tiling
from scons_mlir.backends.cuda.tensor_cores import load_matrices, mma, round_to_tf32, split
from scons_mlir.backends.gpu.product import Product
from scons_mlir.ir import Number, Value
from scons_mlir.ir.types import byte_width

#: For two chunks along K, by their matrix's first line and its chunk.
Registers = dict[tuple[int, int], Value]


class Cores(ABC):
    """A thread's sums are those of `rows` by `columns`, counted from `own`."""

    own: tuple[Number, Number]
    rows: list[int]
    columns: list[int]
    #: This many of the columns are neighbours each time.
    neighbours: int

    def __init__(self, code: Code, product: Product, tiling: Tiling, panels: list[Panel]) -> None:
        self.code, self.product, self.panels = code, product, panels
        self.type, self.tiling = panels[0].cores or "", tiling
        self.shape = tiling.warp_tile
        self.lane = code.thread() % WARP
        warp = (code.thread() // WARP).digits(tiling.warps)
        #: The first row and column of this thread's warp.
        self.corner = warp[0] * self.shape[0], warp[1] * self.shape[1]
        self._lay_out()
        places = list(itertools.product(self.rows, self.columns))
        run = CHUNK // byte_width(product.summed)
        #: In vectors, which LLVM takes apart only at the end: each stage before has fewer ops.
        self.sums = {
            tuple(places[first : first + run]): Cell(code, vector(run, product.summed))
            for first in range(0, len(places), run)
        }
        self.clear()

    def clear(self) -> None:
        for cell in self.sums.values():
            cell.set(self.code.zero(cell.buffer.element))

    def runs(self) -> Iterator[tuple[int, int, list[Value]]]:
        """A row, a column, and the sums from there on that are neighbours."""
        sums = self._each_sum()
        for row, column in itertools.product(self.rows, self.columns[:: self.neighbours]):
            yield row, column, [sums[row, column + n] for n in range(self.neighbours)]

    def _each_sum(self) -> dict[tuple[int, int], Value]:
        unpacked = ((places, self.code.unpack(cell.get())) for places, cell in self.sums.items())
        return {place: one for pair in unpacked for place, one in zip(*pair, strict=True)}

    @abstractmethod
    def _lay_out(self) -> None: ...

    @abstractmethod
    def multiply(self, memories: Sequence[Value]) -> None:
        """Adds the product of the panels that lie there."""


class PlainCores(Cores):
    """The lanes are 4 by 8. Each reads 16 bytes at a time, along K or across the lines."""

    _LANES = (4, 8)

    def _lay_out(self) -> None:
        run = CHUNK // self.panels[0].width
        own, lines, lanes = [], [], self.lane.digits(self._LANES)
        for side, (lane, panel) in enumerate(zip(lanes, self.panels, strict=True)):
            self.neighbours = 1 if panel.along_k else run
            own.append(self.corner[side] + lane * self.neighbours)
            starts = range(0, self.shape[side], self._LANES[side] * self.neighbours)
            lines.append([start + n for start in starts for n in range(self.neighbours)])
        self.own, (self.rows, self.columns) = (own[0], own[1]), lines

    def multiply(self, memories: Sequence[Value]) -> None:
        code, run = self.code, CHUNK // self.panels[0].width
        with code.each(0, self.panels[0].depth, run, unroll=2) as first_k:
            left, right = (self._read(side, memories[side], first_k, run) for side in (0, 1))
            sums = {places: cell.get() for places, cell in self.sums.items()}
            pack = functools.cache(lambda *lanes: code.pack(lanes))
            for k, places in itertools.product(range(run), self.sums):
                if signs := self.product.byte_signs:
                    each = zip(places, code.unpack(sums[places]), strict=True)
                    dots = (dp4a(code, [left[m, k], right[n, k]], signs, s) for (m, n), s in each)
                    sums[places] = code.pack(list(dots))
                    continue
                lefts = pack(*(left[row, k] for row, _ in places))
                rights = pack(*(right[column, k] for _, column in places))
                terms = code.repeat(self.product.multiply, lefts, rights)
                sums[places] = code.repeat(self.product.add, sums[places], terms)
            for places, cell in self.sums.items():
                cell.set(sums[places])

    def _read(
        self, side: int, memory: Value, first_k: Number, run: int
    ) -> dict[tuple[int, int], Value]:
        """By line, and by place along K."""
        panel, lines = self.panels[side], (self.rows, self.columns)[side]
        starts = (lines, [0]) if panel.along_k else (lines[::run], range(run))
        read = {}
        for line, k in itertools.product(*starts):
            place = panel.place(memory, self.own[side], first_k, line, k)
            loaded = self.code.load_from(place, vector(run, panel.element))
            for n, value in enumerate(self.code.unpack(loaded)):
                read[(line, n) if panel.along_k else (line + n, k)] = value
        return read


class TensorCores(Cores):
    def _lay_out(self) -> None:
        self.own = self.corner[0] + self.lane // 4, self.corner[1] + self.lane % 4 * 2
        #: The matrices along K that one instruction takes.
        self.deep = 1 if self.panels[0].chip.is_turing else 2
        self.rows = list(range(0, self.shape[0], 8))
        self.columns = [start + n for start in range(0, self.shape[1], 8) for n in (0, 1)]
        self.neighbours = 2

    def multiply(self, memories: Sequence[Value]) -> None:
        sums = self._each_sum()
        rows, columns = range(0, self.shape[0], 16), range(0, self.shape[1], 8)
        for k in range(0, self.panels[1].depth, 2 * CHUNK // self.panels[1].width):
            pairs = pairs_of(*(self._read_parts(side, memories[side], k) for side in (0, 1)))
            tiles = itertools.product(pairs, range(0, 2, self.deep), rows, columns)
            for (left, right), first, row, column in tiles:
                halves = range(first, first + self.deep)
                places = list(itertools.product((row, row + 8), (column, column + 1)))
                results = mma(
                    self.code,
                    self.type,
                    [left[line, half] for half in halves for line in (row, row + 8)],
                    [right[column, half] for half in halves],
                    [sums[place] for place in places],
                    self.product.byte_signs,
                )
                sums.update(zip(places, results, strict=True))
        self._set_sums(sums)

    def _set_sums(self, sums: dict[tuple[int, int], Value]) -> None:
        for group, cell in self.sums.items():
            cell.set(self.code.pack([sums[place] for place in group]))

    def _read_parts(self, side: int, memory: Value, k: int) -> list[Registers]:
        code, panel = self.code, self.panels[side]
        if not panel.is_wide:
            return [self._read(side, panel.part(memory, n), k) for n in range(panel.parts)]
        parts: list[Registers] = [{} for _ in range(panel.parts)]
        for line, half in itertools.product(self.rows, (0, 1)):
            place = panel.place(memory, self.own[0], self.lane % 4 * 2, line, k + 8 * half)
            pair = code.load_from(place, vector(2, "f32"))
            narrow = split(code, pair, vector(2, self.type), panel.parts)
            for part, register in zip(parts, narrow, strict=True):
                part[line, half] = self._as_operand(register)
        return parts

    def _read(self, side: int, memory: Value, k: int) -> Registers:
        code, panel, read = self.code, self.panels[side], {}
        chunk = CHUNK // panel.width
        # Four matrices at a time, in the order in which mma.sync wants neighbouring registers.
        order = [(n // 2, n % 2) if side else (n % 2, n // 2) for n in range(4)]
        high, low, within = self.lane.digits([2, 2, 8])
        eights, chunks = (high, low) if side else (low, high)
        for line in range(0, self.shape[side], 16):
            if panel.width == 4 and not panel.along_k:  # ldmatrix transposes only 16-bit types
                own = self.corner[side] + self.lane // 4, self.lane % 4
                places = (panel.place(memory, *own, line + 8 * a, k + chunk * b) for a, b in order)
                registers = [code.load_from(place, "i32") for place in places]
            else:
                own = self.corner[side] + eights * 8, chunks * chunk
                own = (own[0] + within, own[1]) if panel.along_k else (own[0], own[1] + within)
                registers = load_matrices(code, panel.place(memory, *own, line, k), panel.along_k)
            for (a, b), register in zip(order, registers, strict=True):
                read[line + 8 * a, b] = self._as_operand(register)
        return read

    def _as_operand(self, register: Value) -> Value:
        code = self.code
        if self.type == "tf32":
            return round_to_tf32(code, code.cast("arith.bitcast", register, "f32"))
        return code.cast("llvm.bitcast", register, "vector<2xf16>" if self.type == "f16" else "i32")
