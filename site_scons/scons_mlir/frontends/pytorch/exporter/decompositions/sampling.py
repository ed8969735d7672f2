"""grid_sample. PyTorch has no rule for volumes, and that for planes misplaces NaN coordinates."""

import itertools
import math
from typing import Any

import torch

from .registry import along, decomposes, wide
from .resizing import cubic

aten = torch.ops.aten
_BILINEAR, _NEAREST, _BICUBIC = range(3)
_ZEROS, _BORDER, _REFLECTION = range(3)


def _padded(place: Any, size: Any, padding: int, aligned: bool, rank: int) -> Any:
    """Moved inside the image, unless there are zeros around it."""
    if padding == _ZEROS:
        return place
    if padding == _REFLECTION:
        edge, period = (0, 2 * (size - 1)) if aligned else (-0.5, 2 * size)
        rest = (place - edge).abs().fmod(period)
        place = torch.minimum(rest, period - rest) + edge
    # PyTorch's two kernels send NaN to opposite ends.
    return place.clamp(0, size - 1).masked_fill(place.isnan(), 0 if rank == 2 else size - 1)


@decomposes(aten.grid_sampler_2d.default, aten.grid_sampler_3d.default)
def _sample(x: Any, grid: Any, mode: int, padding: int, aligned: bool) -> Any:
    rank, sizes = x.ndim - 2, x.shape[2:]

    def taps(coordinate: Any, size: Any) -> list[tuple[Any, Any, Any]]:
        """Along one dimension: each one's place, its weight and whether it is in the image."""
        place = (coordinate + 1) / 2 * (size - 1) if aligned else ((coordinate + 1) * size - 1) / 2
        if mode == _BICUBIC:
            around = [place.floor() + step for step in range(-1, 3)]
            weights = [
                cubic(-0.75, place - each).where(place.isfinite(), math.nan) for each in around
            ]
            around = [_padded(each, size, padding, aligned, rank) for each in around]
        else:
            place = _padded(place, size, padding, aligned, rank)
            around = [place.round()] if mode == _NEAREST else [place.floor(), place.floor() + 1]
            weights = [1] if mode == _NEAREST else [around[1] - place, place - around[0]]
        inside = [(each >= 0) & (each < size) for each in around]
        places = [each.where(is_in, 0).long() for each, is_in in zip(around, inside, strict=True)]
        return list(zip(places, weights, inside, strict=True))

    images = [along(torch.arange(x.shape[dim]), dim, x.ndim) for dim in (0, 1)]
    coordinates = wide(grid).unsqueeze(1).unbind(-1)[::-1]
    terms = []
    for corner in itertools.product(*map(taps, coordinates, sizes)):
        places, weights, inside = zip(*corner, strict=True)
        value, weight = wide(aten._unsafe_index(x, [*images, *places])), math.prod(weights)
        is_inside = math.prod(inside[1:], start=inside[0])
        term = value.where(is_inside, 0) * weight
        terms.append(term if rank == 2 else term.where(is_inside, 0))
    return sum(terms[1:], terms[0]).to(x.dtype)
