"""Convolutions and pools, whose padding may be uneven or depend on the sizes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F

from ... import primitives
from ...decompositions.registry import along, wide
from .registry import lowers

aten = torch.ops.aten


@dataclass
class _Window:
    kernel: Sequence[int]
    strides: Sequence[int]
    dilations: Sequence[int]
    before: list[Any]
    after: list[Any]

    @staticmethod
    def of(
        x: Any,
        kernel_shape: Sequence[int],
        strides: Sequence[int] = (),
        dilations: Sequence[int] = (),
        pads: Sequence[int] = (),
        auto_pad: str = "NOTSET",
    ) -> "_Window":
        rank = x.ndim - 2
        pads = list(pads if pads and auto_pad == "NOTSET" else [0] * 2 * rank)
        steps = (list(given or [1] * rank) for given in (strides, dilations))
        window = _Window(kernel_shape, next(steps), next(steps), pads[:rank], pads[rank:])
        if auto_pad.startswith("SAME"):
            axes = zip(x.shape[2:], window.strides, window.spans, strict=True)
            lacking = (span - 1 - (0 if s == 1 else (size - 1) % s) for size, s, span in axes)
            window.share([torch.sym_max(total, 0) for total in lacking], auto_pad)
        return window

    @property
    def spans(self) -> list[int]:
        return [gap * (taps - 1) + 1 for taps, gap in zip(self.kernel, self.dilations, strict=True)]

    @property
    def is_even(self) -> bool:
        return all(isinstance(n, int) and n >= 0 for n in self.before + self.after) and (
            self.before == self.after
        )

    def share(self, totals: list[Any], auto_pad: str) -> None:
        self.before = [(total + (auto_pad != "SAME_UPPER")) // 2 for total in totals]
        self.after = [total - before for total, before in zip(totals, self.before, strict=True)]

    def padded(self, x: Any, value: Any = 0, more: Sequence[Any] = ()) -> Any:
        ends = [
            after + n for after, n in zip(self.after, more or [0] * len(self.after), strict=True)
        ]
        margins = [n for pair in reversed([*zip(self.before, ends, strict=True)]) for n in pair]
        return F.pad(x, margins, value=value)

    def overhang(self, x: Any) -> list[Any]:
        """Of the last window in `ceil_mode`, which must not start in the padding."""
        more = []
        for n, (size, stride) in enumerate(zip(x.shape[2:], self.strides, strict=True)):
            free = size + self.before[n] + self.after[n] - self.spans[n]
            last = torch.sym_min(
                (free + stride - 1) // stride, (size + self.before[n] - 1) // stride
            )
            more.append(last * stride - free)
        return more

    def pool(self, padded: Any, combine: str) -> Any:
        return primitives.pool(padded, self.kernel, self.strides, self.dilations, combine)


@lowers("Conv")
def convolution(
    x: Any, w: Any, bias: Any = None, *, group: int = 1, kernel_shape: Any = None, **rest: Any
) -> Any:
    window = _Window.of(x, w.shape[2:], **rest)
    none = [0] * (x.ndim - 2)
    x, padding = (x, window.before) if window.is_even else (window.padded(x), none)
    return aten.convolution(
        x, w, bias, window.strides, padding, window.dilations, False, none, group
    )


@lowers("ConvTranspose")
def _transposed_convolution(
    x: Any,
    w: Any,
    bias: Any = None,
    *,
    group: int = 1,
    kernel_shape: Any = None,
    output_padding: Sequence[int] = (),
    output_shape: Sequence[int] = (),
    auto_pad: str = "NOTSET",
    **rest: Any,
) -> Any:
    window, none = _Window.of(x, w.shape[2:], **rest), [0] * (x.ndim - 2)
    more, sizes = output_padding or none, x.shape[2:]
    axes = list(zip(sizes, window.strides, window.spans, more, strict=True))
    if output_shape:
        whole = ((size - 1) * stride + span + n for size, stride, span, n in axes)
        totals = [n - wanted for n, wanted in zip(whole, output_shape[-len(none) :], strict=True)]
        window.share([torch.sym_max(total, 0) for total in totals], auto_pad)
        window.after = [n - before for n, before in zip(totals, window.before, strict=True)]
    elif auto_pad.startswith("SAME"):
        window.share([max(span + n - stride, 0) for _, stride, span, n in axes], auto_pad)
    steps = window.strides, window.dilations
    if window.is_even and all(n < stride for _, stride, _, n in axes):
        return aten.convolution(x, w, bias, steps[0], window.before, steps[1], True, more, group)
    whole = aten.convolution(x, w, None, steps[0], none, steps[1], True, none, group)
    window.before, window.after = ([-n for n in side] for side in (window.before, window.after))
    cut = window.padded(whole, more=more)
    return cut if bias is None else cut + along(bias, 1, x.ndim)


@lowers("AveragePool")
def _average_pool(x: Any, *, ceil_mode: int = 0, count_include_pad: int = 0, **rest: Any) -> Any:
    window = _Window.of(x, **rest)
    more = window.overhang(x) if ceil_mode else ()
    sums = window.pool(window.padded(wide(x), more=more), "sum")
    counts = sums.new_ones([])
    for n, (size, count) in enumerate(zip(x.shape[2:], sums.shape[2:], strict=True)):
        starts = torch.arange(count)[:, None] * window.strides[n] - window.before[n]
        places = starts + torch.arange(window.kernel[n]) * window.dilations[n]
        counted = (
            places < size + window.after[n]
            if count_include_pad
            else (places >= 0) & (places < size)
        )
        counts = counts * along(counted.sum(1), n + 2, x.ndim)
    return (sums / counts).to(x.dtype)


@lowers("LpPool")
def _norm_pool(x: Any, *, p: int = 2, ceil_mode: int = 0, **rest: Any) -> Any:
    window = _Window.of(x, **rest)
    powers = window.padded(wide(x).abs() ** p, more=window.overhang(x) if ceil_mode else ())
    return (window.pool(powers, "sum") ** (1 / p)).to(x.dtype)


@lowers("MaxPool")
def _max_pool(x: Any, *, ceil_mode: int = 0, storage_order: int = 0, **rest: Any) -> Any:
    window, sizes = _Window.of(x, **rest), x.shape[2:]
    least = -math.inf if x.is_floating_point() else torch.iinfo(x.dtype).min
    more = window.overhang(x) if ceil_mode else ()
    padded = window.padded(x, least, more)
    greatest = window.pool(padded, "amax")
    return greatest, lambda: _places(x, greatest, window, storage_order, sizes)


def _places(x: Any, greatest: Any, window: _Window, is_by_columns: int, sizes: Any) -> Any:
    """In the whole flattened input, of each window's first greatest element."""
    rank, total = len(sizes), math.prod(sizes)
    taps = torch.arange(math.prod(window.kernel))
    is_inside, in_rows, stored = torch.ones([], dtype=torch.bool), 0, 0
    for n, size in enumerate(sizes):
        tap = taps // math.prod(window.kernel[n + 1 :]) % window.kernel[n] * window.dilations[n]
        starts = torch.arange(greatest.shape[n + 2]) * window.strides[n] - window.before[n]
        place = along(starts, n, rank + 1) + tap
        is_inside = is_inside & (place >= 0) & (place < size)
        in_rows = in_rows * size + place.clamp_min(0).clamp_max(size - 1)
        stored = stored + place * math.prod(sizes[:n]) if is_by_columns else in_rows
    seen = x.flatten(2)[:, :, in_rows]
    is_greatest = is_inside & ((seen == greatest[..., None]) | (seen != seen))
    first = is_greatest.int().argmax(-1, keepdim=True)
    planes = torch.arange(x.shape[0] * x.shape[1]).view([*x.shape[:2], *[1] * rank])
    return planes * total + torch.where(taps == first, stored, 0).sum(-1)


@lowers("MaxUnpool", known=[2])
def _unpool(x: Any, places: Any, shape: Any = None, **rest: Any) -> Any:
    window = _Window.of(x, **rest)
    axes = zip(x.shape[2:], window.strides, window.kernel, window.before, window.after, strict=True)
    shape = shape or [*x.shape[:2], *((n - 1) * s + k - a - b for n, s, k, a, b in axes)]
    return x.new_zeros(math.prod(shape)).scatter(0, places.flatten(), x.flatten()).view(shape)
