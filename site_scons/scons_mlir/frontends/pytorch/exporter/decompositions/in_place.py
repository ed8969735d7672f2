"""Rules for a model with state. The usual ones fuse better, but they would copy a whole cache."""

from typing import Any

import torch

from .. import primitives
from .registry import RULES

aten = torch.ops.aten


def _select_scatter(x: Any, source: Any, dim: int, index: Any) -> Any:
    source, size = source.to(x.dtype).unsqueeze(dim), x.shape[dim]
    if isinstance(index, int) and isinstance(size, int):
        return x.slice_scatter(source, dim, index % size, index % size + 1)
    place = primitives.checked_index(torch.scalar_tensor(index, dtype=torch.int64), size, True)
    return x.index_copy(dim, place.view(1), source)


def _index_put(x: Any, indices: list[Any], values: Any, accumulate: bool = False) -> Any:
    """With an index for each dimension between the given ones, no dimension has to move."""
    given = {dim: index for dim, index in enumerate(indices) if index is not None}
    has_mask = any(index.dtype in (torch.bool, torch.uint8) for index in given.values())
    if not has_mask and max(given) - min(given) >= len(given):
        gaps = [dim for dim in range(max(given)) if dim not in given]
        given = {dim: index[(..., *[None] * len(gaps))] for dim, index in given.items()}
        for later, dim in enumerate(reversed(gaps)):
            given[dim] = torch.arange(x.shape[dim]).view(-1, *[1] * later)
        indices = [given[dim] for dim in sorted(given)]
    return RULES[aten.index_put.default](x, indices, values, accumulate)


IN_PLACE = {aten.select_scatter.default: _select_scatter, aten.index_put.default: _index_put}
