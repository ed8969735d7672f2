"""Matrix products. PyTorch's rules multiply by one, and torch-mlir misreads narrow integers."""

import functools
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

from .registry import decomposes, signed, wide

aten = torch.ops.aten


def _product(operator: Any, left: Any, right: Any) -> Any:
    if statically_known_true(left.shape[-1] == 0):
        return left.new_zeros([*left.shape[:-1], right.shape[-1]])
    if (widened := signed(left)) is left:
        return NotImplemented
    return operator(widened, signed(right)).to(left.dtype)


for _operator in (aten.mm.default, aten.bmm.default):
    decomposes(_operator)(functools.partial(_product, _operator))


@decomposes(aten._int_mm.default)
def _product_of_bytes(left: Any, right: Any) -> Any:
    return left.int() @ right.int()


def _plus(bias: Any, product: Any, beta: Any, alpha: Any) -> Any:
    if not bias.is_floating_point():
        alpha, beta = int(alpha), int(beta)
    product = product if alpha == 1 else product * alpha
    total = product if beta == 0 else product + (bias if beta == 1 else wide(bias) * beta)
    return total.to(bias.dtype)


@decomposes(aten.addmm.default, aten.baddbmm.default, aten.addmv.default)
def _add_product(bias: Any, left: Any, right: Any, *, beta: Any = 1, alpha: Any = 1) -> Any:
    return _plus(bias, wide(left) @ wide(right), beta, alpha)


@decomposes(aten.addbmm.default)
def _add_products(bias: Any, left: Any, right: Any, *, beta: Any = 1, alpha: Any = 1) -> Any:
    return _plus(bias, (wide(left) @ wide(right)).sum(0), beta, alpha)


@decomposes(aten.dot.default, aten.vdot.default, aten.mv.default)
def _dot(left: Any, right: Any) -> Any:
    return (wide(left) * wide(right)).sum(-1).to(left.dtype)


@decomposes(aten._trilinear.default)
def _trilinear(
    a: Any, b: Any, c: Any, new_a: Any, new_b: Any, new_c: Any, summed: Any, unroll_dim: int = 1
) -> Any:
    factors = [
        functools.reduce(torch.unsqueeze, sorted(added), wide(factor))
        for factor, added in ((a, new_a), (b, new_b), (c, new_c))
    ]
    pair = factors[0] * factors[1]
    if early := [dim for dim in summed if dim in new_c]:
        pair = pair.sum(early, keepdim=True)
    return ((pair * factors[2]).sum(summed) if summed else pair * factors[2]).to(a.dtype)


@decomposes(aten._cdist_forward.default)
def _distances(left: Any, right: Any, p: float, compute_mode: Any) -> Any:
    return torch.linalg.vector_norm(left.unsqueeze(-2) - right.unsqueeze(-3), p, -1)


@decomposes(aten._pdist_forward.default, aten.pdist.default)
def _pair_distances(x: Any, p: float = 2) -> Any:
    first, second = torch.triu_indices(x.shape[0], x.shape[0], 1)
    return torch.linalg.vector_norm(x[first] - x[second], p, -1)
