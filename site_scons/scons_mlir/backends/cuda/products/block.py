"""What one block does for a tile of a product: a pipelined loop along K, and then the finish."""

import functools
import math
import operator
from collections.abc import Sequence

from scons_mlir.analysis.generic import Generic
from scons_mlir.backends.cuda.chip import PROCESSORS, Chip
from scons_mlir.backends.cuda.code import Cell, Code, vector
from scons_mlir.backends.cuda.handover import comes_last
from scons_mlir.backends.cuda.products.cores import Cores, PlainCores, TensorCores
from scons_mlir.backends.cuda.products.operands import Operands
from scons_mlir.backends.cuda.products.panel import CHUNK, Panel
from scons_mlir.backends.cuda.products.tiling import Tiling, fewest_steps
from scons_mlir.backends.gpu.product import Product
from scons_mlir.ir import Number, Value
from scons_mlir.ir.linalg import Access
from scons_mlir.ir.types import byte_width

#: After each row of sums in shared memory, so that neighbouring rows start in other banks.
_PADDING = 8  # elements
#: For the sums that blocks hand over, where sizes are open.
_HANDED_OVER = 8 * 2**20  # bytes


class ProductBlock:
    def __init__(self, code: Code, product: Product, tiling: Tiling, chip: Chip) -> None:
        self.code, self.product, self.tiling = code, product, tiling
        sides = zip((product.left, product.right), tiling.tile, strict=True)
        self.panels = [Panel(code, product, factor, lines, chip) for factor, lines in sides]
        self.operands = Operands.of(product, chip)
        self.stage_bytes = tiling.stage_bytes(self.operands)
        self.sizes = [self._loop_size(loop) for loop in range(len(product.kernel.sizes))]
        self.batch, self.m, self.n, self.k = (
            code.total([self.sizes[loop] for loop in loops]) for loops in product.loops
        )
        rows, columns = tiling.tile
        self.tiles = [self.batch, self.m.pieces_of(rows), self.n.pieces_of(columns)]
        self.steps = self.k.pieces_of(self.panels[0].depth)
        self.part_bytes = rows * columns * byte_width(product.summed)
        tiles = code.total(self.tiles)
        #: The blocks of each tile, and the most blocks in all that hand their sums over.
        self.parts, self.places = code.number(tiling.blocks), (tiles.known or 0) * tiling.blocks
        if None in product.kernel.sizes and tiling.blocks > 1:
            self.places = min(2 * PROCESSORS, _HANDED_OVER // self.part_bytes)
            room = code.number(self.places) // tiles.at_least(1)
            worthwhile = self.steps // fewest_steps(self.operands)
            self.parts = self.parts.at_most(room).at_most(worthwhile).at_least(1)
        self.count = tiles * self.parts

    def write(self, block: Number) -> None:
        code, tiling = self.code, self.tiling
        tile, part = block // self.parts, block % self.parts
        batch, row, column = tile.digits(self.tiles)
        corner = row * tiling.tile[0], column * tiling.tile[1]
        for panel, first_line in zip(self.panels, corner, strict=True):
            panel.begin(self.sizes, batch, first_line)
        kind = TensorCores if self.panels[0].cores else PlainCores
        cores = kind(code, self.product, tiling, self.panels)
        slab_bytes = self._slab_rows * (tiling.tile[1] + _PADDING) * byte_width(self.product.summed)
        memory = code.dynamic_shared_memory(max(tiling.stages * self.stage_bytes, slab_bytes))

        each = self.steps.pieces_of(self.parts)
        self._sum(cores, memory, part * each, (part * each + each).at_most(self.steps))
        is_last = self._hand_over(cores, memory, tile, part) if self.parts.known != 1 else None
        with code.only_if(is_last):
            self._finish(cores, memory, batch, corner)

    def _sum(self, cores: Cores, memory: Value, first: Number, end: Number) -> None:
        """While one stage is multiplied, the others are on their way. A step has one barrier."""
        code, stages = self.code, self.tiling.stages
        is_async = any(panel.is_async for panel in self.panels)

        def fetch(step: Number, stage: Number) -> None:
            with code.only_if(step.below(end)):
                for panel, place in zip(self.panels, self._places(memory, stage), strict=True):
                    panel.fetch(step, place)
            if is_async:
                code.op("nvvm.cp.async.commit.group")

        def put(step: Number, stage: Number) -> None:
            with code.only_if(step.below(end)):
                for panel, place in zip(self.panels, self._places(memory, stage), strict=True):
                    panel.put(place)

        with code.each(0, stages - 1, unroll=1) as stage:
            fetch(first + stage, stage)
            put(first + stage, stage)
        reading, filling = Cell(code, "index"), Cell(code, "index")
        reading.set(code.constant(0))
        filling.set(code.constant(stages - 1))
        with code.each(first, end, unroll=1) as step:
            if is_async:
                code.op(f"nvvm.cp.async.wait.group {stages - 2}")
            code.barrier()
            full, free = code.number(reading.get()), code.number(filling.get())
            fetch(step + (stages - 1), free)
            cores.multiply(self._places(memory, full))
            put(step + (stages - 1), free)
            filling.set(full)
            reading.set(code.select(full.equals(stages - 1), code.constant(0), full + 1))

    def _places(self, memory: Value, stage: Number) -> list[Value]:
        left = self.code.at(memory, stage * self.stage_bytes)
        return [left, self.code.at(left, self.panels[0].bytes)]

    def _hand_over(self, cores: Cores, flag: Value, tile: Number, part: Number) -> Value:
        """Whether this block is the tile's last. It then has the sums of all its blocks."""
        code, blocks, cells = self.code, self.parts, cores.sums.values()
        parts = code.global_memory(self.places * self.part_bytes)
        counters = code.counters(self.places)

        def places(part: Number) -> list[Value]:
            own = code.at(parts, (tile * blocks + part) * self.part_bytes + code.thread() * CHUNK)
            return [code.at(own, number * code.threads * CHUNK) for number in range(len(cells))]

        is_last = Cell(code, "i1")
        is_last.set(code.constant("true", "i1"))
        with code.only_if(None if blocks.known else code.number(1).below(blocks)):
            for cell, place in zip(cells, places(part), strict=True):
                code.store_to(place, cell.get())
            is_last.set(comes_last(code, code.at(counters, tile, "i32"), blocks, flag))
            with code.only_if(is_last.get()):
                cores.clear()
                with code.each(0, blocks, unroll=1) as other:
                    for cell, place in zip(cells, places(other), strict=True):
                        theirs = code.load_from(place, cell.buffer.element, volatile=True)
                        cell.set(self._add(cell.get(), theirs))
        return is_last.get()

    @property
    def _slab_rows(self) -> int:
        """The rows of sums that go through shared memory at a time: those of whole warps."""
        rows, row_length = self.tiling.tile[0], self.tiling.tile[1] + _PADDING
        room = self.tiling.stages * self.stage_bytes // byte_width(self.product.summed)
        while rows > self.tiling.warp_tile[0] and rows * row_length > room:
            rows //= 2
        return rows

    def _finish(self, cores: Cores, memory: Value, batch: Number, corner: Sequence[Number]) -> None:
        """By way of shared memory, so that one short loop reads and writes whole rows."""
        code, summed, rows = self.code, self.product.summed, self._slab_rows
        columns = self.tiling.tile[1]
        inner = self.product.kernel.sizes[self.product.right.loops[-1]] or 1
        run = math.gcd(CHUNK // byte_width(summed), inner)

        def place(start: Value, row: Number | int, column: Number | int) -> Value:
            return code.at(start, row * (columns + _PADDING) + column, summed)

        with code.each(0, self.tiling.tile[0], rows, unroll=1) as slab:
            code.barrier()
            with code.only_if((cores.corner[0] - slab).below(rows)):
                own = place(memory, cores.own[0] - slab, cores.own[1])
                for row, column, values in cores.runs():
                    code.store_to(place(own, row, column), code.pack(values))
            code.barrier()
            with code.each(0, rows * columns // run, code.threads, unroll=1) as done:
                at_row, at_run = (done + code.thread()).digits([rows, columns // run])
                m, n = corner[0] + slab + at_row, corner[1] + at_run * run
                with code.only_if(m.below(self.m) & n.below(self.n)):
                    first = place(memory, at_row, at_run * run)
                    if self.operands.is_split:
                        self._mend(first, run, [batch, m, n])
                    sums = code.load_from(first, vector(run, summed))
                    self._finish_run(code.unpack(sums), [batch, m, n])

    def _mend(self, first: Value, run: int, position: Sequence[Number]) -> None:
        """Sums a run again, term by term, unless it is finite: split, an infinity gives NaN."""
        code, (batch, m, n) = self.code, position
        sums = map(code.number, code.unpack(code.load_from(first, vector(run, "f32"))))
        is_spoiled = functools.reduce(operator.add, (x * 0.0 for x in sums)).is_nan()
        with code.only_if(is_spoiled), code.each(0, run, unroll=1) as more:
            total = [code.constant(0.0, "f32")]
            with code.each(0, self.k, carried=total, unroll=1) as k:
                point = self._point([batch, m, n + more, k])
                indices = [point[loop].value for loop in sorted(point)]
                total[0] = self._evaluate("reduce", indices, total[0])
            code.store_to(code.at(first, more, "f32"), total[0])

    def _point(self, position: Sequence[Number]) -> dict[int, Number]:
        """For places along the batch, M, N and perhaps K."""
        point: dict[int, Number] = {}
        for loops, index in zip(self.product.loops, position, strict=False):
            point.update(zip(loops, index.digits([self.sizes[n] for n in loops]), strict=True))
        return point

    def _finish_run(self, sums: list[Value], position: Sequence[Number]) -> None:
        code, ops, point = self.code, self.product.kernel.ops, self._point(position)
        last, results = self.product.right.loops[-1], []
        for n, total in enumerate(sums):
            indices = [(point[loop] + (n if loop == last else 0)).value for loop in sorted(point)]
            total = self._add(self._evaluate("start", indices, total), total)
            results.append((self._evaluate("finish", indices, total), indices))
        for result, indices in results:  # after all loads, so that those merge even if it aliases
            code.store(result, *self._element(*Generic(ops["finish"]).shaped[-1], indices))

    def _add(self, left: Value, right: Value) -> Value:
        return self.code.binary(self.product.add.name.removeprefix("arith."), left, right)

    def _loop_size(self, loop: int) -> Number:
        kernel = self.product.kernel
        if known := kernel.sizes[loop]:
            return self.code.number(known)
        op = kernel.ops["finish" if loop in kernel.parallel else "reduce"]
        for followed, value, axis in Generic(op).followers:
            if followed == loop and value in kernel.buffers:
                return self.code.number(self.code.sizes(kernel.buffers[value].memref)[axis])
        raise AssertionError("linalg takes each loop's size from an operand")

    def _evaluate(self, role: str, indices: Sequence[Value], accumulator: Value) -> Value:
        """What an op yields at one point."""
        op, values = self.product.kernel.ops[role], {}
        generic = Generic(op)
        for position, element in enumerate(op.body.arguments):
            value = op.operands[position]
            if value not in self.product.kernel.buffers:
                values[element] = accumulator if value.is_shaped else value
            elif generic.uses(position):
                place = self._element(value, generic.accesses[position], indices)
                values[element] = self.code.load(*place)
        generic.inline(self.code, indices, values)
        (yielded,) = op.body.ops[-1].operands
        return values.get(yielded, yielded)

    def _element(self, tensor: Value, access: Access, indices: Sequence[Value]) -> list[Value]:
        """An operand's buffer, and where in it the op is at this point."""
        at = (self.code.affine(axis, dict(enumerate(indices))) for axis in access.axes)
        return [self.product.kernel.buffers[tensor].memref, *at]
