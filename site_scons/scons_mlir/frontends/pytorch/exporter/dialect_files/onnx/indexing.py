"""Operators that move elements. An index may be negative, and one out of range is an error."""

import math
from typing import Any

import torch
import torch.nn.functional as F

from ... import primitives
from ...decompositions.registry import along
from ...refusal import Refusal
from .registry import lowers

_REDUCTIONS = {"add": "sum", "mul": "prod", "max": "amax", "min": "amin", "mean": "mean"}


def _wrapped(indices: Any, size: Any) -> Any:
    return torch.where(indices < 0, indices + size, indices).long()


@lowers("Gather")
def _gather(x: Any, indices: Any, *, axis: int = 0) -> Any:
    """torch-mlir's reshapes its result in a way that never fuses."""
    picked = x[(*[slice(None)] * (axis % x.ndim), indices.long()[None])]
    return picked.squeeze(axis % x.ndim)


@lowers("GatherElements")
def _gather_elements(x: Any, indices: Any, *, axis: int = 0) -> Any:
    return x.gather(axis, _wrapped(indices, x.shape[axis]))


@lowers("GatherND")
def _gather_tuples(x: Any, indices: Any, *, batch_dims: int = 0) -> Any:
    batches = (along(torch.arange(x.shape[n]), n, indices.ndim - 1) for n in range(batch_dims))
    return x[(*batches, *indices.unbind(-1))]


@lowers("ScatterElements")
def _scatter_elements(
    x: Any, indices: Any, updates: Any, *, axis: int = 0, reduction: str = "none"
) -> Any:
    places = _wrapped(indices, x.shape[axis])
    if reduction == "none":
        return x.scatter(axis, places, updates)
    return x.scatter_reduce(axis, places, updates, _REDUCTIONS[reduction])


@lowers("ScatterND")
def _scatter_tuples(x: Any, indices: Any, updates: Any, *, reduction: str = "none") -> Any:
    depth = indices.shape[-1]
    places = indices.new_zeros(indices.shape[:-1])
    for n in range(depth):
        places = places * x.shape[n] + primitives.checked_index(indices[..., n], x.shape[n], True)
    rows = x.reshape([math.prod(x.shape[:depth]), math.prod(x.shape[depth:])])
    updates = updates.reshape([places.numel(), rows.shape[1]])
    places = places.reshape([places.numel(), 1]).expand(updates.shape)
    return _scatter_elements(rows, places, updates, reduction=reduction).reshape(x.shape)


@lowers("TensorScatter")
def _write_cache(
    cache: Any, update: Any, starts: Any = None, *, axis: int = -2, mode: str = "linear"
) -> Any:
    places = along(torch.arange(update.shape[axis]), axis, cache.ndim)
    places = places if starts is None else places + along(starts, 0, cache.ndim)
    places = places % cache.shape[axis] if mode == "circular" else places
    return cache.scatter(axis, places.expand(update.shape), update)


@lowers("OneHot", known=[1])
def _one_hot(indices: Any, depth: Any, values: Any, *, axis: int = -1) -> Any:
    count = int(depth[0] if isinstance(depth, list) else depth)
    classes = along(torch.arange(count), axis, indices.ndim + 1)
    is_on = _wrapped(indices.long(), count).unsqueeze(axis) == classes
    return torch.where(is_on, values[1], values[0])


@lowers("Split", known=[1])
def _split(x: Any, lengths: Any = None, *, axis: int = 0, num_outputs: int = 0) -> Any:
    if not lengths:
        if not num_outputs:
            raise Refusal("It needs lengths or num_outputs. Convert the model to opset 18.")
        each = (x.shape[axis] + num_outputs - 1) // num_outputs
        lengths = [*[each] * (num_outputs - 1), x.shape[axis] - each * (num_outputs - 1)]
    return x.split_with_sizes(lengths, axis)


@lowers("Pad", sizes=[1], known=[3], mode=["edge", "reflect", "wrap"])
def _pad(x: Any, pads: Any, _: Any = None, axes: Any = None, *, mode: str) -> Any:
    """With its own elements. Negative pads cut them off first."""
    axes = axes or range(x.ndim)
    for axis, before, after in zip(axes, pads, pads[len(axes) :], strict=False):
        if isinstance(before, int) and isinstance(after, int) and before == after == 0:
            continue
        first = torch.sym_max(-before, 0)
        kept = x.shape[axis] - first - torch.sym_max(-after, 0)
        places = torch.arange(x.shape[axis] + before + after) - torch.sym_max(before, 0)
        if mode == "wrap":
            places = places % kept
        elif mode == "reflect":
            places = kept - 1 - (places % torch.sym_max(2 * kept - 2, 1) - kept + 1).abs()
        places = places.clamp_min(0).clamp_max(kept - 1) + first
        x = x[(*[slice(None)] * (axis % x.ndim), places)]
    return x


def _true_places(flags: Any) -> Any:
    """Of a vector, in order. How many there are is known only at run time."""
    size, counts = flags.shape[0], flags.cumsum(0)
    places = counts.new_zeros(size + 1).scatter(
        0, torch.where(flags, counts - 1, size), torch.arange(size)
    )
    torch._check((count := flags.sum().item()) >= 0)
    torch._check(count <= size)
    return places[torch.arange(count)]


@lowers("NonZero")
def _nonzero(x: Any) -> Any:
    places = _true_places(x.reshape([x.numel()]) != 0)
    return torch.stack([places // math.prod(x.shape[n + 1 :]) % x.shape[n] for n in range(x.ndim)])


@lowers("Compress")
def _compress(x: Any, condition: Any, *, axis: int | None = None) -> Any:
    x = x.reshape([x.numel()]) if axis is None else x
    return x.index_select(axis or 0, _true_places(condition))


@lowers("Tile", sizes=[1])
def _tile(x: Any, repeats: Any) -> Any:
    return x.repeat(repeats)


@lowers("TopK", sizes=[1])
def _top(x: Any, k: Any, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> Any:
    return x.topk(k[0], axis, bool(largest))


@lowers("DepthToSpace", mode=["CRD"])
def _depth_to_space(x: Any, *, blocksize: int, mode: str) -> Any:
    return F.pixel_shuffle(x, blocksize)
