"""The parameters of a tiled product, and how they are chosen."""

from __future__ import annotations

import math
import operator
from dataclasses import dataclass, replace

from scons_mlir.backends.cuda.chip import PROCESSORS, Chip
from scons_mlir.backends.cuda.code import WARP
from scons_mlir.backends.cuda.products.operands import Operands
from scons_mlir.backends.gpu.product import Product
from scons_mlir.backends.gpu.rows import Member
from scons_mlir.ir import Op, attributes
from scons_mlir.ir.syntax import read_dictionary
from scons_mlir.ir.types import byte_width

#: On a kernel, from its schedule.
TILES = "scons_mlir.tiles"
#: Of each row of a factor, in each step.
DEPTH_BYTES = 64

#: A block's rows and columns, and about how its rate compares with that of 128 by 128.
_SHAPES = {
    (256, 128): 1.1,
    (128, 128): 1.0,
    (128, 64): 0.85,
    (64, 128): 0.85,
    (64, 64): 0.7,
    (32, 64): 0.5,
    (64, 32): 0.5,
    (32, 32): 0.35,
}
#: With fewer threads than this, a processor needs two blocks, which must share its memory.
_LARGE_BLOCK = 256
#: What a loop that is left to run time counts as. Small tiles cost most where it is long.
_OPEN_SIZE = 512
_MOST_BLOCKS_FOR_A_TILE = 16


@dataclass(frozen=True)
class Tiling:
    #: The rows and columns of the result that a block computes.
    tile: list[int]
    #: How its warps divide those.
    warps: list[int]
    #: The steps along K that shared memory holds at a time.
    stages: int
    #: The blocks that share a tile, each with a part of K. Where sizes are open, the most that may.
    blocks: int

    @staticmethod
    def of(kernel: Op) -> Tiling:
        given = read_dictionary(kernel.attributes[TILES] or "")[0]

        def numbers(name: str) -> list[int]:
            return attributes.integers(given.get(name)) or [0]

        return Tiling(numbers("tile"), numbers("warps"), numbers("stages")[0], numbers("blocks")[0])

    @property
    def threads(self) -> int:
        return WARP * self.warps[0] * self.warps[1]

    @property
    def warp_tile(self) -> tuple[int, int]:
        return self.tile[0] // self.warps[0], self.tile[1] // self.warps[1]

    def stage_bytes(self, operands: Operands) -> int:
        return DEPTH_BYTES * sum(map(operator.mul, self.tile, operands.parts))

    def with_room_for(self, operands: Operands, chip: Chip) -> Tiling:
        """The same schedule suits split factors too, with as many of its stages as then fit."""
        fitting = chip.shared_bytes // max(self.stage_bytes(operands), 1)
        return replace(self, stages=min(self.stages, fitting)) if operands.is_split else self

    def fault(self, product: Product, chip: Chip) -> str | None:
        numbers = [*self.tile, *self.warps]
        if len(self.tile) != 2 or len(self.warps) != 2 or any(n < 1 or n & n - 1 for n in numbers):
            return "tile and warps must each be two powers of two"
        if min(self.tile) < 32 or self.warp_tile[0] < 16 or self.warp_tile[1] < 32:
            return "a tile must be at least 32 by 32, and a warp's part of it at least 16 by 32"
        if self.threads > min(self.tile) * 4 or self.threads > 1024:
            return f"{self.threads} threads are too many for this tile"
        room, stage_bytes = chip.shared_bytes, self.stage_bytes(Operands.of(product, chip))
        if self.stages < 2 or self.stages * stage_bytes > room:
            return f"stages must be 2 or more, and fit in {room} bytes of shared memory"
        if self.warp_tile[0] * (self.tile[1] + 8) * byte_width(product.summed) > room:
            return "a warp's rows of the tile must fit in shared memory"
        return "blocks must be 1 or more" if self.blocks < 1 else None


def fewest_steps(operands: Operands) -> int:
    """Along K, for a block to be worth handing its sums over."""
    return 16 if operands.cores and not operands.is_split else 8


def tilings(product: Product, chip: Chip, wide_copies: bool) -> list[Tiling]:
    """One for each shape of tile, the likeliest to be fastest first."""
    kernel, operands = product.kernel, Operands.of(product, chip)
    batch, m, n, k = (
        math.prod(kernel.sizes[loop] or _OPEN_SIZE for loop in loops) for loops in product.loops
    )
    steps = -(-k * byte_width(operands.element) // DEPTH_BYTES)
    member = Member.of(kernel.function)
    threads = member.threads if member and member.is_beside_tiles else None
    most_blocks = min(steps // fewest_steps(operands), _MOST_BLOCKS_FOR_A_TILE)
    most_blocks = 1 if threads else max(most_blocks, 1)
    # Each thread keeps up to 128 sums where copies need no registers, and otherwise 64.
    most_sums = 128 if operands.cores and wide_copies else 256 // byte_width(product.summed)
    rated = []
    for (rows, columns), rate in _SHAPES.items():
        tiles = batch * -(-m // rows) * -(-n // columns)
        blocks = max(min(2 * PROCESSORS // tiles, most_blocks), 1)
        waves = -(-tiles * blocks // PROCESSORS)
        time = rows * columns * (waves * (steps / blocks + 4) / rate + blocks - 1)
        warps = [2, 2 if columns > 32 else 1]
        while rows * columns > most_sums * WARP * warps[0] * warps[1]:
            warps[0] *= 2
        tiling = Tiling([rows, columns], warps, 2, most_blocks if None in kernel.sizes else blocks)
        if not chip.is_turing:
            room = chip.shared_bytes // (1 if tiling.threads >= _LARGE_BLOCK else 2)
            tiling = replace(tiling, stages=min(room // tiling.stage_bytes(operands), 4))
        fits = tiling.threads == threads if threads else tiling.threads <= _LARGE_BLOCK
        if fits and not tiling.fault(product, chip):
            rated.append((time, tiling))
    return [tiling for _, tiling in sorted(rated, key=lambda pair: pair[0])]
