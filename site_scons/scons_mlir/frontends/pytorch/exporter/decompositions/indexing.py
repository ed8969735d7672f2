"""Reads and writes through indices. Each checks them, and only some count from the end."""

import functools
import math
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

from .. import primitives
from .registry import Unsupported, along, decomposes, take_along, wide

aten = torch.ops.aten
_COMBINERS = {None: "replace", "add": "sum", "multiply": "prod", "mean": "sum"}


@decomposes(aten.gather.default)
def _gather(x: Any, dim: int, index: Any, **_: Any) -> Any:
    if x.ndim and index.ndim:
        return NotImplemented
    return torch.atleast_1d(x).gather(0, torch.atleast_1d(index)).view(index.shape)


@decomposes(aten.index_select.default)
def _index_select(x: Any, dim: int, index: Any) -> Any:
    if not x.ndim:
        return x.view(1).index_select(0, index).view(())
    return NotImplemented if index.ndim else x.index_select(dim, index.view(1))


@decomposes(aten.select.int)
def _select(x: Any, dim: int, index: Any) -> Any:
    """A place that only the running program knows is checked as any other index."""
    size = x.shape[dim]
    if statically_known_true(index >= -size) and statically_known_true(index < size):
        return NotImplemented
    place = torch.scalar_tensor(index, dtype=torch.int64)
    return take_along(x, dim, primitives.checked_index(place, size, wraps=True))


@decomposes(aten.take.default)
def _take(x: Any, index: Any) -> Any:
    return take_along(x.flatten(), 0, primitives.checked_index(index, x.numel(), wraps=True))


@decomposes(aten.one_hot.default)
def _one_hot(x: Any, num_classes: Any = -1) -> Any:
    if num_classes == -1:
        return NotImplemented
    checked = primitives.checked_index(x, num_classes, wraps=False)
    return (checked.unsqueeze(-1) == torch.arange(num_classes)).long()


def _combine(x: Any, dim: int, index: Any, source: Any, reduce: Any, include_self: bool) -> Any:
    """`index` has been checked. In other dimensions, it and `source` broadcast to `x`."""
    combine = _COMBINERS.get(reduce, reduce)
    if include_self and reduce != "mean":
        return primitives.scatter(x, dim, index, source, combine)
    start, one = wide(x), torch.ones([1] * x.ndim, dtype=torch.int64)
    none = one.new_zeros([*index.shape[:dim], x.shape[dim], *index.shape[dim + 1 :]])
    counts = primitives.scatter(none, dim, index, one, "sum")
    if not include_self and combine in ("sum", "prod"):
        start = start.masked_fill(counts > 0, int(combine == "prod"))
    elif not include_self:  # an extreme may count one element twice
        start = primitives.scatter(start, dim, index, source, "replace")
    total = primitives.scatter(start, dim, index, source, combine)
    if reduce == "mean":
        rounding = None if x.is_floating_point() else "floor"
        total = total.div((counts + int(include_self)).clamp_min(1), rounding_mode=rounding)
    return total.to(x.dtype)


@decomposes(aten.scatter.src, aten.scatter.value, aten.scatter.reduce, aten.scatter.value_reduce)
@decomposes(aten.scatter_reduce.two)
def _scatter(
    x: Any, dim: int, index: Any, source: Any, reduce: Any = None, *, include_self: bool = True
) -> Any:
    """The index may be smaller than the other two in any dimension."""
    if statically_known_true(index.numel() == 0):
        return x.clone()
    if not torch.is_tensor(source):
        source = x.new_full(index.shape, source)
    whole, index, source = torch.atleast_1d(x, index, source)
    dim %= whole.ndim
    for d, size in enumerate(index.shape):
        if not statically_known_true(size == source.shape[d]):
            source = source.narrow(d, 0, size)

    def write(part: Any, d: int) -> Any:
        """Into as much of each dimension from `d` on as the index covers."""
        if d == part.ndim:
            checked = primitives.checked_index(index, part.shape[dim], wraps=False, clamps=False)
            return _combine(part, dim, checked, source, reduce, include_self)
        if d == dim or statically_known_true(part.shape[d] == index.shape[d]):
            return write(part, d + 1)
        written = write(part.narrow(d, 0, index.shape[d]), d + 1)
        return part.slice_scatter(written, d, 0, index.shape[d])

    return write(whole, 0).view(x.shape)


decomposes(aten.scatter_add.default)(functools.partial(_scatter, reduce="sum"))


def _write_slices(
    x: Any, dim: int, index: Any, source: Any, reduce: Any, include_self: bool = True
) -> Any:
    whole, source = torch.atleast_1d(x, source)
    dim %= whole.ndim
    index = primitives.checked_index(index.flatten(), whole.shape[dim], wraps=False, clamps=False)
    index = along(index, dim, whole.ndim)
    return _combine(whole, dim, index, source, reduce, include_self).view(x.shape)


decomposes(aten.index_copy.default)(functools.partial(_write_slices, reduce=None))
decomposes(aten.index_reduce.default)(_write_slices)


@decomposes(aten.index_add.default)
def _index_add(x: Any, dim: int, index: Any, source: Any, *, alpha: Any = 1) -> Any:
    scaled = source if alpha == 1 else source * source.new_full((), alpha)
    return _write_slices(x, dim, index, scaled, "sum")


@decomposes(aten.index_fill.int_Scalar, aten.index_fill.int_Tensor)
def _index_fill(x: Any, dim: int, index: Any, value: Any) -> Any:
    whole = torch.atleast_1d(x)
    index = primitives.checked_index(index.flatten(), whole.shape[dim], wraps=True)
    none, true = torch.zeros(whole.shape[dim], dtype=torch.bool), torch.ones(1, dtype=torch.bool)
    chosen = primitives.scatter(none, 0, index, true, "replace")
    return whole.masked_fill(along(chosen, dim, whole.ndim), value).view(x.shape)


@decomposes(aten.put.default)
def _put(x: Any, index: Any, source: Any, accumulate: bool = False) -> Any:
    return _index_put(x.flatten(), [index.flatten()], source.flatten(), accumulate).view(x.shape)


@decomposes(aten.index_put.default, aten._unsafe_index_put.default)
def _index_put(x: Any, indices: list[Any], values: Any, accumulate: bool = False) -> Any:
    """The indexed dimensions are brought together and merged, and so are the indices' own."""
    given = {dim: index for dim, index in enumerate(indices) if index is not None}
    if any(index.dtype in (torch.bool, torch.uint8) for index in given.values()):
        if len(given) > 1:
            raise Unsupported("A write takes a mask only as its one tensor index. Use torch.where.")
        return _put_where(x, given, values, accumulate)
    place = None
    for dim, index in given.items():
        checked = primitives.checked_index(index, x.shape[dim], wraps=True)
        place = checked if place is None else place * x.shape[dim] + checked
    assert place is not None
    first = min(given) if max(given) - min(given) < len(given) else 0
    together = list(range(first, first + len(given)))
    moved = x.movedim(list(given), together)
    before, after = moved.shape[:first], moved.shape[first + len(given) :]
    values = _fitted(values, [*before, *place.shape, *after]).to(x.dtype)
    written = primitives.scatter(
        moved.flatten(first, together[-1]),
        first,
        along(place.flatten(), first, len(before) + 1 + len(after)),
        values.reshape([*before, place.numel(), *after]),
        "sum" if accumulate else "replace",
    )
    return written.view(moved.shape).movedim(together, list(given))


def _fitted(values: Any, sizes: list[Any]) -> Any:
    """Values may have more leading dimensions of one than their place."""
    return values.view(values.shape[max(values.ndim - len(sizes), 0) :]).expand(sizes)


def _put_where(x: Any, given: dict[int, Any], values: Any, accumulate: bool) -> Any:
    """Through one mask, whose true elements take the values in order."""
    ((dim, mask),) = given.items()
    flat, mask = x.flatten(dim, dim + mask.ndim - 1), mask.bool().flatten()
    counted = dim - flat.ndim
    if values.ndim >= -counted and not statically_known_true(values.shape[counted] == 1):
        count = values.shape[counted]
        aten._assert_async(
            mask.sum() == count, "a masked write needs a value for each true element"
        )
        if statically_known_true(count == 0):
            return x.clone()
        values = take_along(values, counted, (mask.cumsum(0) - 1).clamp(0, count - 1))
    values = _fitted(values, flat.shape).to(x.dtype)
    chosen = along(mask, dim, flat.ndim)
    return torch.where(chosen, flat + values if accumulate else values, flat).view(x.shape)


@decomposes(aten.masked_scatter.default)
def _masked_scatter(x: Any, mask: Any, source: Any) -> Any:
    x, mask = torch.broadcast_tensors(x, mask)
    if statically_known_true(source.numel() == 0):
        aten._assert_async(~mask.any(), "masked_scatter has too few values")
        return x.clone()
    places = (mask.flatten().cumsum(0) - 1).clamp_min(0)
    places = primitives.checked_index(places, source.numel(), wraps=False)
    return torch.where(mask, take_along(source.flatten(), 0, places).view(x.shape), x)


@decomposes(aten.repeat_interleave.Tensor)
def _repeated_places(repeats: Any, *, output_size: Any = None) -> Any:
    if output_size is None:
        return NotImplemented
    is_valid = (repeats.sum() == output_size) & (repeats >= 0).all()
    aten._assert_async(is_valid, "repeats must not be negative, and must add up to output_size")
    ends = repeats.cumsum(0)
    return torch.searchsorted(ends, torch.arange(output_size), right=True).to(repeats.dtype)


@decomposes(aten.nonzero_static.default)
def _nonzero_static(x: Any, *, size: Any, fill_value: int = -1) -> Any:
    if not x.ndim or statically_known_true(x.numel() == 0):
        return torch.full((size, x.ndim), fill_value)
    found = torch.searchsorted(x.flatten().bool().cumsum(0), torch.arange(size), right=True)
    columns = [found // math.prod(x.shape[d + 1 :]) % x.shape[d] for d in range(x.ndim)]
    return torch.stack(columns, 1).masked_fill(found.unsqueeze(1) == x.numel(), fill_value)


def _unpool(x: Any, indices: Any, sizes: list[Any], *_: Any) -> Any:
    outer = x.shape[: -len(sizes)]
    places, values = indices.flatten(len(outer)), x.flatten(len(outer))
    places = primitives.checked_index(places, math.prod(sizes), wraps=False)
    zeros = x.new_zeros([*outer, math.prod(sizes)])
    return primitives.scatter(zeros, len(outer), places, values, "replace").view([*outer, *sizes])


decomposes(aten.max_unpool2d.default, aten.max_unpool3d.default)(_unpool)


@decomposes(aten._embedding_bag.default, aten._embedding_bag_forward_only.default)
def _embedding_bag(
    table: Any,
    ids: Any,
    offsets: Any,
    scale_grad_by_freq: bool = False,
    mode: int = 0,
    sparse: bool = False,
    per_sample_weights: Any = None,
    include_last_offset: bool = False,
    padding_idx: int = -1,
) -> Any:
    """The other three results serve only gradients."""
    rows = wide(aten.embedding(table, ids))
    rows = rows if per_sample_weights is None else rows * per_sample_weights.unsqueeze(1)
    offsets = primitives.checked_index(offsets, ids.shape[0] + 1, wraps=False)
    steps = torch.arange(offsets.shape[0])
    earlier = take_along(offsets, 0, (steps - 1).clamp_min(0))
    is_valid = torch.where(steps == 0, offsets == 0, offsets >= earlier).all()
    aten._assert_async(is_valid, "embedding_bag's offsets must start at 0 and must not decrease")
    bags = torch.searchsorted(offsets, torch.arange(ids.shape[0]), right=True) - 1
    bags = bags.masked_fill(ids == padding_idx, -1).unsqueeze(1)
    zeros = rows.new_zeros([offsets.shape[0] - include_last_offset, table.shape[1]])
    if (reduce := ("sum", "mean", "amax")[mode]) == "amax":  # it keeps a NaN only if that is first
        first = primitives.scatter(zeros, 0, bags.flip(0), rows.flip(0), "replace")
        pooled = primitives.scatter(first, 0, bags, rows.where(rows == rows, -math.inf), reduce)
    else:
        pooled = _combine(zeros, 0, bags, rows, reduce, reduce == "sum")
    return pooled.to(table.dtype), *(ids.new_zeros(0) for _ in range(3))
