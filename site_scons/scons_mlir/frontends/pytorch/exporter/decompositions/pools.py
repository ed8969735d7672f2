"""Pools of one to three dimensions, with or without a batch."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

from .. import primitives
from .registry import along, decomposes, for_each, wide

aten = torch.ops.aten


@dataclass
class _Axis:
    """How windows slide along one dimension."""

    size: Any
    taps: int
    stride: int
    padding: int
    dilation: int
    ceil_mode: bool

    @property
    def span(self) -> int:
        return self.dilation * (self.taps - 1) + 1

    @property
    def count(self) -> Any:
        room = self.size + 2 * self.padding - self.span
        if not self.ceil_mode:
            return room // self.stride + 1
        last_start = self.size + self.padding - 1  # a window must not lie wholly in the padding
        return torch.sym_min(room + self.stride - 1, last_start) // self.stride + 1

    @property
    def padding_after(self) -> Any:
        if not self.ceil_mode:
            return self.padding
        reach = (self.count - 1) * self.stride + self.span
        return torch.sym_max(reach - self.size - self.padding, 0)

    def starts(self) -> Any:
        return torch.arange(self.count) * self.stride - self.padding


def _axes(
    x: Any, rank: int, kernel: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool
) -> list[_Axis]:
    given = (for_each(each, rank) for each in (kernel, stride or kernel, padding, dilation))
    return [
        _Axis(size, taps, step, pad, gap, ceil_mode)
        for size, taps, step, pad, gap in zip(x.shape[-rank:], *given, strict=True)
    ]


def _pool(x: Any, axes: list[_Axis], combine: str, filler: Any) -> Any:
    pads = [amount for axis in axes[::-1] for amount in (axis.padding, axis.padding_after)]
    if not all(statically_known_true(amount == 0) for amount in pads):
        x = aten.constant_pad_nd(x, pads, filler)
    taps, strides, gaps = zip(*((a.taps, a.stride, a.dilation) for a in axes), strict=True)
    return primitives.pool(x, taps, strides, gaps, combine)


def _least(x: Any) -> Any:
    return -math.inf if x.is_floating_point() else torch.iinfo(x.dtype).min


def _gather_windows(x: Any, tables: list[Any]) -> tuple[Any, Any, Any]:
    """Each table has a row of places for each window along one dimension, and -1 for none.

    Returns the elements, whether each is one, and its place in the plane. Their dimensions are
    those of the windows, and then those within a window.
    """
    rank = len(tables)
    spread, is_inside, place = [], torch.ones((), dtype=torch.bool), 0
    for n, (table, size) in enumerate(zip(tables, x.shape[-rank:], strict=True)):
        sizes = [1] * (2 * rank)
        sizes[n], sizes[rank + n] = table.shape
        spread.append(table.view(sizes).clamp_min(0))
        is_inside, place = is_inside & (table.view(sizes) >= 0), place * size + spread[-1]
    return aten._unsafe_index(x, [*[None] * (x.ndim - rank), *spread]), is_inside, place


def _greatest_and_place(x: Any, tables: list[Any]) -> Any:
    """The place is that of the last NaN, or else of the first of the greatest."""
    elements, is_inside, place = _gather_windows(x, tables)
    within = list(range(-len(tables), 0))
    elements = elements.masked_fill(~is_inside, _least(x))
    greatest = elements.amax(within, keepdim=True)
    first = torch.where(is_inside & (elements == greatest), place, 2**62).amin(within)
    last_nan = torch.where(elements.isnan(), place, -1).amax(within)
    return greatest.squeeze(within), torch.where(last_nan < 0, first, last_nan)


def _max_pool(
    rank: int,
    x: Any,
    kernel_size: Any,
    stride: Any = (),
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
) -> Any:
    """The places cost nothing unless they are used."""
    axes = _axes(x, rank, kernel_size, stride, padding, dilation, ceil_mode)
    tables = [a.starts().unsqueeze(1) + torch.arange(a.taps) * a.dilation for a in axes]
    tables = [t.masked_fill(t >= a.size, -1) for t, a in zip(tables, axes, strict=True)]
    return _pool(x, axes, "amax", _least(x)), _greatest_and_place(x, tables)[1]


def _divided(total: Any, count: Any, dtype: Any) -> Any:
    return total.div(count, rounding_mode=None if dtype.is_floating_point else "trunc").to(dtype)


def _average_pool(
    rank: int,
    x: Any,
    kernel_size: Any,
    stride: Any = (),
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: Any = None,
) -> Any:
    axes = _axes(x, rank, kernel_size, stride, padding, 1, ceil_mode)
    count = 1
    for n, axis in enumerate(axes):
        if not ceil_mode and (count_include_pad or not axis.padding):
            count *= axis.taps
        else:
            margin, starts = axis.padding * count_include_pad, axis.starts()
            ends = (starts + axis.taps).clamp_max(axis.size + margin)
            count = count * along(ends - starts.clamp_min(-margin), n, rank)
    return _divided(_pool(wide(x), axes, "sum", 0), divisor_override or count, x.dtype)


def _adaptive_tables(x: Any, counts: list[Any]) -> list[Any]:
    tables = []
    for size, count in zip(x.shape[-len(counts) :], counts, strict=True):
        steps, parts = torch.arange(count).unsqueeze(1), torch.sym_max(count, 1)
        starts, ends = steps * size // parts, ((steps + 1) * size + parts - 1) // parts
        places = starts + torch.arange(size // parts + 2)
        tables.append(places.masked_fill(places >= ends, -1))
    return tables


def _even_kernel(x: Any, counts: list[Any]) -> list[int] | None:
    pairs = list(zip(x.shape[-len(counts) :], counts, strict=True))
    if all(isinstance(n, int) and isinstance(c, int) and c and n % c == 0 for n, c in pairs):
        return [size // count for size, count in pairs]
    return None


@decomposes(aten._adaptive_avg_pool2d.default, aten._adaptive_avg_pool3d.default)
def _adaptive_average_pool(x: Any, counts: list[Any]) -> Any:
    if kernel := _even_kernel(x, counts):
        return _average_pool(len(counts), x, kernel)
    elements, is_inside, _ = _gather_windows(wide(x), _adaptive_tables(x, counts))
    within = list(range(-len(counts), 0))
    return _divided(elements.masked_fill(~is_inside, 0).sum(within), is_inside.sum(within), x.dtype)


@decomposes(aten.adaptive_max_pool2d.default, aten.adaptive_max_pool3d.default)
def _adaptive_max_pool(x: Any, counts: list[Any]) -> Any:
    if kernel := _even_kernel(x, counts):
        return _max_pool(len(counts), x, kernel)
    return _greatest_and_place(x, _adaptive_tables(x, counts))


for _rank in (2, 3):
    decomposes(getattr(aten, f"max_pool{_rank}d_with_indices").default)(
        functools.partial(_max_pool, _rank)
    )
    decomposes(getattr(aten, f"avg_pool{_rank}d").default)(functools.partial(_average_pool, _rank))
