"""Normalisation and attention, where PyTorch's rules give slow linalg or fix dynamic sizes."""

import functools
import math
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

from .reductions import variance_and_mean
from .registry import along, decomposes, wide

aten = torch.ops.aten


@decomposes(aten._native_batch_norm_legit_no_training.default)
def _batch_norm(
    x: Any, weight: Any, bias: Any, mean: Any, variance: Any, momentum: float, eps: float
) -> Any:
    """One scale and one shift, which depend only on weights."""
    scale = torch.rsqrt(wide(variance) + eps)
    scale = scale if weight is None else scale * weight
    shift = -mean * scale if bias is None else bias - mean * scale
    shape = [-1] + [1] * (x.ndim - 2)
    result = (x * scale.view(shape) + shift.view(shape)).to(x.dtype)
    return result, x.new_zeros(0), x.new_zeros(0)


def _normalised(x: Any, mean: Any, variance: Any, weight: Any, bias: Any, eps: float) -> Any:
    """PyTorch scales `x` and the mean apart. That loses digits, so we do it only for infinities."""
    scale = torch.rsqrt(variance + eps)
    scale = scale if weight is None else scale * weight
    centre = mean.where(~scale.isinf(), 0)
    shift = (centre - mean) * scale
    return (x - centre) * scale + (shift if bias is None else shift + bias)


def _by_channel(x: Any, weight: Any, bias: Any, eps: float) -> Any:
    """With the statistics of the batch itself."""
    others = [0, *range(2, x.ndim)]
    variance, mean = variance_and_mean(wide(x), others, correction=0, keepdim=True)
    weight, bias = (None if each is None else along(each, 1, x.ndim) for each in (weight, bias))
    return _normalised(wide(x), mean, variance, weight, bias, eps).to(x.dtype)


def _any_batch_norm(operator: Any, x: Any, weight: Any, bias: Any, *others: Any) -> Any:
    """The statistics that it also returns come from PyTorch's rule."""
    _, *statistics = torch._decomp.decomposition_table[operator](x, weight, bias, *others)
    *running, is_training, momentum, eps = others
    if is_training is False:  # _batch_norm_with_update has no such flag, and always trains
        mean, variance = running
        return _batch_norm(x, weight, bias, mean, variance, momentum, eps)[0], *statistics
    return _by_channel(x, weight, bias, eps), *statistics


for _operator in (
    aten._native_batch_norm_legit.no_stats,
    aten._native_batch_norm_legit_functional.default,
    aten._batch_norm_with_update_functional.default,
):
    decomposes(_operator)(functools.partial(_any_batch_norm, _operator))


@decomposes(aten.group_norm.default)
def _group_norm(
    x: Any, groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5, *_: Any, **__: Any
) -> Any:
    """PyTorch's rule uses as_strided, which cannot be lowered for dynamic sizes."""
    grouped = wide(x).unflatten(1, (groups, -1))
    variance, mean = variance_and_mean(grouped, range(2, grouped.ndim), correction=0, keepdim=True)
    shape = [groups, -1] + [1] * (x.ndim - 2)
    weight, bias = (None if each is None else each.view(shape) for each in (weight, bias))
    return _normalised(grouped, mean, variance, weight, bias, eps).flatten(1, 2).to(x.dtype)


@decomposes(aten.scaled_dot_product_attention.default)
def _attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    if enable_gqa:
        key, value = (t.repeat_interleave(query.size(-3) // t.size(-3), -3) for t in (key, value))
    scores = wide(query) @ wide(key).transpose(-2, -1)
    scores = scores * (query.size(-1) ** -0.5 if scale is None else scale)
    if attn_mask is not None and attn_mask.dtype != torch.bool:
        scores, attn_mask = scores + attn_mask, None
    if is_causal:
        rows, columns = (torch.arange(tensor.size(-2)) for tensor in (query, key))
        is_earlier = columns <= rows.unsqueeze(1)
        attn_mask = is_earlier if attn_mask is None else attn_mask & is_earlier
    shares = scores if attn_mask is None else torch.where(attn_mask, scores, -math.inf)
    if not statically_known_true(key.size(-2) == 0):
        # A row of nothing but minus infinity gives zeros. Any other sums to at least one.
        greatest = shares.amax(-1, keepdim=True).clamp_min(torch.finfo(scores.dtype).min)
        powers = (shares - greatest).exp()
        shares = powers / powers.sum(-1, keepdim=True).clamp_min(1)
    shares = torch.dropout(shares, dropout_p, train=True) if dropout_p else shares
    return (shares @ wide(value)).to(query.dtype)
