"""Elementwise operators that are others by another name, or that PyTorch's rules get wrong."""

from typing import Any

import torch

from .registry import decomposes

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
