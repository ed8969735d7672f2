"""Picks a kernel's schedule by its kind."""

from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

from scons_mlir.analysis.kernel import WIDEST_LOAD, Attention, Kernel
from scons_mlir.backends.cuda.attention.tiling import KEYS, QUERIES, best_tiling
from scons_mlir.backends.cuda.chip import Chip
from scons_mlir.backends.cuda.products.operands import Operands
from scons_mlir.backends.cuda.products.tiling import Tiling, tilings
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
        best, *others = map(partial(_tiles, product, self.chip), self._tilings(product))
        return replace(best, alternatives=[*others[:3], untiled])

    def _tilings(self, product: Product) -> list[Tiling]:
        from scons_mlir.backends.cuda.products.panel import Layout

        factors = product.left, product.right
        runs = (Layout.of(product, factor).run * factor.walk.width for factor in factors)
        element = Operands.of(product, self.chip).element
        are_copied = not self.chip.is_turing and all(each.element == element for each in factors)
        return tilings(product, self.chip, are_copied and min(runs) == WIDEST_LOAD)


def _key_blocks(kernel: Attention, chip: Chip) -> Schedule:
    best = best_tiling(kernel, chip)
    tried = {"queries": QUERIES, "keys": KEYS, "blocks": (2 * best.blocks, best.blocks // 2, 1)}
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
    return Schedule(SCHEDULES / "tiles.mlir", asdict(tiling), choices)
