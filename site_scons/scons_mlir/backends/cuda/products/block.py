"""What one block does for a tile of a product: a pipelined loop along K, and then the finish."""

import math

from scons_mlir.analysis.generic import Generic
from scons_mlir.backends.cuda.chip import PROCESSORS, Chip
from scons_mlir.backends.cuda.code import Cell, Code
from scons_mlir.backends.cuda.handover import comes_last
from scons_mlir.backends.cuda.products.cores import Cores, PlainCores, TensorCores
from scons_mlir.backends.cuda.products.finish import Finish
from scons_mlir.backends.cuda.products.operands import Operands
from scons_mlir.backends.cuda.products.panel import CHUNK, STRIP, Panel
from scons_mlir.backends.cuda.products.tiling import Tiling
from scons_mlir.backends.cuda.products.warpgroups import SWIZZLED_BYTES, Warpgroups
from scons_mlir.backends.gpu.product import Product
from scons_mlir.ir import Number, Value
from scons_mlir.ir.types import byte_width

#: For the sums that blocks hand over, where sizes are open.
_HANDED_OVER = 8 * 2**20  # bytes


class ProductBlock:
    def __init__(self, code: Code, product: Product, tiling: Tiling, chip: Chip) -> None:
        self.code, self.product, self.tiling = code, product, tiling
        self.panels = [Panel(code, product, side, tiling, chip) for side in (0, 1)]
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
            worthwhile = self.steps // tiling.fewest_steps(self.operands)
            self.parts = self.parts.at_most(room).at_most(worthwhile).at_least(1)
        self.count = tiles * self.parts

    def write(self, block: Number) -> None:
        code, tiling = self.code, self.tiling
        tile, part = block // self.parts, block % self.parts
        if (self.m.known or math.inf) < (self.n.known or 0):  # neighbours share the larger factor
            batch, column, row = tile.digits([self.tiles[n] for n in (0, 2, 1)])
        else:
            batch, row, column = tile.digits(self.tiles)
        corner = row * tiling.tile[0], column * tiling.tile[1]
        for panel, first_line in zip(self.panels, corner, strict=True):
            panel.begin(self.sizes, batch, first_line)
        kind = (
            Warpgroups if tiling.warpgroups else TensorCores if self.operands.cores else PlainCores
        )
        cores = kind(code, self.product, tiling, self.panels)
        finish = Finish(code, self.product, self.sizes, cores, tiling.stages * self.stage_bytes)
        alignment = SWIZZLED_BYTES if tiling.warpgroups else STRIP
        memory = code.dynamic_shared_memory(finish.shared_bytes, alignment)

        each = self.steps.pieces_of(self.parts)
        self._sum(cores, memory, part * each, (part * each + each).at_most(self.steps))
        is_last = self._hand_over(cores, memory, tile, part) if self.parts.known != 1 else None
        with code.only_if(is_last):
            finish.write(memory, batch, corner)

    def _sum(self, cores: Cores, memory: Value, first: Number, end: Number) -> None:
        """While one stage is multiplied, the others are on their way. A step has one barrier."""
        code, stages = self.code, self.tiling.stages
        # The steps that wgmma may still be at when the next begins. Registers that it reads must
        # keep their values, and the next step would fill them again.
        lag = int(self.tiling.warpgroups and stages > 3 and not self.operands.has_wide_left)
        is_async, ahead = any(panel.is_async for panel in self.panels), stages - 1 - lag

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

        with code.each(0, ahead, unroll=1) as stage:
            fetch(first + stage, stage)
            put(first + stage, stage)
        ring = [code.constant(0), code.constant(ahead)]
        with code.each(first, end, carried=ring, unroll=1) as step:
            full, free = map(code.number, ring)
            if is_async:
                code.op(f"nvvm.cp.async.wait.group {ahead - 1}")
            if isinstance(cores, Warpgroups):
                cores.publish()
                code.barrier()
                cores.multiply(self._places(memory, full))
                fetch(step + ahead, free)
                put(step + ahead, free)
                cores.wait(lag)
            else:
                code.barrier()
                fetch(step + ahead, free)
                cores.multiply(self._places(memory, full))
                put(step + ahead, free)
            ring[:] = (n.equals(stages - 1).choose(0, n + 1).value for n in (full, free))
        if isinstance(cores, Warpgroups) and lag:
            cores.wait(0)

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
                        cell.set(self.product.sum_of(code, cell.get(), theirs))
        return is_last.get()

    def _loop_size(self, loop: int) -> Number:
        kernel = self.product.kernel
        if known := kernel.sizes[loop]:
            return self.code.number(known)
        op = kernel.ops["finish" if loop in kernel.parallel else "reduce"]
        for followed, value, axis in Generic(op).followers:
            if followed == loop and value in kernel.buffers:
                return self.code.number(self.code.sizes(kernel.buffers[value].memref)[axis])
        raise AssertionError("linalg takes each loop's size from an operand")
