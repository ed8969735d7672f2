"""Elementwise operators that are others by another name, or that PyTorch's rules get wrong."""

from typing import Any

import torch

from .registry import along, decomposes, wide

aten = torch.ops.aten


@decomposes(aten.rsub.Tensor, aten.rsub.Scalar)
def _subtract_from(x: Any, other: Any, alpha: Any = 1) -> Any:
    if not torch.is_tensor(other):
        other = torch.scalar_tensor(other, dtype=torch.result_type(x, other))
    return torch.sub(other, x, alpha=alpha)


@decomposes(aten.empty_like.default)
def _empty_like(x: Any, **options: Any) -> Any:
    return aten.full_like(x, 0, **options)


@decomposes(aten.lcm.default)
def _lcm(a: Any, b: Any) -> Any:
    divisor = torch.gcd(a, b)
    return (a.div(divisor.masked_fill(divisor == 0, 1), rounding_mode="trunc") * b).abs()


@decomposes(aten.frexp.Tensor)
def _frexp(x: Any) -> Any:
    """From the bits of an f64, scaled so that it is not subnormal."""
    is_tiny = x.double().abs() < 2.0**-1000
    bits = torch.where(is_tiny, x.double() * 2.0**64, x.double()).view(torch.int64)
    exponent = ((bits >> 52) & 2047) - 1022 - is_tiny * 64
    mantissa = ((bits & ~(2047 << 52)) | (1022 << 52)).view(torch.float64).to(x.dtype)
    is_plain = x.isfinite() & (x != 0)
    return torch.where(is_plain, mantissa, x), torch.where(is_plain, exponent, 0).int()


@decomposes(aten.rrelu_with_noise_functional.default)
def _random_relu(
    x: Any, noise: Any, lower: Any = 1 / 8, upper: Any = 1 / 3, training: bool = False, *_: Any
) -> Any:
    return NotImplemented if training else (aten.leaky_relu(x, (lower + upper) / 2), noise)


@decomposes(aten.abs.default, any_type=True)
def _abs(x: Any) -> Any:
    return torch.hypot(*torch.view_as_real(x).unbind(-1)) if x.is_complex() else NotImplemented


def _quantized(x: Any, scale: Any, zero: Any, least: int, most: int) -> Any:
    """The values that rounding leaves, and whether each was in range."""
    level = (wide(x) * (1 / scale)).round() + zero
    rounded = (level.nan_to_num(least).clamp(least, most) - zero) * scale
    return rounded.to(x.dtype), (level >= least) & (level <= most)


@decomposes(aten.fake_quantize_per_tensor_affine_cachemask.default)
def _quantize(x: Any, scale: float, *others: Any) -> Any:
    return _quantized(x, torch.scalar_tensor(scale, dtype=torch.float32), *others)


@decomposes(aten._fake_quantize_per_tensor_affine_cachemask_tensor_qparams.default)
def _quantize_if(x: Any, scale: Any, zero: Any, is_on: Any, least: int, most: int) -> Any:
    rounded, is_inside = _quantized(x, scale.view(()), zero.view(()), least, most)
    is_off = is_on.view(()) == 0
    return torch.where(is_off, x, rounded), is_inside | is_off


@decomposes(aten.fake_quantize_per_channel_affine_cachemask.default)
def _quantize_channels(x: Any, scale: Any, zero: Any, dim: int, least: int, most: int) -> Any:
    return _quantized(x, along(scale, dim, x.ndim), along(zero, dim, x.ndim), least, most)
