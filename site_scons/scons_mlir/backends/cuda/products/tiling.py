"""The parameters of a tiled product, and how they are chosen."""

from __future__ import annotations

import math
from dataclasses import dataclass

from scons_mlir.backends.cuda.chip import Chip
from scons_mlir.backends.cuda.code import WARP
from scons_mlir.backends.gpu.marks import TF32
from scons_mlir.backends.gpu.product import Product
from scons_mlir.ir import Op, attributes
from scons_mlir.ir.syntax import read_dictionary
from scons_mlir.ir.types import byte_width

#: On a kernel, from its schedule.
TILES = "scons_mlir.tiles"
#: What a kernel may declare without the driver's leave.
SHARED_BYTES = 48 * 1024
#: Of each row of a factor, in each step.
DEPTH_BYTES = 64

#: A block's rows and columns, and about how much of the largest tile's rate it reaches.
_SHAPES = {
    (128, 128): 1.0,
    (128, 64): 0.85,
    (64, 128): 0.85,
    (64, 64): 0.7,
    (32, 64): 0.5,
    (64, 32): 0.5,
    (32, 32): 0.35,
}
_PROCESSORS = 128
#: What a loop that is left to run time counts as. Small tiles cost most where it is long.
_OPEN_SIZE = 512
#: From this many rows and columns, smaller tiles would leave tensor cores waiting for the L2 cache.
_LARGE_SIDE = 512
_MOST_BLOCKS_FOR_A_TILE = 16


@dataclass(frozen=True)
class Tiling:
    #: The rows and columns of the result that a block computes.
    tile: list[int]
    #: How its warps divide those.
    warps: list[int]
    #: The steps along K that shared memory holds at a time.
    stages: int
    #: The blocks that share a tile, each with a part of K.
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

    def fault(self, product: Product) -> str | None:
        numbers = [*self.tile, *self.warps]
        if len(self.tile) != 2 or len(self.warps) != 2 or any(n < 1 or n & n - 1 for n in numbers):
            return "tile and warps must each be two powers of two"
        if min(self.tile) < 32 or self.warp_tile[0] < 16 or self.warp_tile[1] < 32:
            return "a tile must be at least 32 by 32, and a warp's part of it at least 16 by 32"
        if self.threads > min(self.tile) * 4 or self.threads > 1024:
            return f"{self.threads} threads are too many for this tile"
        if self.stages < 2 or self.stages * sum(self.tile) * DEPTH_BYTES > SHARED_BYTES:
            return f"stages must be 2 or more, and fit in {SHARED_BYTES} bytes of shared memory"
        if self.warp_tile[0] * (self.tile[1] + 8) * byte_width(product.summed) > SHARED_BYTES:
            return "a warp's rows of the tile must fit in shared memory"
        if self.blocks < 1 or (self.blocks > 1 and None in product.kernel.sizes):
            return "blocks must be 1, or more where all sizes are fixed"
        return None


def tensor_type(product: Product, chip: Chip) -> str | None:
    """What the tensor cores multiply, if they can be used."""
    if product.halves == "f16" or (product.halves and not chip.is_turing):
        return product.halves
    allowed = TF32 in product.kernel.function.attributes and not chip.is_turing
    return "tf32" if allowed and product.summed == "f32" else None


def tilings(product: Product, chip: Chip, wide_copies: bool) -> list[Tiling]:
    """One for each shape of tile, the likeliest to be fastest first."""
    kernel, cores = product.kernel, tensor_type(product, chip)
    batch, m, n, k = (
        math.prod(kernel.sizes[loop] or _OPEN_SIZE for loop in loops) for loops in product.loops
    )
    width = byte_width(product.summed if cores in (None, "tf32") else "f16")
    steps = -(-k * width // DEPTH_BYTES)
    rated = []
    for (rows, columns), rate in _SHAPES.items():
        tiles = batch * -(-m // rows) * -(-n // columns)
        wanted = min(2 * _PROCESSORS // tiles, steps // (16 if cores else 8))
        blocks = 1 if None in kernel.sizes else min(max(wanted, 1), _MOST_BLOCKS_FOR_A_TILE)
        waves = -(-tiles * blocks // _PROCESSORS)
        time = rows * columns * (waves * (steps / blocks + 4) / rate + blocks - 1)
        if width == 2 and min(m, n) >= _LARGE_SIDE and None not in kernel.sizes:
            time = 1 / rate
        # Each thread keeps up to 128 sums where copies need no registers, and otherwise 64.
        most = 128 if cores and wide_copies else 256 // byte_width(product.summed)
        warps = [2, 2 if columns > 32 else 1]
        while rows * columns > most * WARP * warps[0] * warps[1]:
            warps[0] *= 2
        stages = 2 if chip.is_turing else min(SHARED_BYTES // ((rows + columns) * DEPTH_BYTES), 4)
        tiling = Tiling([rows, columns], warps, stages, blocks)
        if not tiling.fault(product) and tiling.threads <= 256:
            rated.append((time, tiling))
    return [tiling for _, tiling in sorted(rated, key=lambda pair: pair[0])]
