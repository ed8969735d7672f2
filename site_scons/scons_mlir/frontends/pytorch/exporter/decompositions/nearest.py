"""Resizing to the nearest element. PyTorch has two kernels, which choose differently."""

import functools
from typing import Any

import torch
from torch._prims_common import is_channels_last_contiguous_or_false
from torch.fx.experimental.symbolic_shapes import statically_known_true

from .. import primitives
from .registry import along, decomposes

aten = torch.ops.aten
#: The channels-last kernel also takes any 2-D result whose height plus width is at most this.
_SMALL = 128
#: It takes no tensor for its layout that has only so many.
_FEW_CHANNELS = 3


def _places(is_exact: bool, count: Any, scale: Any, dtype: Any) -> Any:
    """The general kernel's."""
    steps = torch.arange(count).to(dtype)
    if not is_exact:
        return (steps * scale).float().long()
    centres = primitives.fma(steps + 0.5, steps.new_full((), scale), steps.new_full((), -0.5))
    return (centres.clamp_min(0) + 0.5).float().long()


def _places_by_channel(is_exact: bool, size: Any, count: Any, scale: Any) -> Any:
    """The other kernel ignores the scale where the size stays or doubles."""
    steps = torch.arange(count)
    if is_exact:
        return ((steps.float() + 0.5) * scale).long()
    scaled = (steps.float() * scale).long()
    return _either(count - size, steps, _either(count - 2 * size, steps >> 1, scaled))


def _either(number: Any, if_zero: Any, otherwise: Any) -> Any:
    """It asks nothing of a dynamic number, as the answer would be fixed."""
    if isinstance(number, int):
        return otherwise if number else if_zero
    return torch.where(torch.full([], number) == 0, if_zero, otherwise)


def _resize(is_exact: bool, x: Any, counts: Any, *factors: Any) -> Any:
    is_by_channel = x.ndim > 3 and is_channels_last_contiguous_or_false(x)
    is_by_channel = is_by_channel and not statically_known_true(x.shape[1] <= _FEW_CHANNELS)
    shortfall = torch.sym_max(_FEW_CHANNELS + 1 - x.shape[1], 0) if is_by_channel else 1
    dtype = torch.float64 if x.dtype == torch.float64 else torch.float32
    indices = []
    for n, (size, count) in enumerate(zip(x.shape[2:], counts, strict=True)):
        factor = factors[n] if factors[n:] else None
        scale = 1 / factor if factor and factor > 0 else size / count
        places = _places_by_channel(is_exact, size, count, scale)
        excess = torch.sym_max(sum(counts) - _SMALL, 0) if x.ndim == 4 else 1
        if not statically_known_true(shortfall == 0):
            places = _either(excess * shortfall, places, _places(is_exact, count, scale, dtype))
        indices.append(along(places.clamp_max(size - 1), n, len(counts)))
    result = aten._unsafe_index(x, [None, None, *indices])
    if is_by_channel:  # a later resizing will ask
        return result.movedim(1, -1).contiguous().movedim(-1, 1)
    return result


def _by_sizes_or_factors(is_exact: bool, x: Any, counts: Any, factors: Any) -> Any:
    if counts is None:
        counts = [torch.sym_int(n * f) for n, f in zip(x.shape[2:], factors, strict=True)]
    return _resize(is_exact, x, counts, *(factors or ()))


for _is_exact, _name in ((False, "upsample_nearest"), (True, "_upsample_nearest_exact")):
    for _rank in (1, 2, 3):
        _packet = getattr(aten, f"{_name}{_rank}d")
        decomposes(_packet.default)(functools.partial(_resize, _is_exact))
        decomposes(_packet.vec)(functools.partial(_by_sizes_or_factors, _is_exact))
