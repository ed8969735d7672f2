"""How a factor lies in global memory."""

from __future__ import annotations

import math
from dataclasses import dataclass

from scons_mlir.backends.gpu.product import Factor, Product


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
            inner = merged(product, factor, loops)[-1]
            stride, sizes = factor.walk.stride(inner[-1]), [product.kernel.sizes[n] for n in inner]
            length = math.prod(size or 1 for size in sizes)
            run = math.gcd(factor.walk.widest_load(inner), length) if stride == 1 else 1
            useful = min(product.kernel.count(inner), 32) / (stride or 2**20)
            ratings.append((run, useful))
        along_k = ratings[0] >= ratings[1]
        return Layout(along_k, ratings[not along_k][0])


def merged(product: Product, factor: Factor, loops: list[int]) -> list[list[int]]:
    """The loops in groups, each of which this factor walks as one."""
    groups: list[list[int]] = []
    for loop in loops:
        size, stride = product.kernel.sizes[loop], factor.walk.stride(loop)
        if groups and size and stride and factor.walk.stride(groups[-1][-1]) == size * stride:
            groups[-1].append(loop)
        else:
            groups.append([loop])
    return groups
