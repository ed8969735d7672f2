"""Resize, on any axes and with all its options, and GridSample."""

import ctypes
import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F

from ...decompositions.registry import along, take_along, wide
from ...refusal import Refusal
from .registry import lowers
from .stretched import CUBIC, coordinates, interpolated, rounded

#: A product that is within one part in this many of a whole number rounds to it in f32.
_ROUNDS_UP = 2**24


@lowers("Resize", known=[1, 2], sizes=[3])
def _resize(
    x: Any,
    roi: Any = None,
    scales: Any = None,
    sizes: Any = None,
    *,
    mode: str = "nearest",
    axes: Sequence[int] = (),
    antialias: int = 0,
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = CUBIC,
    exclude_outside: int = 0,
    extrapolation_value: float = 0,
    keep_aspect_ratio_policy: str = "stretch",
    nearest_mode: str = "round_prefer_floor",
) -> Any:
    axes = [axis % x.ndim for axis in axes or range(x.ndim)]
    before = [x.shape[axis] for axis in axes]
    counts, ratios = _counts(before, scales, sizes, keep_aspect_ratio_policy)
    crops = coordinate_transformation_mode == "tf_crop_and_resize"
    if mode != "nearest" and not x.is_floating_point():
        raise Refusal("Integers can be resized only to the nearest. Cast them to floats.")
    result, is_outside = x if mode == "nearest" else wide(x), torch.zeros([], dtype=torch.bool)
    for n, (axis, size, count, (up, down)) in enumerate(
        zip(axes, before, counts, ratios, strict=True)
    ):
        if crops:
            top, bottom = _cropped(size, count, roi[n], roi[n + len(axes)])
            is_outside = is_outside | along((top < 0) | (top > size - 1), axis, x.ndim)
        elif isinstance(up, int) and isinstance(down, int) and up == down:
            continue
        else:
            top, bottom = coordinates(coordinate_transformation_mode, size, count, up, down)
        if mode == "nearest":
            places = rounded(nearest_mode, top, bottom).clamp_min(0).clamp_max(size - 1)
            result = take_along(result, axis, places)
        else:
            shrink = min(int(up) / int(down), 1) if antialias else 1
            cubic = cubic_coeff_a if mode == "cubic" else None
            result = interpolated(result, axis, cubic, top, bottom, shrink, bool(exclude_outside))
    return (result.masked_fill(is_outside, extrapolation_value) if crops else result).to(x.dtype)


def _counts(before: list[Any], scales: Any, sizes: Any, policy: str) -> tuple[list[Any], list[Any]]:
    """The new sizes, and each scale as a fraction."""
    if scales:
        counts = [_scaled(size, scale) for size, scale in zip(before, scales, strict=True)]
        return counts, [float(scale).as_integer_ratio() for scale in scales]
    ratios = list(zip(sizes, before, strict=True))
    if policy == "stretch":
        return sizes, ratios
    choose = min if policy == "not_larger" else max
    up, down = choose(ratios, key=lambda ratio: ratio[0] / ratio[1])
    return [(2 * size * up + down) // (2 * down) for size in before], [(up, down)] * len(before)


def _scaled(size: Any, scale: float) -> Any:
    """ONNX's shape inference and runtimes multiply in f32."""
    if scale == int(scale):
        return size * int(scale)
    if isinstance(size, int):
        return math.floor(ctypes.c_float(size * scale).value)
    up, down = scale.as_integer_ratio()
    return (size * up * _ROUNDS_UP + size * up) // (down * _ROUNDS_UP)


def _cropped(size: Any, count: Any, start: float, end: float) -> tuple[Any, Any]:
    steps = torch.arange(count).double()
    last = torch.full([], count - 1, dtype=torch.float64)
    shares = torch.where(last > 0, steps / last, 0.5)
    return (start + shares * (end - start)) * (size - 1), torch.ones_like(last)


@lowers("GridSample")
def _sample(
    x: Any, grid: Any, *, mode: str = "linear", padding_mode: str = "zeros", align_corners: int = 0
) -> Any:
    mode = {"linear": "bilinear", "cubic": "bicubic"}.get(mode, mode)
    return F.grid_sample(x, grid.to(x.dtype), mode, padding_mode, bool(align_corners))
