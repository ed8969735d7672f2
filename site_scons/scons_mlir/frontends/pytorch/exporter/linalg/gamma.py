"""The gamma function, the error function and their relatives. They are computed in f64."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import sympy
import torch

from .pointwise import arithmetic
from .registry import Function, lowers
from .scalars import Scalar, repeat, where, widened
from .tensors import Tensor, elementwise

aten = torch.ops.aten
#: B₂, B₄, …, which give the tails of the series below once an argument is `_SHIFT` greater.
_BERNOULLI = [float(sympy.bernoulli(2 * k)) for k in range(1, 9)]
_SHIFT = 12


def in_f64(*operators: Any) -> Callable[[Function], Function]:
    def register(formula: Function) -> Function:
        arithmetic(*operators)(lambda *xs: formula(*(x.to(torch.float64) for x in xs)))
        return formula

    return register


def _polynomial(x: Scalar, coefficients: Sequence[float]) -> Scalar:
    """The constant term is first."""
    return functools.reduce(lambda high, low: high * x + low, coefficients[::-1], x.like(0))


def _shifted_sum(x: Scalar, term: Callable[[Scalar], Scalar]) -> Scalar:
    return repeat(_SHIFT, [x.like(0)], lambda k, total: [total + term(x + k)])[0]


def _is_pole(x: Scalar) -> Scalar:
    return (x <= 0) & x.eq(x.floor())


def _angle(x: Scalar) -> Scalar:
    """πx, less the nearest multiple of π."""
    return (x - x.apply("math.roundeven")) * math.pi


@in_f64(aten.lgamma)
def _log_gamma(x: Scalar) -> Scalar:
    """Stirling's series, and the reflection formula."""
    y = where(x < 0, 1 - x, x)
    z = y + _SHIFT
    terms = [b / (2 * k * (2 * k - 1)) for k, b in enumerate(_BERNOULLI, 1)]
    shifted = (
        (z - 0.5) * z.log() - z + math.log(2 * math.pi) / 2 + _polynomial(1 / (z * z), terms) / z
    )
    of_y = where(y.eq(1) | y.eq(2), 0, shifted - _shifted_sum(y, Scalar.log))
    reflected = math.log(math.pi) - abs(_angle(x).apply("math.sin")).log() - of_y
    return where(_is_pole(x) | x.is_infinite(), math.inf, where(x < 0, reflected, of_y))


@in_f64(aten.digamma)
def _digamma(x: Scalar) -> Scalar:
    y = where(x < 0, 1 - x, x)
    z = y + _SHIFT
    tail = _polynomial(1 / (z * z), [0, *(b / (2 * k) for k, b in enumerate(_BERNOULLI, 1))])
    of_y = z.log() - 0.5 / z - tail - _shifted_sum(y, lambda each: 1 / each)
    reflected = where(_is_pole(x), math.nan, of_y - math.pi / _angle(x).apply("math.tan"))
    return where(x.eq(0), -1 / x, where(x < 0, reflected, of_y))


def _zeta_of_positive(s: Scalar, q: Scalar) -> Scalar:
    """The Euler-Maclaurin formula."""
    z = q + _SHIFT
    factor, tail = s / z, z / (s - 1) + 0.5
    for k, b in enumerate(_BERNOULLI, 1):
        tail += factor * (b / math.factorial(2 * k))
        factor *= (s + (2 * k - 1)) / z * (s + 2 * k) / z
    last = z.apply("math.powf", -s)
    first = _shifted_sum(q, lambda each: each.apply("math.powf", -s))
    return first + where(last.eq(0), 0, last * tail)


def _zeta(s: Scalar, q: Scalar) -> Scalar:
    """For a negative q, the terms up to zero are the difference of two more sums."""
    part = where(q < 0, q - q.floor(), q)
    before = _zeta_of_positive(s, 1 - part) - _zeta_of_positive(s, 1 - q)
    before = where(s.eq(s.floor()), where((s % 2).eq(1), -before, before), math.nan)
    total = where(_is_pole(q), math.inf, _zeta_of_positive(s, part) + where(q < 0, before, 0))
    return where(s.eq(1), math.inf, where(s < 1, math.nan, total))


@in_f64(aten.special_zeta)
def _pytorchs_zeta(s: Scalar, q: Scalar) -> Scalar:
    """Its kernel multiplies zero by infinity in these cases."""
    total = _zeta(s, q)
    return where(total.eq(0) & (q.is_infinite() | (s > 2.5e13)), math.nan, total)


@lowers(aten.polygamma.default)
def _polygamma(result: Any, n: int, x: Tensor) -> Tensor:
    def body(element: Scalar) -> Scalar:
        own = element.to(result.dtype).to(widened(result.dtype))
        q = own.to(torch.float64)
        if n == 0:
            return _digamma(q)
        if n > 1:
            return _pytorchs_zeta(q.like(n + 1), q) * (math.gamma(n + 1) * (1 if n % 2 else -1))
        ratio = math.pi / (own * math.pi).apply(
            "math.sin"
        )  # PyTorch's poles are finite: π is rounded
        return where(_is_pole(q), q.like(ratio * ratio), _zeta(q.like(2), q))

    return elementwise(result.dtype, body, x)


def _incomplete_gamma(is_upper: bool, a: Scalar, x: Scalar) -> Scalar:
    """A series gives the lower part, a continued fraction the upper, and Temme's formula both."""
    rounds = (where(a < 1e4, abs(a), 0).sqrt() * 10 + 100).to(torch.int64)

    def add_term(k: Scalar, term: Scalar, total: Scalar) -> list[Scalar]:
        return [term := term * x / (a + k + 1), total + term]

    def add_level(k: Scalar, below: Scalar) -> list[Scalar]:
        level = a.like(rounds) - k
        return [level * (a - level) / (x - a + level * 2 + 1 + below)]

    scale = (a * x.log() - x - _log_gamma(a)).exp()
    lower = scale * repeat(rounds, [1 / a, 1 / a], add_term)[1]
    upper = scale / (x - a + 1 + repeat(rounds, [a.like(0)], add_level)[0])
    is_low = x < a + 1
    wanted = where(is_low, 1 - lower, upper) if is_upper else where(is_low, lower, 1 - upper)

    excess, sign = (x - a) / a, 1 if is_upper else -1
    eta = ((excess - excess.apply("math.log1p")) * 2).sqrt().with_sign_of(excess)
    first = where(abs(excess) < 1e-3, eta / 12 - 1 / 3, 1 / excess - 1 / eta)
    rest = (eta * eta * a * -0.5).exp() / (a * (2 * math.pi)).sqrt() * first
    uniform = (eta * (a / 2).sqrt() * sign).apply("math.erfc") / 2 + rest * sign
    wanted = where(a < 1e4, wanted, uniform)

    is_all, is_none = a.eq(0) | x.is_infinite(), x.eq(0) | a.is_infinite()
    wanted = where(is_all, int(not is_upper), where(is_none, int(is_upper), wanted))
    is_torn = (a.eq(0) & ~(x > 0)) | (a.is_infinite() & x.is_infinite())
    return where((a < 0) | (x < 0) | is_torn, math.nan, wanted)


in_f64(aten.igamma)(functools.partial(_incomplete_gamma, False))
in_f64(aten.igammac)(functools.partial(_incomplete_gamma, True))


@in_f64(aten.special_erfcx)
def _scaled_erfc(x: Scalar) -> Scalar:
    terms = [math.prod(0.5 - j for j in range(1, k + 1)) for k in range(8)]
    far = _polynomial(1 / (x * x), terms) / x / math.sqrt(math.pi)
    return where(x > 25, far, (x * x).exp() * x.apply("math.erfc"))


@in_f64(aten.special_log_ndtr)
def _log_of_normal(x: Scalar) -> Scalar:
    t = x * math.sqrt(0.5)
    left = (_scaled_erfc(-t) / 2).log() - t * t
    return where(x < -1, left, (t.apply("math.erfc") * -0.5).apply("math.log1p"))


def _inverse_erf(size: Scalar, complement: Scalar) -> Scalar:
    """Of a number from 0 to 1, by Newton's method on log(erfc), which is concave."""
    half_root, goal = math.sqrt(math.pi) / 2, complement.log()

    def improve(_: Scalar, z: Scalar) -> list[Scalar]:
        scaled = _scaled_erfc(z)
        return [z + (scaled.log() - z * z - goal) * scaled * half_root]

    found = where(complement.eq(0), math.inf, repeat(6, [(-goal).sqrt()], improve)[0])
    near_zero = _polynomial(size * size, [1, math.pi / 12, 7 * math.pi**2 / 480]) * size * half_root
    return where(size < 2e-3, near_zero, found)


@in_f64(aten.erfinv)
def _erfinv(x: Scalar) -> Scalar:
    return _inverse_erf(abs(x), 1 - abs(x)).with_sign_of(x)


@in_f64(aten.special_ndtri)
def _inverse_normal(p: Scalar) -> Scalar:
    size = _inverse_erf(abs(p * 2 - 1), p.minimum(1 - p) * 2)
    return (size * math.sqrt(2)).with_sign_of(p - 0.5)
