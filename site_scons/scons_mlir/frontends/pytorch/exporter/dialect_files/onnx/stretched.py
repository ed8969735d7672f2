"""ONNX's ways to pool and to resize, which torch-mlir writes as aten ops with odd arguments."""

import math
from typing import Any

import torch

from ...decompositions.registry import along, take_along, wide
from ...refusal import Refusal
from ..reading import Like

RESIZE = "aten.__interpolate.size_list_scale_list"
CUBIC = -0.75


def average_pool(
    x: Any, kernel: Any, steps: Any, pads: Any, ceil: bool, counts_pads: bool, override: Any = None
) -> Any:
    """The dilations follow the strides, and the pads at the ends those at the starts."""
    rank, total, divisor = len(kernel), wide(x), torch.ones(())
    for n, (length, size) in enumerate(zip(kernel, x.shape[2:], strict=True)):
        stride, gap = steps[n], steps[rank + n] if steps[rank:] else 1
        before, after = pads[n], pads[n - rank]
        count = (size + before + after - gap * (length - 1) - 1 + ceil * (stride - 1)) // stride + 1
        if ceil:  # no window starts in the padding at the end
            count = torch.sym_min(count, (size + before - 1) // stride + 1)
        places = torch.arange(count)[:, None] * stride + torch.arange(length) * gap - before
        is_inside = (places >= 0) & (places < size)
        windows = take_along(total, n + 2, places.clamp_min(0).clamp_max(size - 1))
        total = windows.where(is_inside[(..., *[None] * (rank - n - 1))], 0).sum(n + 3)
        counted = places < size + after if counts_pads else is_inside
        divisor = divisor * along(counted.sum(1), n, rank)
    return (total / (override or divisor)).to(x.dtype)


def resize(like: Like, x: Any, counts: Any, scales: Any, mode: str, aligns_corners: bool) -> Any:
    """`mode` is the method, then any `_transformation` of coordinates and `,rounding`."""
    mode, _, rounding = mode.partition(",")
    method, _, transformation = mode.partition("_")
    if aligns_corners:
        transformation = "align_corners"
    transformation = transformation or ("asymmetric" if method == "nearest" else "half_pixel")
    if method != "nearest" and not x.is_floating_point():
        raise Refusal("Integers can be resized only to the nearest. Cast them to floats.")
    result = x if method == "nearest" else wide(x)
    for dim, size in enumerate(x.shape[2:], 2):
        if counts:
            count = counts[dim - 2]
            ratio = count, size
        else:
            scale = scales[dim - 2]
            count = (like.sizes or ())[dim] or torch.sym_int(size * scale)
            ratio = scale.as_integer_ratio() if isinstance(scale, float) else (scale, 1)
        top, bottom = coordinates(transformation, size, count, *ratio)
        if method == "nearest":
            places = rounded(rounding or "floor", top, bottom)
            result = take_along(result, dim, places.clamp_min(0).clamp_max(size - 1))
        else:
            result = interpolated(result, dim, CUBIC if method == "cubic" else None, top, bottom)
    return result.to(x.dtype)


def coordinates(transformation: str, size: Any, count: Any, up: Any, down: Any) -> tuple[Any, Any]:
    """Each result's place in the input, as a fraction, so that ties are exact."""
    dtype = torch.float64 if isinstance(up, torch.SymFloat) else torch.int64
    steps = torch.arange(count).to(dtype)
    size, count, up, down = (torch.full([], n, dtype=dtype) for n in (size, count, up, down))
    centres = (2 * steps + 1) * down - up
    match transformation:
        case "asymmetric":
            return steps * down, up
        case "half_pixel":
            return centres, 2 * up
        case "pytorch_half_pixel":
            return centres.where(count > 1, 0), 2 * up
        case "half_pixel_symmetric":
            return centres + size * up - count * down, 2 * up
        case "align_corners":
            return steps * (size - 1), (count - 1).clamp_min(1)
    raise Refusal(f"The transformation {transformation} is not supported. Use half_pixel.")


def rounded(rounding: str, top: Any, bottom: Any) -> Any:
    if rounding.startswith("round_prefer"):  # to one side, from half a step to the other
        top, bottom = 2 * top + (bottom if rounding.endswith("ceil") else -bottom), 2 * bottom
    is_down = rounding in ("floor", "round_prefer_ceil")
    return (top // bottom if is_down else -(-top // bottom)).long()


def interpolated(
    x: Any,
    dim: int,
    cubic: float | None,
    top: Any,
    bottom: Any,
    shrink: float = 1,
    excludes_outside: bool = False,
) -> Any:
    """`cubic` is that kernel's coefficient. A `shrink` below 1 widens the kernel, to antialias."""
    below = top // bottom
    fraction = (top - below * bottom).to(x.dtype) / bottom.to(x.dtype)
    reach = math.ceil((1 if cubic is None else 2) / shrink)
    total = weights = 0
    for offset in range(1 - reach, reach + 1):
        distance, places = (fraction - offset).abs() * shrink, below.long() + offset
        if cubic is None:
            weight = (1 - distance).clamp_min(0)
        else:
            near = ((cubic + 2) * distance - (cubic + 3)) * distance * distance + 1
            far = (((distance - 5) * distance + 8) * distance - 4) * cubic
            weight = torch.where(distance <= 1, near, far.where(distance < 2, 0))
        inside = places.clamp_min(0).clamp_max(x.shape[dim] - 1)
        weight = weight.where(inside == places, 0) if excludes_outside else weight
        total, weights = (
            total + take_along(x, dim, inside) * along(weight, dim, x.ndim),
            weights + weight,
        )
    return total / along(weights, dim, x.ndim) if shrink < 1 or excludes_outside else total
