"""Orthogonal polynomials, by their recurrences."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch

from .pointwise import arithmetic
from .scalars import Scalar, repeat, where

aten = torch.ops.aten
#: By the kind of a Chebyshev polynomial, that of degree one.
_CHEBYSHEV: dict[str, Callable[[Scalar], Scalar]] = {
    "t": lambda x: x,
    "u": lambda x: x + x,
    "v": lambda x: x + x - 1,
    "w": lambda x: x + x + 1,
}


def _recur(n: Scalar, linear: Scalar, following: Callable[..., Any]) -> Scalar:
    """`following` takes k and the values of degrees k - 1 and k."""
    degree = n.to(torch.int64)

    def step(k: Scalar, lower: Scalar, last: Scalar) -> list[Scalar]:
        return [last, following(k + 1, lower, last)]

    return where(degree < 0, 0, repeat(degree.maximum(0), [n.like(1), linear], step)[0])


def _chebyshev(kind: str, is_shifted: bool, x: Scalar, n: Scalar) -> Scalar:
    y = x + x - 1 if is_shifted else x
    return _recur(n, _CHEBYSHEV[kind](y), lambda _, lower, last: (y + y) * last - lower)


def _hermite(scale: int, x: Scalar, n: Scalar) -> Scalar:
    """PyTorch gives NaN above a degree at which nearly all overflow."""
    is_high = n.to(torch.int64) > (512 if x.dtype == torch.float64 else 128)
    value = _recur(where(is_high, 0, n), x * scale, lambda k, p, q: x * scale * q - k * scale * p)
    return where(is_high, math.nan, value)


for _kind in _CHEBYSHEV:
    for _prefix in ("", "shifted_"):
        arithmetic(getattr(aten, f"special_{_prefix}chebyshev_polynomial_{_kind}"))(
            functools.partial(_chebyshev, _kind, bool(_prefix))
        )
arithmetic(aten.special_hermite_polynomial_h)(functools.partial(_hermite, 2))
arithmetic(aten.special_hermite_polynomial_he)(functools.partial(_hermite, 1))


@arithmetic(aten.special_laguerre_polynomial_l)
def _laguerre(x: Scalar, n: Scalar) -> Scalar:
    return _recur(n, 1 - x, lambda k, lower, last: ((k + k + (1 - x)) * last - k * lower) / (k + 1))


@arithmetic(aten.special_legendre_polynomial_p)
def _legendre(x: Scalar, n: Scalar) -> Scalar:
    return _recur(n, x, lambda k, lower, last: ((k + k + 1) * x * last - k * lower) / (k + 1))
