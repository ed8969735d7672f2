"""The reductions that torch-mlir has only for fixed sizes, and those along one axis."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F

from ... import primitives
from ...decompositions.registry import positions, wide
from .registry import lowers


@lowers("GlobalMaxPool")
def _greatest(x: Any) -> Any:
    return x.amax([*range(2, x.ndim)], keepdim=True)


@lowers("GlobalLpPool")
def _norm(x: Any, *, p: int = 2) -> Any:
    return torch.linalg.vector_norm(x, p, [*range(2, x.ndim)], keepdim=True)


@lowers("ReduceProd", known=[1])
def _product(
    x: Any,
    given: Any = None,
    *,
    axes: Sequence[int] = (),
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Any:
    axes, product = given or axes or range(0 if noop_with_empty_axes else x.ndim), x.clone()
    for axis in sorted({axis % x.ndim for axis in axes}, reverse=True):
        product = product.prod(axis, bool(keepdims))
    return product


@lowers("LRN")
def _normalize_locally(
    x: Any, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1
) -> Any:
    squares = F.pad(wide(x).movedim(1, -1).square(), [(size - 1) // 2, size // 2])
    sums = primitives.pool(squares, [size], [1], [1], "sum").movedim(-1, 1)
    return (x / (bias + alpha / size * sums) ** beta).to(x.dtype)


@lowers("CumProd", known=[1])
def _running_product(x: Any, axis: Any, **options: int) -> Any:
    return _scan(torch.cumprod, 1, x, axis, **options)


@lowers("CumSum", known=[1])
def _running_sum(x: Any, axis: Any, **options: int) -> Any:
    return _scan(torch.cumsum, 0, x, axis, **options)


def _scan(scan: Any, neutral: int, x: Any, axis: Any, exclusive: int = 0, reverse: int = 0) -> Any:
    axis = axis[0] if isinstance(axis, list) else axis
    x = x.flip(axis) if reverse else x
    if exclusive:
        x = torch.where(positions(x, axis) > 0, x.roll(1, axis), neutral)
    totals = scan(x, axis, dtype=x.dtype)
    return totals.flip(axis) if reverse else totals


@lowers("LogCumSumExp")
def _running_log_sum(x: Any, *, axis: int = 0) -> Any:
    return x.logcumsumexp(axis)


def _less_greatest(x: Any, axis: int) -> Any:
    return wide(x) - wide(x).amax(axis, keepdim=True)


@lowers("Softmax")
def _softmax(x: Any, *, axis: int = -1) -> Any:
    """PyTorch's pads a dynamic axis in case it is empty, which hides an attention."""
    powers = _less_greatest(x, axis).exp()
    return (powers / powers.sum(axis, keepdim=True)).to(x.dtype)


@lowers("LogSoftmax")
def _log_softmax(x: Any, *, axis: int = -1) -> Any:
    """The greatest term is left out of the sum, so that the others keep their digits."""
    gaps = _less_greatest(x, axis)
    others = gaps.exp().where(gaps != 0, 0).sum(axis, keepdim=True)
    ties = (gaps == 0).to(gaps.dtype).sum(axis, keepdim=True) - 1
    return (gaps - (others + ties).log1p()).to(x.dtype)
