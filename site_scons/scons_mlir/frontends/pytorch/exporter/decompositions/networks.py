"""Normalisation and attention, where PyTorch's rules give slow linalg or fix dynamic sizes."""

import math
from typing import Any

import torch

from .reductions import variance_and_mean
from .registry import decomposes, wide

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


@decomposes(aten.group_norm.default)
def _group_norm(
    x: Any, groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5, *_: Any, **__: Any
) -> Any:
    """PyTorch's rule uses as_strided, which cannot be lowered for dynamic sizes."""
    grouped = wide(x).unflatten(1, (groups, -1))
    variance, mean = variance_and_mean(grouped, range(2, grouped.ndim), correction=0, keepdim=True)
    result = ((grouped - mean) * torch.rsqrt(variance + eps)).flatten(1, 2)
    shape = [-1] + [1] * (x.ndim - 2)
    result = result if weight is None else result * weight.view(shape)
    return (result if bias is None else result + bias.view(shape)).to(x.dtype)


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
    if is_causal:
        rows, columns = (torch.arange(tensor.size(-2)) for tensor in (query, key))
        attn_mask = columns <= rows.unsqueeze(1)
    if attn_mask is not None:
        is_boolean = attn_mask.dtype == torch.bool
        scores = torch.where(attn_mask, scores, -math.inf) if is_boolean else scores + attn_mask
    greatest = scores.amax(-1, keepdim=True)
    if attn_mask is None:
        powers = (scores - greatest).exp()
        shares = powers / powers.sum(-1, keepdim=True)
    else:  # a row that is masked whole gives zeros; any other sums to at least one
        powers = (scores - greatest.clamp_min(torch.finfo(scores.dtype).min)).exp()
        shares = powers / powers.sum(-1, keepdim=True).clamp_min(1)
    shares = torch.dropout(shares, dropout_p, train=True) if dropout_p else shares
    return (shares @ wide(value)).to(query.dtype)
