"""The convolutions that torch-mlir lacks or gets wrong."""

import functools
import itertools
import math
from typing import Any

import torch

from .registry import along, decomposes, for_each, signed, wide

aten = torch.ops.aten

#: Of the patches that overlap at one result. Each is an operand of their sum.
_MOST_LAYERS = 32


@decomposes(aten.convolution.default)
def _convolution(
    x: Any,
    weight: Any,
    bias: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    transposed: bool,
    output_padding: Any,
    groups: int,
) -> Any:
    rank = x.ndim - 2
    given = [stride, padding, dilation, output_padding]
    stride, padding, dilation, output_padding = full = [for_each(each, rank) for each in given]

    def plain(x: Any, weight: Any, groups: int, bias: Any = None) -> Any:
        return aten.convolution(x, weight, bias, *full[:3], False, output_padding, groups)

    if transposed:
        result = _transposed(wide(x), wide(weight), groups, *full)
    elif groups > 1 and rank == 3:
        pairs = zip(x.chunk(groups, 1), weight.chunk(groups), strict=True)
        result = torch.cat([plain(wide(part), wide(own), 1) for part, own in pairs], 1)
    elif groups > 1 and rank == 1:
        flat = ([n, *each] for n, each in zip((1, 0, 1), full, strict=False))
        taller = x.unsqueeze(2), weight.unsqueeze(2)
        return aten.convolution(*taller, bias, *flat, False, [0, 0], groups).squeeze(2)
    elif signed(x) is not x:
        result = plain(signed(x), signed(weight), groups)
    else:
        return NotImplemented if full == given else plain(x, weight, groups, bias)
    return (result if bias is None else result + along(bias, 1, x.ndim)).to(x.dtype)


@decomposes(aten._convolution.default)
def _with_cudnn_options(*arguments: Any) -> Any:
    return aten.convolution(*arguments[:9])


def _transposed(
    x: Any, weight: Any, groups: int, stride: Any, padding: Any, dilation: Any, output_padding: Any
) -> Any:
    """Each input element times the kernel is a patch, and the patches overlap."""
    batch, channels, *counts = x.shape
    _, made, *kernel = weight.shape
    axes = zip(counts, kernel, stride, padding, dilation, output_padding, strict=True)
    sizes = [(n - 1) * s - 2 * pad + gap * (k - 1) + more + 1 for n, k, s, pad, gap, more in axes]
    is_plain = groups == 1 and set(dilation) == {1}
    if is_plain and all(
        isinstance(n, int) and n > 0 for n in (*x.shape[1:], *weight.shape, *sizes)
    ):
        layers = [-(-k // s) for k, s in zip(kernel, stride, strict=True)]
        if math.prod(layers) <= _MOST_LAYERS:
            patches = x.movedim(1, -1) @ weight.movedim(1, -1).flatten(1)
            return _shift_and_add(
                patches.unflatten(-1, [*kernel, made]), layers, sizes, stride, padding
            )
    left = weight.flatten(1).unflatten(0, (groups, channels // groups)).mT
    right = x.flatten(2).unflatten(1, (groups, channels // groups))
    products = left * right if channels == groups else left @ right
    patches = products.reshape([batch, groups * made, *kernel, *counts])
    return _overlap(patches, sizes, stride, padding, dilation)


def _shift_and_add(
    patches: Any, layers: list[int], sizes: list[int], stride: Any, padding: Any
) -> Any:
    """As `_overlap`, in whole slices. Its dimensions are the batch, grid, patch and channels.

    The products are padded and not the image, as zero times an infinite weight would be NaN.
    """
    rank, margins, steps = len(sizes), [], []
    for n, (count, s) in enumerate(zip(patches.shape[1:], stride, strict=False)):
        steps.append(max(count + layers[n] - 1, -(-(padding[n] + sizes[n]) // s)))
        margins.append((layers[n] - 1, steps[n] - count))
    margins += [(0, layers[n] * s - patches.shape[1 + rank + n]) for n, s in enumerate(stride)]
    if any(map(any, margins)):
        patches = torch.nn.functional.pad(patches, [0, 0, *itertools.chain(*margins[::-1])])

    def layer(shifts: tuple[int, ...]) -> Any:
        part = patches
        for n, shift in enumerate(shifts):
            part = part.narrow(1 + n, layers[n] - 1 - shift, steps[n])
            part = part.narrow(1 + rank + n, shift * stride[n], stride[n])
        return part

    total = functools.reduce(torch.add, map(layer, itertools.product(*map(range, layers))))
    result = total.permute(0, *(1 + n + part for n in range(rank) for part in (0, rank)), -1)
    for n, size in enumerate(sizes):
        result = result.flatten(1 + n, 2 + n).narrow(1 + n, padding[n], size)
    return result.movedim(-1, 1)


def _overlap(patches: Any, sizes: list[Any], stride: Any, padding: Any, dilation: Any) -> Any:
    """The last dimensions of `patches` are a patch's own, and then those of the grid of patches."""
    rank = len(sizes)
    taps, places, is_covered = [], [], torch.ones((), dtype=torch.bool)
    for n, size in enumerate(sizes):
        count, length = patches.shape[n - rank], patches.shape[n - 2 * rank]
        position = along(torch.arange(size), n, 2 * rank) + padding[n]
        # Only one tap in each period can land on a given result.
        common = math.gcd(stride[n], dilation[n])
        period = stride[n] // common
        tap = along(torch.arange(0, length, period), rank + n, 2 * rank)
        if period > 1:
            tap = tap + position // common * pow(dilation[n] // common, -1, period) % period
        taps.append(tap.clamp_max(length - 1))
        start = position - tap * dilation[n]
        place = start.clamp_min(0).div(stride[n], rounding_mode="trunc").clamp_max(count - 1)
        places.append(place)
        is_covered = is_covered & (place * stride[n] == start) & (tap < length)
    parts = aten._unsafe_index(patches, [*[None] * (patches.ndim - 2 * rank), *taps, *places])
    return parts.masked_fill(~is_covered, 0).sum(list(range(-rank, 0))).to(patches.dtype)


@decomposes(aten.col2im.default)
def _fold(x: Any, sizes: Any, kernel: Any, dilation: Any, padding: Any, stride: Any) -> Any:
    axes = zip(sizes, kernel, stride, padding, dilation, strict=True)
    counts = [(n + 2 * pad - gap * (k - 1) - 1) // s + 1 for n, k, s, pad, gap in axes]
    patches = x.unflatten(-2, (-1, *kernel)).unflatten(-1, counts)
    return _overlap(patches, sizes, stride, padding, dilation)
