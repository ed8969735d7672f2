"""Ranks the tilings of a product by an estimate of their time.

Its figures are microseconds, fitted to timings of tensor cores on an H100. Only ratios matter.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

from scons_mlir.analysis.kernel import WIDEST_LOAD
from scons_mlir.backends.cuda.chip import PROCESSORS, Chip
from scons_mlir.backends.cuda.code import WARP
from scons_mlir.backends.cuda.products.layout import Layout
from scons_mlir.backends.cuda.products.operands import Operands, pairs_of
from scons_mlir.backends.cuda.products.tiling import Tiling
from scons_mlir.backends.gpu.product import Product
from scons_mlir.backends.gpu.rows import Member
from scons_mlir.ir.types import byte_width

#: A block's rows and columns, and how its rate compares with that of 128 by 128.
_SHAPES = {
    (256, 128): 0.8,
    (128, 128): 1.0,
    (128, 64): 0.75,
    (64, 128): 0.75,
    (64, 64): 0.6,
    (32, 64): 0.42,
    (64, 32): 0.42,
    (32, 32): 0.3,
}
_WARPGROUP_SHAPES = [(128, 256), (128, 128), (64, 256), (128, 64), (64, 128), (64, 64)]
#: One step of 128 by 128, with multiply-adds and on tensor cores. That of wgmma is twice as deep.
_PLAIN_STEP, _TENSOR_STEP = 1.6, 0.3
#: Converting one part of one line of a wide factor, for each byte of a step.
_CONVERSION = 8e-6
#: What one processor loads or stores in a microsecond.
_BYTES = 75_000
#: Before a block's first step, and for the fences and the ticket of a handover.
_START, _HANDOVER = 0.7, 3.0
#: With fewer threads than this, a processor needs two blocks, which must share its memory.
_LARGE_BLOCK = 256
#: How much longer a smaller block takes, if it is alone.
_ALONE = 1.35
#: What a loop that is left to run time counts as. Small tiles cost most where it is long.
_OPEN_SIZE = 512
_MOST_BLOCKS_FOR_A_TILE = 16


class Ranking:
    def __init__(self, product: Product, chip: Chip) -> None:
        self.product, self.chip, self.operands = product, chip, Operands.of(product, chip)
        self.batch, self.m, self.n, self.k = (
            math.prod(product.kernel.sizes[n] or _OPEN_SIZE for n in loops)
            for loops in product.loops
        )
        member = Member.of(product.kernel.function)
        #: What its launch demands of a block.
        self.threads = member.threads if member and member.tiled_results else None
        #: Its tiles are this many times as many with those of the products beside it.
        self.crowding = 1.0
        if member and member.tiled_results:
            self.crowding = member.tiled_results / (self.batch * self.m * self.n)
        factors = product.left, product.right
        runs = (Layout.of(product, each).run * each.walk.width for each in factors)
        self.has_wide_loads = min(runs) == WIDEST_LOAD
        narrow = factors[1:] if self.operands.has_wide_left else factors
        are_copied = not chip.is_turing and {x.element for x in narrow} == {self.operands.element}
        #: Of one thread. Copies that need registers leave room for half as many.
        self.most_sums = 256 // byte_width(product.summed)
        if self.operands.cores and self.has_wide_loads and are_copied:
            self.most_sums = 128

    def tilings(self) -> list[Tiling]:
        """One for each shape of tile, the likeliest to be fastest first."""
        split = (min(self._splits(shape), key=self._time) for shape in self._shapes())
        finished = map(self._finished, sorted(split, key=self._time))
        return [tiling for tiling in finished if not tiling.fault(self.product, self.chip)]

    def _shapes(self) -> Iterator[Tiling]:
        shapes = [Tiling([*tile], self._warps(*tile), 2, 1) for tile in _SHAPES]
        if self.chip.has_warpgroups and self.has_wide_loads:
            tiles = (tile for tile in _WARPGROUP_SHAPES if tile[1] <= 2 * self.most_sums)
            shapes += (Tiling([*tile], [tile[0] // 16, 1], 2, 1, True) for tile in tiles)
        for shape in shapes:
            if shape.threads == self.threads if self.threads else shape.threads <= _LARGE_BLOCK:
                yield shape

    def _warps(self, rows: int, columns: int) -> list[int]:
        warps = [2, 2 if columns > 32 else 1]
        if self.operands.has_wide_left and rows > 64:  # so that only one warp converts each row
            warps = [4, 1]
        while rows * columns > self.most_sums * WARP * warps[0] * warps[1]:
            warps[0] *= 2
        return warps

    def _splits(self, shape: Tiling) -> list[Tiling]:
        most = min(self._most_blocks(shape), max(2 * PROCESSORS // self._tiles(shape), 1))
        return [replace(shape, blocks=blocks) for blocks in range(1, most + 1)]

    def _most_blocks(self, tiling: Tiling) -> int:
        worthwhile = self._steps(tiling) // tiling.fewest_steps(self.operands)
        return 1 if self.threads else max(min(worthwhile, _MOST_BLOCKS_FOR_A_TILE), 1)

    def _tiles(self, tiling: Tiling) -> int:
        own = self.batch * -(-self.m // tiling.tile[0]) * -(-self.n // tiling.tile[1])
        return math.ceil(own * self.crowding)

    def _steps(self, tiling: Tiling) -> int:
        return -(-self.k * byte_width(self.operands.element) // tiling.depth_bytes)

    def _time(self, tiling: Tiling) -> float:
        operands, (rows, columns) = self.operands, tiling.tile
        step = _TENSOR_STEP if operands.cores else _PLAIN_STEP
        step /= 1 if tiling.warpgroups else _SHAPES[rows, columns]
        step *= rows * columns / 128**2 * len(pairs_of(*map(range, operands.parts)))
        if operands.has_wide_left:
            step += _CONVERSION * rows * operands.parts[0] * tiling.depth_bytes
        step = max(step, tiling.stage_bytes(operands) / _BYTES)
        sums = rows * columns * byte_width(self.product.summed) / _BYTES
        # Where two blocks fit in a processor, one multiplies while the other finishes.
        finish = sums * (2 if rows * columns > 128**2 else 1)
        waves = -(-self._tiles(tiling) * tiling.blocks // PROCESSORS)
        slowdown = max(waves, 1 if tiling.threads >= _LARGE_BLOCK else _ALONE)
        time = slowdown * (-(-self._steps(tiling) // tiling.blocks) * step + _START + finish)
        return time + (_HANDOVER + (tiling.blocks + 1) * sums) * (tiling.blocks > 1)

    def _finished(self, tiling: Tiling) -> Tiling:
        """With its stages. Where sizes are open, the kernel decides how many blocks it uses."""
        is_open = None in self.product.kernel.sizes
        fitting = self.chip.shared_bytes // tiling.stage_bytes(self.operands)
        stages = min(max(fitting // 2, min(fitting, 3)), 4)
        if tiling.warpgroups:
            is_alone = self._tiles(tiling) * tiling.blocks <= PROCESSORS
            if (is_alone and not is_open) or fitting < 6:  # only a deep pipeline hides the latency
                stages = min(fitting, 8)
            stages = min(stages, max(self._steps(tiling) + 1, 3))  # three have room for all sums
        elif tiling.threads >= _LARGE_BLOCK:
            stages = min(fitting, 4)
        blocks = self._most_blocks(tiling) if is_open else tiling.blocks
        return replace(tiling, stages=2 if self.chip.is_turing else max(stages, 2), blocks=blocks)
