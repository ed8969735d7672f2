"""Picks a kernel's schedule by its kind."""

from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

from scons_mlir.analysis.kernel import Attention, Kernel
from scons_mlir.backends.cuda.attention.tiling import KEYS, QUERIES, best_tiling
from scons_mlir.backends.cuda.chip import Chip
from scons_mlir.backends.cuda.products.ranking import Ranking
from scons_mlir.backends.cuda.products.tiling import Tiling
from scons_mlir.backends.cuda.spread import SCHEDULES, Spread
from scons_mlir.backends.gpu.product import Product
from scons_mlir.backends.scheduling import Schedule, plain


@dataclass(frozen=True)
class PickSchedule:
    chip: Chip

    def __call__(self, kernel: Kernel) -> Schedule:
        if isinstance(kernel, Attention):
            return _key_blocks(kernel, self.chip)
        if not kernel.independent:
            return plain(kernel)
        spread = Spread(kernel)
        untiled = spread.reduction() if kernel.combiner and kernel.inputs else spread.elements()
        product = Product.of(kernel)
        if not product:
            return untiled
        best, *others = Ranking(product, self.chip).tilings()
        # A tuning file may name either template.
        others = [*others[:2], *[each for each in others[2:] if not each.warpgroups][:1]]
        tiles = partial(_tiles, product, self.chip)
        return replace(tiles(best), alternatives=[*map(tiles, others), untiled])


def _key_blocks(kernel: Attention, chip: Chip) -> Schedule:
    best = best_tiling(kernel, chip)
    tried: dict[str, Any] = {
        "queries": QUERIES,
        "keys": KEYS,
        "blocks": (2 * best.blocks, best.blocks // 2, 1),
    }
    choices = {
        name: [n for n in values if not best._replace(**{name: n}).fault(kernel, chip)]
        for name, values in tried.items()
    }
    parameters = {name: getattr(best, name) for name in tried}
    return Schedule(SCHEDULES / "key_blocks.mlir", parameters, choices)


def _tiles(product: Product, chip: Chip, tiling: Tiling) -> Schedule:
    (down, across), blocks = tiling.warps, tiling.blocks
    choices: dict[str, list[Any]] = {
        "blocks": [2 * blocks, blocks // 2, 1],
        "warps": [[2 * down, across], [down, 2 * across], [down // 2, across]],
        "stages": [2, 3, 4, 6],
    }
    for name, values in choices.items():
        values[:] = [v for v in values if not replace(tiling, **{name: v}).fault(product, chip)]
    parameters = asdict(tiling)
    name = "warpgroups.mlir" if parameters.pop("warpgroups") else "tiles.mlir"
    return Schedule(SCHEDULES / name, parameters, choices)
