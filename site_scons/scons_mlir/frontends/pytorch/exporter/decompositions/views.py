"""Operators that only move elements. PyTorch's rules use strides, which values do not have."""

import itertools
import math
from typing import Any

import torch
from torch._prims_common import is_contiguous_or_false, is_non_overlapping_and_dense_or_false
from torch.fx.experimental.symbolic_shapes import statically_known_true

from .. import primitives
from .registry import Unsupported, along, decomposes, positions, take_along

aten = torch.ops.aten


@decomposes(aten.view.default, any_type=True)
def _view(x: Any, sizes: list[Any]) -> Any:
    """A rule may have left `x` with other strides than the model saw. The copy costs nothing."""
    if is_contiguous_or_false(x):
        return NotImplemented
    return x.clone(memory_format=torch.contiguous_format).view(sizes)


@decomposes(aten._unsafe_view.default, aten._reshape_alias.default, aten.view_copy.default)
def _reshape(x: Any, sizes: list[Any], *_: Any) -> Any:
    return x.view(sizes)


@decomposes(aten.copy.default)
def _copy(x: Any, source: Any, non_blocking: bool = False) -> Any:
    source = source.to(x.dtype)
    return source.view(source.shape[max(source.ndim - x.ndim, 0) :]).expand(x.shape).clone()


@decomposes(aten.squeeze.default, aten.squeeze.dims)
def _squeeze(x: Any, dims: Any = None) -> Any:
    chosen = range(x.ndim) if dims is None else [dim % max(x.ndim, 1) for dim in dims]
    return x.view([n for dim, n in enumerate(x.shape) if dim not in chosen or n != 1])


@decomposes(aten.squeeze.dim)
def _squeeze_one(x: Any, dim: int) -> Any:
    return NotImplemented if x.ndim and x.shape[dim] == 1 else aten.alias(x)


@decomposes(aten.split_with_sizes.default)
def _split(x: Any, sizes: list[Any], dim: int = 0) -> Any:
    bounds = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return [aten.slice(x, dim, start, end) for start, end in bounds]


@decomposes(aten.unbind.int)
def _unbind(x: Any, dim: int = 0) -> Any:
    return [x.select(dim, position) for position in range(x.shape[dim])]


@decomposes(aten.cat.default)
def _cat(tensors: list[Any], dim: int = 0) -> Any:
    """torch-mlir would convert the parts itself."""
    dtype = tensors[0].dtype
    for each in tensors:
        dtype = torch.promote_types(dtype, each.dtype)
    parts = [each for each in tensors if not statically_known_true(each.numel() == 0)]
    if not parts or (len(parts) == len(tensors) and all(each.dtype == dtype for each in parts)):
        return NotImplemented
    return torch.cat([each.to(dtype) for each in parts], dim)


@decomposes(aten.slice_scatter.default)
def _slice_scatter(
    x: Any, source: Any, dim: int = 0, start: Any = None, end: Any = None, step: Any = 1
) -> Any:
    if statically_known_true(source.numel() == 0):
        return x.clone()
    if source.dtype != x.dtype:
        return aten.slice_scatter(x, source.to(x.dtype), dim, start, end, step)
    return NotImplemented


@decomposes(aten.flip.default)
def _flip(x: Any, dims: list[int]) -> Any:
    return NotImplemented if x.ndim and dims else x.clone()


@decomposes(aten.roll.default)
def _roll(x: Any, shifts: list[Any], dims: Any = ()) -> Any:
    if not x.ndim or statically_known_true(x.numel() == 0):
        return x.clone()
    if not dims:
        return _roll(x.flatten(), shifts, [0]).view(x.shape)
    for shift, dim in zip(shifts, dims, strict=True):
        size = x.shape[dim]
        if isinstance(size, int) and isinstance(shift, int):
            x = torch.cat(x.tensor_split([-shift % size], dim)[::-1], dim)
        else:
            x = take_along(x, dim, (torch.arange(size) - shift) % size)
    return x


@decomposes(aten.constant_pad_nd.default, any_type=True)
def _pad(x: Any, pads: list[Any], value: Any = 0) -> Any:
    """A negative amount cuts, which tensor.pad cannot."""
    if x.dtype == torch.bool:
        return aten.constant_pad_nd(x.int(), pads, int(bool(value))).bool()
    if isinstance(value, float | bool) and not (x.is_floating_point() or x.is_complex()):
        return aten.constant_pad_nd(x, pads, int(value))
    if statically_known_true(x.numel() == 0):
        added = [a + b for a, b in zip(pads[::2], pads[1::2], strict=True)][::-1]
        more = [0] * (x.ndim - len(added)) + added
        return x.new_full([n + extra for n, extra in zip(x.shape, more, strict=True)], value)
    if not all(isinstance(n, int) or statically_known_true(n >= 0) for n in pads):
        for dim, (start, end) in enumerate(zip(pads[::2], pads[1::2], strict=True), 1):
            size = x.size(-dim)
            places = torch.arange(size + start + end) - start
            is_inside = ((places >= 0) & (places < size)).view([-1] + [1] * (dim - 1))
            x = x.index_select(-dim, places.clamp(0, size - 1)).masked_fill(~is_inside, value)
        return x
    cuts = [-amount if isinstance(amount, int) and amount < 0 else 0 for amount in pads]
    if not any(cuts):
        return NotImplemented if pads else x.clone()
    for dim, (start, end) in enumerate(zip(cuts[::2], cuts[1::2], strict=True), 1):
        x = x.narrow(-dim, start, x.size(-dim) - start - end)
    return aten.constant_pad_nd(x, [a + cut for a, cut in zip(pads, cuts, strict=True)], value)


@decomposes(
    aten.reflection_pad1d.default, aten.reflection_pad2d.default, aten.reflection_pad3d.default
)
def _check_reflection(x: Any, pads: list[Any]) -> Any:
    """PyTorch's rule does the rest, but would read outside a short tensor."""
    for position, amount in enumerate(pads):
        spare = x.size(-1 - position // 2) - amount
        if not (isinstance(spare, int) and spare > 0):
            message = "reflect padding must be less than the size that it pads"
            aten._assert_async(torch.full([], spare) > 0, message)
    return NotImplemented


@decomposes(aten.diagonal.default, aten.diagonal_copy.default)
def _diagonal(x: Any, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Any:
    x = x.movedim((dim1, dim2), (-2, -1))
    row, column = max(-offset, 0), max(offset, 0)
    length = torch.sym_max(torch.sym_min(x.shape[-2] - row, x.shape[-1] - column), 0)
    steps = torch.arange(length)
    return aten._unsafe_index(x, [*[None] * (x.ndim - 2), steps + row, steps + column])


@decomposes(aten.diagonal_scatter.default)
def _diagonal_scatter(x: Any, source: Any, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Any:
    if statically_known_true(source.numel() == 0):
        return x.clone()
    x = x.movedim((dim1, dim2), (-2, -1))
    rows, columns = positions(x, -2), positions(x, -1)
    step = torch.minimum(rows, columns).clamp_max(source.shape[-1] - 1).view(x.shape[-2:])
    result = torch.where(columns - rows == offset, take_along(source, -1, step).to(x.dtype), x)
    return result.movedim((-2, -1), (dim1, dim2))


@decomposes(aten.unfold.default, aten.unfold_copy.default)
def _unfold(x: Any, dim: int, size: int, step: int) -> Any:
    if not x.ndim:
        return x.view(1)[:size]
    starts = torch.arange((x.shape[dim] - size) // step + 1) * step
    return take_along(x, dim, starts[:, None] + torch.arange(size)).movedim(dim % x.ndim + 1, -1)


def memory_order(x: Any) -> list[int]:
    return sorted(range(x.ndim), key=lambda dim: -x.stride(dim))


def _places(x: Any, sizes: list[Any], strides: list[Any], offset: Any) -> Any:
    """Where a strided view's elements are in the memory of `x`, or None if any is not in `x`."""
    start = 0 if offset is None else offset - x.storage_offset()
    last = start + sum((n - 1) * stride for n, stride in zip(sizes, strides, strict=True))
    is_inside = statically_known_true(start >= 0) and statically_known_true(last < x.numel())
    if not (is_inside or 0 in sizes) or not is_non_overlapping_and_dense_or_false(x):
        return None
    steps = (along(torch.arange(n), dim, len(sizes)) for dim, n in enumerate(sizes))
    first = torch.full((), start, dtype=torch.int64)
    return sum((step * stride for step, stride in zip(steps, strides, strict=True)), first)


@decomposes(aten.as_strided.default, aten.as_strided_copy.default)
def _as_strided(x: Any, sizes: list[Any], strides: list[Any], offset: Any = None) -> Any:
    if (places := _places(x, sizes, strides, offset)) is None:
        return NotImplemented
    return take_along(x.permute(memory_order(x)).reshape(-1), 0, places)


@decomposes(aten.as_strided_scatter.default)
def _as_strided_scatter(
    x: Any, source: Any, sizes: list[Any], strides: list[Any], offset: Any = None
) -> Any:
    if (places := _places(x, sizes, strides, offset)) is None:
        return NotImplemented
    order = memory_order(x)
    stored = x.permute(order)
    written = primitives.scatter(stored.flatten(), 0, places.flatten(), source.flatten(), "replace")
    return written.view(stored.shape).movedim(list(range(x.ndim)), order)


@decomposes(aten.resize.default)
def _resize(x: Any, sizes: list[Any], *, memory_format: Any = None) -> Any:
    """The elements that it adds are undefined."""
    if not is_contiguous_or_false(x) or memory_format not in (None, torch.contiguous_format):
        raise Unsupported("Only a contiguous tensor can be resized. Use reshape and slices.")
    return aten.constant_pad_nd(x.flatten(), [0, math.prod(sizes) - x.numel()]).view(sizes)
