"""Reductions and scans, from the few that `linalg` lowers."""

import functools
import math
from typing import Any

import torch

from .. import primitives
from .registry import decomposes, positions, wide

aten = torch.ops.aten


def _dims(x: Any, dim: Any) -> list[int]:
    return list(dim or range(x.ndim)) if x.ndim else []


@decomposes(aten.mean.default, aten.mean.dim)
def _mean(x: Any, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Any:
    dims, x = _dims(x, dim), x.to(dtype or x.dtype)
    return (wide(x).sum(dims, keepdim) / math.prod(x.shape[d] for d in dims)).to(x.dtype)


@decomposes(aten.var_mean.correction)
def variance_and_mean(
    x: Any, dim: Any = None, *, correction: Any = None, keepdim: bool = False
) -> Any:
    """torch-mlir would take them in f64."""
    dims = _dims(x, dim)
    mean = wide(x).mean(dims, keepdim=True)
    centred = wide(x) - mean
    count = math.prod(x.shape[d] for d in dims) - (1 if correction is None else correction)
    variance = (centred * centred).sum(dims, keepdim=keepdim) / torch.sym_max(count, 0)
    return variance.to(x.dtype), (mean if keepdim else mean.squeeze(dims)).to(x.dtype)


@decomposes(aten.var.correction)
def _variance(x: Any, dim: Any = None, **options: Any) -> Any:
    return variance_and_mean(x, dim, **options)[0]


def _quantify(operator: Any, x: Any, dim: Any = None, keepdim: bool = False) -> Any:
    """Here an empty list of dimensions means none."""
    truths = x.bool()
    if dim != [] and x.ndim:
        dims = [dim] if isinstance(dim, int) else _dims(x, dim)
        if any(x.shape[d] == 0 for d in dims):  # which amax and amin refuse
            truths = truths.sum(dims, keepdim) == (operator is torch.amax)
        else:
            truths = operator(truths, dims, keepdim)
    return truths.to(torch.uint8 if x.dtype == torch.uint8 else torch.bool).clone()


decomposes(aten.any.default, aten.any.dim, aten.any.dims)(functools.partial(_quantify, torch.amax))
decomposes(aten.all.default, aten.all.dim, aten.all.dims)(functools.partial(_quantify, torch.amin))


def extreme_and_place(operator: Any, x: Any, dim: int, keepdim: bool = False) -> Any:
    """The place is that of the first NaN, or else of the first extreme."""
    if not x.ndim:
        return x.clone(), torch.zeros((), dtype=torch.int64)
    extreme = operator(x, dim, True)
    found = torch.where((x == extreme) | x.isnan(), positions(x, dim), x.shape[dim] - 1)
    return extreme if keepdim else extreme.squeeze(dim), found.amin(dim, keepdim)


def _place(operator: Any, x: Any, dim: Any = None, keepdim: bool = False) -> Any:
    if dim is None:
        return extreme_and_place(operator, x.flatten(), 0)[1].view([1] * x.ndim * keepdim)
    return extreme_and_place(operator, x, dim, keepdim)[1]


decomposes(aten.max.dim)(functools.partial(extreme_and_place, torch.amax))
decomposes(aten.min.dim)(functools.partial(extreme_and_place, torch.amin))
decomposes(aten.argmax.default)(functools.partial(_place, torch.amax))
decomposes(aten.argmin.default)(functools.partial(_place, torch.amin))


def _scan(combine: str, x: Any, dim: int) -> Any:
    return primitives.scan(x, dim % x.ndim, combine) if x.ndim else x.clone()


def _accumulate(combine: str, x: Any, dim: int, *, dtype: Any = None) -> Any:
    return _scan(combine, x.to(dtype or (x.dtype if x.is_floating_point() else torch.int64)), dim)


def _running_extreme(combine: str, x: Any, dim: int) -> Any:
    """The place is that of the last NaN, or else of the last extreme."""
    extremes = _scan(combine, x, dim)
    places = positions(x, dim) if x.ndim else 0
    return extremes, _scan("amax", torch.where((x == extremes) | x.isnan(), places, 0), dim)


decomposes(aten.cumsum.default)(functools.partial(_accumulate, "sum"))
decomposes(aten.cumprod.default)(functools.partial(_accumulate, "prod"))
decomposes(aten.logcumsumexp.default)(functools.partial(_scan, "logsumexp"))
decomposes(aten.cummax.default)(functools.partial(_running_extreme, "amax"))
decomposes(aten.cummin.default)(functools.partial(_running_extreme, "amin"))


@decomposes(aten.histc.default)
def _histogram(x: Any, bins: int = 100, min: Any = 0, max: Any = 0) -> Any:
    values = wide(x).flatten()
    low, high = (values.new_full((), bound) for bound in (min, max))
    if min == max and values.numel():
        low, high = values.amin(), values.amax()
        aten._assert_async(low.isfinite() & high.isfinite(), "the range of histc is not finite")
    is_point = (low == high).to(values.dtype)
    low, high = low - is_point, high + is_point
    places = ((values - low) * bins / (high - low)).long().clamp_max(bins - 1)
    counted = (values >= low) & (values <= high)
    zeros, one = places.new_zeros(bins), places.new_ones(1)
    return primitives.scatter(zeros, 0, places.where(counted, -1), one, "sum").to(x.dtype)
