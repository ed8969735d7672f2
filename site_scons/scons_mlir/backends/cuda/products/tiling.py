"""The parameters of a tiled product."""

from __future__ import annotations

import math
import operator
from dataclasses import dataclass, replace

from scons_mlir.backends.cuda.chip import Chip
from scons_mlir.backends.cuda.code import WARP
from scons_mlir.backends.cuda.products.operands import Operands
from scons_mlir.backends.gpu.product import HALVES, Product
from scons_mlir.ir import Op, attributes
from scons_mlir.ir.syntax import read_dictionary
from scons_mlir.ir.types import byte_width

#: On a kernel, from its schedule.
TILES = "scons_mlir.tiles"
#: After each row of sums in shared memory, so that neighbouring rows start in other banks.
PADDING = 8  # elements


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
    #: Whether every four warps multiply together, with wgmma.
    warpgroups: bool = False

    @staticmethod
    def of(kernel: Op) -> Tiling:
        given = read_dictionary(kernel.attributes[TILES] or "")[0]

        def numbers(name: str) -> list[int]:
            return attributes.integers(given.get(name)) or [0]

        counts = numbers("stages")[0], numbers("blocks")[0]
        return Tiling(numbers("tile"), numbers("warps"), *counts, given.get("warpgroups") == "true")

    @property
    def threads(self) -> int:
        return WARP * self.warps[0] * self.warps[1]

    @property
    def warp_tile(self) -> tuple[int, int]:
        return self.tile[0] // self.warps[0], self.tile[1] // self.warps[1]

    @property
    def depth_bytes(self) -> int:
        """Of each line of a factor, in each step."""
        return 128 if self.warpgroups else 64

    def stage_bytes(self, operands: Operands) -> int:
        return self.depth_bytes * sum(map(operator.mul, self.tile, operands.room))

    def fewest_steps(self, operands: Operands) -> int:
        """Along K, for a block to be worth handing its sums over."""
        return (1024 if operands.cores and not operands.is_split else 512) // self.depth_bytes

    def with_room_for(self, operands: Operands, chip: Chip) -> Tiling:
        """A schedule suits wide and split factors too, with as many of its stages as then fit."""
        fitting = chip.shared_bytes // max(self.stage_bytes(operands), 1)
        return replace(self, stages=min(self.stages, fitting)) if max(operands.room) > 1 else self

    def fault(self, product: Product, chip: Chip) -> str | None:
        numbers = [*self.tile, *self.warps]
        if len(self.tile) != 2 or len(self.warps) != 2 or any(n < 1 or n & n - 1 for n in numbers):
            return "tile and warps must each be two powers of two"
        if min(self.tile) < 32 or self.warp_tile[0] < 16 or self.warp_tile[1] < 32:
            return "a tile must be at least 32 by 32, and a warp's part of it at least 16 by 32"
        if self.threads > (most := min(min(self.tile) * 4, 1024)):
            return f"{self.threads} threads are too many: this tile's shorter side allows {most}"
        operands = Operands.of(product, chip)
        if self.warpgroups:
            if not chip.has_warpgroups or operands.cores not in HALVES:
                return "warpgroups need target=sm_90a, and a product that is in f16 or bf16"
            if self.warp_tile != (16, self.tile[1]) or min(self.tile) < 64 or max(self.tile) > 256:
                return "in warpgroups, a tile's sides are 64 to 256, and a warp takes 16 whole rows"
            if math.prod(self.tile) > 128 * 256:
                return "the sums of this tile do not fit in a block's registers"
        room, stage_bytes = chip.shared_bytes, self.stage_bytes(operands)
        if self.stages < 2 or self.stages * stage_bytes > room:
            return f"stages must be 2 or more, and fit in {room} bytes of shared memory"
        if self.warp_tile[0] * (self.tile[1] + PADDING) * byte_width(product.summed) > room:
            return "a warp's rows of the tile must fit in shared memory"
        return "blocks must be 1 or more" if self.blocks < 1 else None
