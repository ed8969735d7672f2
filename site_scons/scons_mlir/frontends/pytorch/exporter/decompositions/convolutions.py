"""The convolutions that torch-mlir lacks or gets wrong."""

import itertools
import math
from typing import Any

import torch

from .registry import along, decomposes, for_each, signed, wide

aten = torch.ops.aten

#: Each is a convolution of its own.
_MOST_PHASES = 8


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
    if groups == 1 and x.is_floating_point() and _has_full_phases(x, sizes, stride):
        return _by_phases(x, weight, sizes, stride, padding, dilation)
    left = weight.flatten(1).unflatten(0, (groups, channels // groups)).mT
    right = x.flatten(2).unflatten(1, (groups, channels // groups))
    products = left * right if channels == groups else left @ right
    patches = products.reshape([batch, groups * made, *kernel, *counts])
    return _overlap(patches, sizes, stride, padding, dilation)


def _has_full_phases(x: Any, sizes: list[Any], stride: Any) -> bool:
    """Otherwise most of their products would be with the padding."""
    if not all(isinstance(size, int) and size > 0 for size in x.shape[1:]):
        return False
    phases = math.prod(stride)
    return phases <= _MOST_PHASES and 0 < math.prod(sizes) <= 2 * phases * math.prod(x.shape[2:])


def _by_phases(
    x: Any, weight: Any, sizes: list[int], stride: Any, padding: Any, dilation: Any
) -> Any:
    """The results that lie a stride apart are a plain convolution, with some of the taps."""
    rank, counts = len(sizes), [-(-size // s) for size, s in zip(sizes, stride, strict=True)]
    axes = zip(weight.shape[2:], stride, padding, dilation, strict=True)
    # For each axis and phase: its taps, the last first, and how far from a result each reads.
    reaches = [
        [
            {
                t: (r + pad - t * gap) // s
                for t in reversed(range(k))
                if (r + pad - t * gap) % s == 0
            }
            for r in range(s)
        ]
        for k, s, pad, gap in axes
    ]
    offsets = [[0, *(n for phase in axis for n in phase.values())] for axis in reaches]
    before = [-min(each) for each in offsets]
    after = [
        max(max(each) + n - held, 0)
        for each, n, held in zip(offsets, counts, x.shape[2:], strict=True)
    ]
    margins = [n for pair in zip(before[::-1], after[::-1], strict=True) for n in pair]
    x = torch.nn.functional.pad(x, margins) if any(margins) else x
    gaps = [gap // math.gcd(gap, s) for gap, s in zip(dilation, stride, strict=True)]

    def convolve(phase: tuple[dict[int, int], ...]) -> Any:
        if not all(phase):
            return x.new_zeros([x.shape[0], weight.shape[1], *counts])
        image, filters = x, weight.transpose(0, 1)
        for n, reach in enumerate(phase):
            first, last = min(reach.values()), max(reach.values())
            image = image.narrow(2 + n, before[n] + first, counts[n] + last - first)
            step = stride[n] // math.gcd(dilation[n], stride[n])
            filters = aten.slice(filters, 2 + n, min(reach), max(reach) + 1, step)
        filters = filters.flip([*range(2, 2 + rank)])
        return aten.convolution(
            image, filters, None, [1] * rank, [0] * rank, gaps, False, [0] * rank, 1
        )

    stacked = torch.stack([*map(convolve, itertools.product(*reaches))], 2).unflatten(2, stride)
    order = [axis for n in range(rank) for axis in (2 + rank + n, 2 + n)]
    result = stacked.permute(0, 1, *order)
    for n, size in enumerate(sizes):
        result = result.flatten(2 + n, 3 + n).narrow(2 + n, 0, size)
    return result


def _overlap(patches: Any, sizes: list[Any], stride: Any, padding: Any, dilation: Any) -> Any:
    """The last dimensions of `patches` are a patch's own, and then those of the grid of patches."""
    rank = len(sizes)
    taps, places, is_covered = [], [], torch.ones((), dtype=torch.bool)
    for n, size in enumerate(sizes):
        count = patches.shape[n - rank]
        taps.append(along(torch.arange(patches.shape[n - 2 * rank]), rank + n, 2 * rank))
        start = along(torch.arange(size), n, 2 * rank) + padding[n] - taps[n] * dilation[n]
        place = start.clamp_min(0).div(stride[n], rounding_mode="trunc").clamp_max(count - 1)
        places.append(place)
        is_covered = is_covered & (place * stride[n] == start)
    parts = aten._unsafe_index(patches, [*[None] * (patches.ndim - 2 * rank), *taps, *places])
    return parts.masked_fill(~is_covered, 0).sum(list(range(-rank, 0))).to(patches.dtype)


@decomposes(aten.col2im.default)
def _fold(x: Any, sizes: Any, kernel: Any, dilation: Any, padding: Any, stride: Any) -> Any:
    axes = zip(sizes, kernel, stride, padding, dilation, strict=True)
    counts = [(n + 2 * pad - gap * (k - 1) - 1) // s + 1 for n, k, s, pad, gap in axes]
    patches = x.unflatten(-2, (-1, *kernel)).unflatten(-1, counts)
    return _overlap(patches, sizes, stride, padding, dilation)
