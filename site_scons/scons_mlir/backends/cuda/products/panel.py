"""One factor's way from global to shared memory.

A panel is a tile's rows of the left factor, or its columns of the right, for one step along K.
Both are called lines here. It lies in shared memory in the direction that is contiguous in global
memory, so a copy never transposes. A factor that is split has its low parts after its high ones.
"""

from __future__ import annotations

from collections.abc import Sequence

from scons_mlir.backends.cuda.chip import Chip
from scons_mlir.backends.cuda.code import GLOBAL, Cell, Code, vector
from scons_mlir.backends.cuda.products.layout import Layout, merged
from scons_mlir.backends.cuda.products.operands import Operands
from scons_mlir.backends.cuda.products.tiling import Tiling
from scons_mlir.backends.cuda.tensor_cores import split
from scons_mlir.backends.gpu.product import Product
from scons_mlir.ir import Number, Value
from scons_mlir.ir.builder import Index
from scons_mlir.ir.types import byte_width
from scons_mlir.passes.pointers import first_pointer

CHUNK = 16  # bytes
_CHUNKS_IN_ALL_BANKS = 8
STRIP = CHUNK * _CHUNKS_IN_ALL_BANKS


class Panel:
    def __init__(self, code: Code, product: Product, side: int, tiling: Tiling, chip: Chip) -> None:
        self.code, self.product, self.chip = code, product, chip
        self.factor, self.lines = (product.left, product.right)[side], tiling.tile[side]
        operands, layout = Operands.of(product, chip), Layout.of(product, self.factor)
        self.cores, self.parts = operands.cores, operands.parts[side]
        #: Whether it stays f32 in shared memory.
        self.is_wide = operands.has_wide_left and not side
        self.element = "f32" if self.is_wide else operands.element
        self.width = byte_width(self.element)
        self.depth = tiling.depth_bytes // byte_width(operands.element)
        self.bytes = operands.room[side] * self.lines * tiling.depth_bytes
        self.along_k, self.run = layout.along_k, min(layout.run, CHUNK // self.width)
        #: wgmma takes rows of 128 bytes, so longer ones are cut into strips that follow each other.
        self.has_strips = tiling.warpgroups and not self.along_k
        row = self.depth if self.along_k else self.lines
        self.row_bytes = STRIP if self.has_strips else row * self.width
        self.converts = self.element != self.factor.element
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
            if inside or len(merged(self.product, self.factor, loops)) > 1:  # a range helps LLVM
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
        return self.code.at(memory, number * self.bytes // self.parts) if number else memory

    def place(
        self, memory: Value, line: Index, k: Index, more_lines: int = 0, more_k: int = 0
    ) -> Value:
        """Each row's chunks are permuted, so that what a warp reads together has its own banks."""
        row, column = map(self.code.number, (line, k) if self.along_k else (k, line))
        more_rows, more_columns = (more_lines, more_k) if self.along_k else (more_k, more_lines)
        # The permutation repeats, so most of the constants become an instruction's offset.
        period, row_bytes = _CHUNKS_IN_ALL_BANKS, self.row_bytes
        rows_on, more_rows = divmod(more_rows, period)
        strips_on, more_bytes = divmod(more_columns * self.width, STRIP)
        row, byte = row + more_rows, column * self.width + more_bytes
        if self.is_wide or (self.cores and self.width == 4 and not self.along_k):
            byte ^= row % 4 * (2 * CHUNK)  # four rows, two chunks of each
        elif self.along_k or self.cores:  # eight rows, one chunk of each
            chunks = min(row_bytes // CHUNK, period)
            byte ^= row // (period // chunks) % chunks * CHUNK
        strip_bytes = self.depth * STRIP if self.has_strips else STRIP
        if self.has_strips:
            byte = byte // STRIP * strip_bytes + byte % STRIP
        near = self.code.at(memory, row * row_bytes + byte)
        return self.code.at(near, period * rows_on * row_bytes + strips_on * strip_bytes)

    @property
    def _loaded_type(self) -> str:
        if self.converts:
            return vector(self.run, self.factor.element)
        bytes = self.run * self.width
        return vector(bytes // 4, "i32") if bytes >= 4 else f"i{8 * bytes}"

    def _converted(self, loaded: Value) -> list[Value]:
        wide = self.code.pack([self._widen(one) for one in self.code.unpack(loaded)])
        return split(self.code, wide, vector(self.run, self.element), self.parts)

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
        groups = merged(self.product, self.factor, loops)
        digits = position.digits([self.code.total([self.sizes[n] for n in g]) for g in groups])
        moves = (digit * self._stride(g[-1]) for digit, g in zip(digits, groups, strict=True))
        return sum(moves, self.code.number(0))

    def _stride(self, loop: int | None) -> Number:
        steps = (axis.linear and axis.linear.step(loop) for axis in self.factor.walk.access.axes)
        moves = (self.code.number(self.strides[axis]) * by for axis, by in enumerate(steps) if by)
        return sum(moves, self.code.number(0))
