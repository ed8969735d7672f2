"""Interpolation, one dimension at a time.

PyTorch's rules subtract neighbours, which turns an infinity into NaN, and round uint8 otherwise
than its kernels do. Weights are rounded step by step as in those kernels: beside an infinity, a
weight of zero gives NaN, and the least other weight gives an infinity.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

from .. import primitives
from .registry import along, decomposes, take_along, wide

aten = torch.ops.aten


def _fma(x: Any, *others: Any) -> Any:
    return primitives.fma(x, *(n if torch.is_tensor(n) else x.new_full((), n) for n in others))


def _triangle(distance: Any) -> Any:
    return (1 - distance.abs()).clamp_min(0)


def _near(a: float, d: Any) -> Any:
    return _fma(_fma(d, a + 2, -(a + 3)) * d, d, 1)


def _far(a: float, d: Any) -> Any:
    return _fma(_fma(_fma(d, a, -5 * a), d, 8 * a), d, -4 * a)


def cubic(a: float, distance: Any) -> Any:
    """Keys's filter."""
    d = distance.abs()
    return torch.where(d < 1, _near(a, d), torch.where(d < 2, _far(a, d), 0))


def _neighbours(taps: int, size: Any, centres: Any, scale: Any, aligned: bool) -> tuple[Any, Any]:
    """For each element of the result, a row of places and a row of their weights."""
    source = (centres - 0.5) * scale if aligned else _fma(centres, scale, -0.5)
    source = source.clamp_min(0) if taps == 2 else source
    before = source.float().floor().clamp_max(size - 1)  # in f32 even for f64
    steps = torch.arange(1 - taps // 2, 1 + taps // 2)
    part = (source - before).clamp(0, 1)
    if taps == 2:
        weights = torch.where(steps == 0, 1 - part, part)
    else:
        nearest = torch.where(steps > 0, 1 - part, part)
        is_near = (steps == 0) | (steps == 1)
        weights = torch.where(is_near, _near(-0.75, nearest), _far(-0.75, nearest + 1))
    return (before.long() + steps).clamp(0, size - 1), weights


def _footprint(taps: int, size: Any, centres: Any, scale: Any, aligned: bool) -> tuple[Any, Any]:
    """With antialiasing the filter widens by the scale. A short row ends in places of -1."""
    stretch = torch.sym_max(scale, 1.0)
    middle, reach = centres * scale, taps / 2 * stretch
    places = _rounded(middle - reach).clamp_min(0) + torch.arange(math.ceil(reach) * 2 + 1)
    is_past = places >= _rounded(middle + reach).clamp_max(size)
    offset, shrink = places - middle, middle.new_full((), stretch).reciprocal()
    is_f32 = middle.dtype == torch.float32  # whose kernel takes this step in f64
    distance = _fma(offset, shrink, shrink / 2) if is_f32 else (offset + 0.5) * shrink
    weights = (_triangle(distance) if taps == 2 else cubic(-0.5, distance)).masked_fill(is_past, 0)
    total = weights.sum(1, keepdim=True)
    return places.masked_fill(is_past, -1), weights / total.masked_fill(total == 0, 1)


def _rounded(x: Any) -> Any:
    """Halves go up. Adding a half first would itself round."""
    return x.floor().long() + (x - x.floor() >= 0.5)


def _in_fixed_point(places: Any, weights: Any) -> tuple[Any, Any]:
    """Weights of 16 bits, one for each distinct place, and how many of the bits are a fraction."""
    is_same = places.unsqueeze(2) == places.unsqueeze(1)
    merged = (weights.unsqueeze(1) * is_same).sum(2).masked_fill(is_same.tril(-1).any(2), 0)
    bits = (merged.amax() * (2 << torch.arange(22)) + 0.5 < 2**15).sum()
    scaled = merged * 2**bits
    return (scaled + 0.5 * scaled.sign()).int(), bits.int()


def _in_16_bits(weights: Any, dtype: Any, counts: Any) -> Any:
    """Only the bilinear kernel for small results keeps its weights in f32."""
    rounded = weights.to(dtype)
    if weights.shape[1] != 2:
        return wide(rounded)
    if len(counts) == 2 and statically_known_true(sum(counts) <= 128):
        return weights
    second = rounded[:, 1:]
    return wide(torch.where(torch.arange(2) == 0, 1 - second, second))


def _resize(
    find: Callable[..., Any], taps: int, x: Any, counts: Any, aligned: bool, *factors: Any
) -> Any:
    is_bytes = x.dtype == torch.uint8
    result = wide(x)
    for n, count in reversed(list(enumerate(counts))):
        dim, size = 2 + n, x.shape[2 + n]
        is_unchanged = isinstance(size, int) and isinstance(count, int) and size == count
        if is_unchanged and (is_bytes or find is _footprint):
            continue
        is_unchanged &= taps == 2
        if aligned:
            scale = (size - 1) / torch.sym_max(count - 1, 1) * torch.sym_min(count - 1, 1)
        else:
            scale = 1 / factors[n] if factors[n:] and factors[n] else size / count
        centres = torch.arange(count).to(torch.float64 if is_bytes else result.dtype) + 0.5
        places, weights = find(
            taps, size, centres.unsqueeze(1), 1 if is_unchanged else scale, aligned
        )
        if is_unchanged:
            places = places[:, :1].expand(places.shape)
        elif taps == 2 and find is _neighbours and not isinstance(size - count, int):
            own = torch.arange(count).unsqueeze(1)
            places = torch.where(torch.full([], size - count) == 0, own, places)
        if is_bytes:
            weights, bits = _in_fixed_point(places, weights)
        elif x.dtype != result.dtype and find is _neighbours:
            weights = _in_16_bits(weights, x.dtype, counts)
        terms = []
        for place, weight in zip(places.unbind(1), weights.unbind(1), strict=True):
            term = take_along(result, dim, place.clamp_min(0)) * along(weight, dim, x.ndim)
            is_short = find is _footprint
            terms.append(term.masked_fill(along(place < 0, dim, x.ndim), 0) if is_short else term)
        result = sum(terms[1:], terms[0])
        if is_bytes:
            result = ((result + (1 << (bits - 1))) >> bits).clamp(0, 255)
    return result.to(x.dtype).clone()


decomposes(
    aten.upsample_linear1d.default,
    aten.upsample_bilinear2d.default,
    aten.upsample_trilinear3d.default,
)(functools.partial(_resize, _neighbours, 2))
decomposes(aten._upsample_bilinear2d_aa.default)(functools.partial(_resize, _footprint, 2))
decomposes(aten._upsample_bicubic2d_aa.default)(functools.partial(_resize, _footprint, 4))
decomposes(aten.upsample_bicubic2d.default)(functools.partial(_resize, _neighbours, 4))


def _by_sizes_or_factors(operator: Any, x: Any, counts: Any, aligned: bool, factors: Any) -> Any:
    if counts is None:
        counts = [torch.sym_int(n * f) for n, f in zip(x.shape[2:], factors, strict=True)]
    return operator(x, counts, aligned, *(factors or ()))


for _name in ("linear1d", "bilinear2d", "bicubic2d", "trilinear3d"):
    _packet = getattr(aten, f"upsample_{_name}")
    decomposes(_packet.vec)(functools.partial(_by_sizes_or_factors, _packet.default))
