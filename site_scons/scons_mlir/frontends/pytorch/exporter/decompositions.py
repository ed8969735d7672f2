"""How operators are broken down, where the usual way gives slow or wrong linalg.

torch-mlir takes variances in f64, and PyTorch's own rules multiply by one and make masks of their
own. Narrow floats are widened to f32 inside each operator, as PyTorch's kernels do.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch_mlir.extras.fx_decomp_util import get_decomposition_table

aten = torch.ops.aten
_ARITHMETIC = ("add", "sub", "mul", "div", "remainder")
_OURS: dict[Any, Callable[..., Any]] = {}


def decomposition_table() -> dict[Any, Callable[..., Any]]:
    table = {**get_decomposition_table(), **_OURS}
    for name in _ARITHMETIC:
        packet = getattr(aten, name)
        for overload in {"Tensor", "Scalar", "Tensor_mode", "Scalar_mode"} & {*packet.overloads()}:
            operator = getattr(packet, overload)
            table[operator] = functools.partial(_on_wide_integers, operator, table.get(operator))
    return table


def _on_wide_integers(operator: Any, usual: Any, *operands: Any, **options: Any) -> Any:
    """torch-mlir loses the sign of 8-bit integers, or crashes on them."""
    dtype = torch.result_type(*operands[:2])
    if dtype not in (torch.uint8, torch.int8):
        return usual(*operands, **options) if usual else NotImplemented
    result = operator(*(x.int() if torch.is_tensor(x) else x for x in operands), **options)
    return result if result.is_floating_point() else result.to(dtype)


def _decomposes(*operators: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        _OURS.update(dict.fromkeys(operators, function))
        return function

    return register


def _wide(tensor: Any) -> Any:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


@_decomposes(aten.addmm.default)
def _addmm(bias: Any, left: Any, right: Any, *, beta: Any = 1, alpha: Any = 1) -> Any:
    product = torch.mm(left, right)
    product = product if alpha == 1 else product * alpha
    return product if beta == 0 else product + (bias if beta == 1 else bias * beta)


@_decomposes(aten.reciprocal.default)
def _reciprocal(x: Any) -> Any:
    """torch-mlir's own asserts that no element is zero."""
    return torch.ones_like(x) / x


@_decomposes(aten.erfc.default)
def _erfc(x: Any) -> Any:
    return (1 - _wide(x).erf()).to(torch.result_type(x, 1.0))


@_decomposes(aten.fmod.Scalar)
def _fmod(x: Any, divisor: Any) -> Any:
    return x.fmod(torch.full_like(x, divisor, dtype=torch.result_type(x, divisor)))


@_decomposes(aten.abs.default)
def _abs(x: Any) -> Any:
    return torch.view_as_real(x).square().sum(-1).sqrt() if x.is_complex() else NotImplemented


@_decomposes(aten.pow.Tensor_Scalar)
def _power(x: Any, exponent: Any) -> Any:
    """Small whole powers are products, which are exact for integers and far quicker for floats."""
    if isinstance(exponent, torch.SymInt | torch.SymFloat) or exponent not in (2, 3, 4):
        return NotImplemented
    dtype = torch.result_type(x, exponent)
    base = _wide(x) if dtype.is_floating_point else x.to(dtype)
    return math.prod([base] * (int(exponent) - 1), start=base).to(dtype)


@_decomposes(aten.constant_pad_nd.default)
def _pad(x: Any, pads: list[Any], value: Any = 0) -> Any:
    """A negative amount cuts, which tensor.pad cannot."""
    cuts = [-amount if isinstance(amount, int) and amount < 0 else 0 for amount in pads]
    if not any(cuts):
        return NotImplemented
    for dim, (start, end) in enumerate(zip(cuts[::2], cuts[1::2], strict=True), 1):
        x = x.narrow(-dim, start, x.size(-dim) - start - end)
    return aten.constant_pad_nd(x, [a + cut for a, cut in zip(pads, cuts, strict=True)], value)


@_decomposes(aten.sort.stable)
def _sort(x: Any, *, stable: Any, dim: int = -1, descending: bool = False) -> Any:
    """Every sort is stable here."""
    return aten.sort.default(x, dim, descending)


@_decomposes(aten._cdist_forward.default)
def _distances(left: Any, right: Any, p: float, compute_mode: Any) -> Any:
    return torch.linalg.vector_norm(left.unsqueeze(-2) - right.unsqueeze(-3), p, -1)


@_decomposes(aten.var_mean.correction)
def _var_mean(x: Any, dim: Any = None, *, correction: Any = None, keepdim: bool = False) -> Any:
    if x.is_complex():
        return NotImplemented
    dims = list(dim or range(x.ndim))
    wide = _wide(x)
    mean = wide.mean(dims, keepdim=True)
    centred = wide - mean
    count = math.prod(x.shape[d] for d in dims) - (1 if correction is None else correction)
    variance = (centred * centred).sum(dims, keepdim=keepdim) / count
    return variance.to(x.dtype), (mean if keepdim else mean.squeeze(dims)).to(x.dtype)


@_decomposes(aten.var.correction)
def _var(x: Any, dim: Any = None, **options: Any) -> Any:
    return NotImplemented if x.is_complex() else _var_mean(x, dim, **options)[0]


@_decomposes(aten._native_batch_norm_legit_no_training.default)
def _batch_norm(
    x: Any, weight: Any, bias: Any, mean: Any, variance: Any, momentum: float, eps: float
) -> Any:
    """One scale and one shift, which depend only on weights."""
    scale = torch.rsqrt(_wide(variance) + eps)
    scale = scale if weight is None else scale * weight
    shift = -mean * scale if bias is None else bias - mean * scale
    shape = [-1] + [1] * (x.ndim - 2)
    result = (x * scale.view(shape) + shift.view(shape)).to(x.dtype)
    return result, x.new_zeros(0), x.new_zeros(0)


@_decomposes(aten.group_norm.default)
def _group_norm(
    x: Any, groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5, *_: Any, **__: Any
) -> Any:
    """PyTorch's rule uses as_strided, which cannot be lowered for dynamic sizes."""
    grouped = _wide(x).unflatten(1, (groups, -1))
    variance, mean = _var_mean(grouped, range(2, grouped.ndim), correction=0, keepdim=True)
    result = ((grouped - mean) * torch.rsqrt(variance + eps)).flatten(1, 2)
    shape = [-1] + [1] * (x.ndim - 2)
    result = result if weight is None else result * weight.view(shape)
    return (result if bias is None else result + bias.view(shape)).to(x.dtype)


@_decomposes(aten.scaled_dot_product_attention.default)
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
    scores = _wide(query) @ _wide(key).transpose(-2, -1)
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
    return (shares @ _wide(value)).to(query.dtype)
