"""One factor's way from global to shared memory.

A panel is a tile's rows of the left factor, or its columns of the right, for one step along K.
Both are called lines here. It lies in shared memory in the direction that is contiguous in global
memory, so a copy never transposes. A factor that is split has its low parts after its high ones.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from scons_mlir.backends.cuda.chip import Chip
from scons_mlir.backends.cuda.code import GLOBAL, Cell, Code, vector
from scons_mlir.backends.cuda.products.operands import Operands
from scons_mlir.backends.cuda.products.tiling import DEPTH_BYTES
from scons_mlir.backends.gpu.product import Factor, Product
from scons_mlir.ir import Number, Value
from scons_mlir.ir.builder import Index
from scons_mlir.ir.types import byte_width
from scons_mlir.passes.pointers import first_pointer

CHUNK = 16  # bytes
_CHUNKS_IN_ALL_BANKS = 8


@dataclass(frozen=True)
class Layout:
    """How a factor is best read."""

    #: Whether neighbouring elements lie along K.
    along_k: bool
    #: The elements of one load.
    run: int

    @staticmethod
    def of(product: Product, factor: Factor) -> Layout:
        ratings = []
        for loops in (product.kernel.reductions, factor.loops):
            inner = _merged(product, factor, loops)[-1]
            stride, sizes = factor.walk.stride(inner[-1]), [product.kernel.sizes[n] for n in inner]
            length = math.prod(size or 1 for size in sizes)
            run = math.gcd(factor.walk.widest_load(inner), length) if stride == 1 else 1
            useful = min(product.kernel.count(inner), 32) / (stride or 2**20)
            ratings.append((run, useful))
        along_k = ratings[0] >= ratings[1]
        return Layout(along_k, ratings[not along_k][0])


class Panel:
    def __init__(
        self, code: Code, product: Product, factor: Factor, lines: int, chip: Chip
    ) -> None:
        self.code, self.product, self.factor = code, product, factor
        self.lines, self.chip = lines, chip
        self.element, self.cores, parts = Operands.of(product, chip)
        self.parts = parts[factor is product.right]
        self.width = byte_width(self.element)
        self.depth = DEPTH_BYTES // self.width
        self.bytes = self.parts * lines * DEPTH_BYTES
        layout = Layout.of(product, factor)
        self.along_k, self.run = layout.along_k, min(layout.run, CHUNK // self.width)
        self.converts = self.element != factor.element
        self.is_async = not chip.is_turing and not self.converts and self.run * self.width >= 4
        self.held: list[Cell] = []

    def begin(self, sizes: Sequence[Number], batch: Number, first_line: Number) -> None:
        """Finds the lines that this thread copies. Any past the end repeat the last, unused."""
        code, buffer = self.code, self.factor.walk.buffer
        self.sizes = sizes
        metadata = code.strided_metadata(buffer)[2 + buffer.shaped.rank :]
        known = zip(metadata, buffer.shaped.strides, strict=True)
        self.strides = [given if n is None else n for given, n in known]
        pointer = first_pointer(code, buffer)
        offset = self._stride(None) + self._offset(self.product.batch, batch)
        first = code.at(pointer, offset, self.factor.element)
        self.k_size = code.total([sizes[loop] for loop in self.product.kernel.reductions])
        count = code.total([sizes[loop] for loop in self.factor.loops])
        last = count - (1 if self.along_k else self.run)

        in_a_row = (self.depth if self.along_k else self.lines) // self.run
        row, column = code.thread() // in_a_row, code.thread() % in_a_row * self.run
        self.own = (row, column) if self.along_k else (column, row)
        #: Each is a line and a place along K, counted from this thread's own, and the line's start.
        self.items: list[tuple[int, int, Value]] = []
        for item in range(0, self.lines * self.depth // self.run, code.threads):
            more = item // in_a_row, item % in_a_row * self.run
            more_lines, more_k = more if self.along_k else reversed(more)
            line = first_line + self.own[0] + more_lines
            line = line if count.is_multiple_of(self.lines) else line.at_most(last)
            start = code.at(first, self._offset(self.factor.loops, line), self.factor.element)
            self.items.append((more_lines, more_k, start))
        if not self.is_async:
            self.held = [Cell(code, self._loaded_type) for _ in self.items]

    def fetch(self, step: Number, memory: Value) -> None:
        """Starts the loads of one step. Zeros stand for what lies past the end of K."""
        code = self.code
        for number, (more_lines, more_k, start) in enumerate(self.items):
            k, inside = step * self.depth + self.own[1] + more_k, None
            if not self.k_size.is_multiple_of(self.depth):
                inside = k.below(self.k_size).value
            loops = self.product.kernel.reductions
            if inside or len(_merged(self.product, self.factor, loops)) > 1:  # a range helps LLVM
                k = k.at_most(self.k_size - (self.run if self.along_k else 1))
            source = code.at(start, self._offset(loops, k), self.factor.element)
            if self.is_async:
                self._copy(self.place(memory, *self.own, more_lines, more_k), source, inside)
                continue
            loaded = code.load_from(source, self._loaded_type)
            held = code.select(inside, loaded, code.zero(loaded.type)) if inside else loaded
            self.held[number].set(held)

    def put(self, memory: Value) -> None:
        """Stores what `fetch` left in registers."""
        for cell, (more_lines, more_k, _) in zip(self.held, self.items, strict=False):
            values = self._converted(cell.get()) if self.converts else [cell.get()]
            for part, value in enumerate(values):
                place = self.place(self.part(memory, part), *self.own, more_lines, more_k)
                self.code.store_to(place, value)

    def part(self, memory: Value, number: int) -> Value:
        return self.code.at(memory, number * self.lines * DEPTH_BYTES) if number else memory

    def place(
        self, memory: Value, line: Index, k: Index, more_lines: int = 0, more_k: int = 0
    ) -> Value:
        """Each row's chunks are permuted, so that what a warp reads together has its own banks."""
        row, column = map(self.code.number, (line, k) if self.along_k else (k, line))
        more_rows, more_columns = (more_lines, more_k) if self.along_k else (more_k, more_lines)
        row_bytes = DEPTH_BYTES if self.along_k else self.lines * self.width
        # The permutation repeats, so most of the constants become an instruction's offset.
        period = _CHUNKS_IN_ALL_BANKS
        rows_on, more_rows = divmod(more_rows, period)
        bytes_on, more_bytes = divmod(more_columns * self.width, period * CHUNK)
        row, byte = row + more_rows, column * self.width + more_bytes
        if self.along_k or self.cores not in (None, "tf32"):  # eight rows, one chunk of each
            chunks = min(row_bytes // CHUNK, period)
            byte ^= row // (period // chunks) % chunks * CHUNK
        elif self.cores:  # four rows, two chunks of each
            byte ^= row % 4 * (2 * CHUNK)
        near = self.code.at(memory, row * row_bytes + byte)
        return self.code.at(near, period * (rows_on * row_bytes + bytes_on * CHUNK))

    @property
    def _loaded_type(self) -> str:
        if self.converts:
            return vector(self.run, self.factor.element)
        bytes = self.run * self.width
        return vector(bytes // 4, "i32") if bytes >= 4 else f"i{8 * bytes}"

    def _converted(self, loaded: Value) -> list[Value]:
        """Each part is what the earlier ones have left over, rounded."""
        code = self.code
        rest = code.pack([self._widen(one) for one in code.unpack(loaded)])
        narrow, parts = vector(self.run, self.element), list[Value]()
        while len(parts) < self.parts:
            if parts:
                rest = code.binary("subf", rest, code.cast("arith.extf", parts[-1], rest.type))
            parts.append(code.cast("arith.truncf", rest, narrow))
        return parts

    def _widen(self, value: Value) -> Value:
        for op in self.factor.prologue:
            value = self.code.add(op.clone({op.operands[0]: value})).result
        return value

    def _copy(self, to: Value, source: Value, inside: Value | None) -> None:
        code, bytes = self.code, self.run * self.width
        source = code.cast("llvm.addrspacecast", source, GLOBAL)
        cache = "cg" if bytes == CHUNK else "ca"  # only whole chunks can go past the L1 cache
        copy = f"nvvm.cp.async.shared.global $0, $1, {bytes}, cache = {cache}"
        if not inside:
            code.op(f"{copy} : {to.type}, {GLOBAL}", to, source)
            return
        read = code.select(inside, code.constant(bytes, "i32"), code.constant(0, "i32"))
        code.op(f"{copy}, $2 : {to.type}, {GLOBAL}, i32", to, source, read)

    def _offset(self, loops: list[int], position: Number) -> Number:
        """In elements, for a position among these loops taken as one."""
        groups = _merged(self.product, self.factor, loops)
        digits = position.digits([self.code.total([self.sizes[n] for n in g]) for g in groups])
        moves = (digit * self._stride(g[-1]) for digit, g in zip(digits, groups, strict=True))
        return sum(moves, self.code.number(0))

    def _stride(self, loop: int | None) -> Number:
        steps = (axis.linear and axis.linear.step(loop) for axis in self.factor.walk.access.axes)
        moves = (self.code.number(self.strides[axis]) * by for axis, by in enumerate(steps) if by)
        return sum(moves, self.code.number(0))


def _merged(product: Product, factor: Factor, loops: list[int]) -> list[list[int]]:
    """The loops in groups, each of which this factor walks as one."""
    groups: list[list[int]] = []
    for loop in loops:
        size, stride = product.kernel.sizes[loop], factor.walk.stride(loop)
        if groups and size and stride and factor.walk.stride(groups[-1][-1]) == size * stride:
            groups[-1].append(loop)
        else:
            groups.append([loop])
    return groups
