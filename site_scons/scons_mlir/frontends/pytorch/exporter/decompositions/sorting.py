"""Operators that sort, or that search in what is sorted."""

import functools
import math
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

from .. import primitives
from .registry import decomposes, positions, take_along

aten = torch.ops.aten
#: With no more members than this, comparing with each is faster than a search.
_FEW_MEMBERS = 64


def _first(x: Any, dim: int, count: Any, descending: bool) -> Any:
    """The values and places that a sort begins with. A `count` of None is all."""
    if not x.ndim:
        return x.clone(), torch.zeros((), dtype=torch.int64)
    count = x.shape[dim] if count is None else count
    places = primitives.first_in_order(x, dim % x.ndim, count, descending)
    return primitives.unchecked_gather(x, dim, places), places


@decomposes(aten.sort.default)
def _sort(x: Any, dim: int = -1, descending: bool = False) -> Any:
    return _first(x, dim, None, descending)


@decomposes(aten.sort.stable)
def _sort_stably(x: Any, *, stable: Any, dim: int = -1, descending: bool = False) -> Any:
    """Every sort is stable here."""
    return aten.sort.default(x, dim, descending)


@decomposes(aten.topk.default)
def _top(x: Any, k: Any, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    return _first(x, dim, k, largest)


def _pick(ordered: Any, dim: int, rank: Any, keepdim: bool) -> Any:
    """The value and place that have this rank in each row of a sort's results."""
    picked = (each.gather(dim, rank) for each in ordered)
    return tuple(each if keepdim else each.squeeze(dim) for each in picked)


@decomposes(aten.kthvalue.default)
def _kth(x: Any, k: Any, dim: int = -1, keepdim: bool = False) -> Any:
    if not x.ndim:
        return _sort(x)
    picked = (each.narrow(dim, k - 1, 1) for each in _first(x, dim, k, False))
    return tuple(each if keepdim else each.squeeze(dim) for each in picked)


def _median(skips_nans: bool, x: Any, dim: Any = None, keepdim: bool = False) -> Any:
    """The lower of the middle two. NaNs are sorted last."""
    if dim is None:
        if x.numel() == 0:
            return torch.full((), torch.nan).to(x.dtype)
        return _median(skips_nans, x.flatten(), 0)[0]
    if not x.ndim:
        return _sort(x)
    numbers = (~x.isnan()).sum(dim, keepdim=True)
    rank = (numbers - 1).clamp_min(0) >> 1
    if not skips_nans:
        rank = torch.where(numbers < x.shape[dim], numbers, rank)
    return _pick(x.sort(dim), dim, rank, keepdim)


decomposes(aten.median.default, aten.median.dim)(functools.partial(_median, False))
decomposes(aten.nanmedian.default, aten.nanmedian.dim)(functools.partial(_median, True))


@decomposes(aten.mode.default)
def _mode(x: Any, dim: int = -1, keepdim: bool = False) -> Any:
    """The least of the commonest values, at its last place."""
    if not x.ndim:
        return _sort(x)
    ordered = x.sort(dim)
    values, steps = ordered[0], positions(x, dim)
    starts = torch.where(values != values.roll(1, dim), steps, 0).cummax(dim)[0]
    return _pick(ordered, dim, (steps - starts).argmax(dim, keepdim=True), keepdim)


@decomposes(aten.searchsorted.Tensor, aten.searchsorted.Scalar)
def _search(
    ordered: Any,
    values: Any,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Any = None,
) -> Any:
    """A binary search with PyTorch's probes, so that it also agrees where there are NaNs."""
    if not torch.is_tensor(values):
        values = torch.scalar_tensor(values, dtype=torch.result_type(ordered, values))
    ordered = ordered if sorter is None else ordered.gather(-1, sorter)
    size = ordered.shape[-1]
    low = torch.zeros_like(values, dtype=torch.int64)
    high = low + size
    for _ in range(size.bit_length() if isinstance(size, int) else 32):
        middle = (low + high) >> 1
        inside = middle.clamp_max(size - 1)
        probe = take_along(ordered, 0, inside) if ordered.ndim == 1 else ordered.gather(-1, inside)
        is_before = probe > values if right or side == "right" else probe >= values
        low = torch.where(is_before | (low == high), low, middle + 1)
        high = torch.where(is_before, middle, high)
    return low.int() if out_int32 else low


@decomposes(aten.bucketize.Tensor, aten.bucketize.Scalar)
def _bucketize(values: Any, boundaries: Any, **options: Any) -> Any:
    return _search(boundaries, values, **options)


@decomposes(aten.isin.Tensor_Tensor)
def _is_in(x: Any, members: Any, *, assume_unique: bool = False, invert: bool = False) -> Any:
    if statically_known_true(members.numel() <= _FEW_MEMBERS):
        found = (x.unsqueeze(-1) == members.flatten()).any(-1)
    else:
        common = torch.result_type(x, members)
        x, ordered = x.to(common), members.flatten().to(common).sort()[0]
        # NaNs come last, where they must not mislead the search. Nor may it end past them.
        keys = ordered.where(ordered == ordered, math.inf) if common.is_floating_point else ordered
        places = _search(keys, x)
        padded = aten.constant_pad_nd(ordered, [0, 1], 0)
        found = (take_along(padded, 0, places) == x) & (places < ordered.shape[0])
    return ~found if invert else found
