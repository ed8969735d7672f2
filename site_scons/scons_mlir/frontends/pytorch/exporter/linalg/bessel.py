"""Bessel's and Airy's functions in f64: power series near zero, and Hankel's expansion far off."""

import functools
import math
from collections.abc import Callable

import numpy as np
import torch

from .gamma import in_f64
from .scalars import Scalar, repeat, where

aten = torch.ops.aten


def _series(order: int, x: Scalar, sign: int) -> tuple[Scalar, Scalar]:
    """J, or I if the sign is positive, and the sum that the function of the second kind adds."""

    def step(
        k: Scalar, term: Scalar, weight: Scalar, plain: Scalar, weighted: Scalar
    ) -> list[Scalar]:
        following = term * (x * x * (sign / 4)) / ((k + 1) * (k + 1 + order))
        heavier = weight + 1 / (k + 1) + 1 / (k + 1 + order)
        return [following, heavier, plain + term, weighted + term * weight]

    start = [
        x / 2 if order else x.like(1),
        x.like(order - 2 * np.euler_gamma),
        x.like(0),
        x.like(0),
    ]
    *_, plain, weighted = repeat(48, start, step)
    return plain, (x / 2).log() * plain - weighted / 2


def _hankel(order: float, x: Scalar, sign: int) -> tuple[Scalar, Scalar]:
    """The expansion's even and odd terms. They alternate if the sign is negative."""

    def step(k: Scalar, term: Scalar, even: Scalar, odd: Scalar) -> list[Scalar]:
        def after(term: Scalar, n: Scalar) -> Scalar:
            return term * (4 * order**2 - (n * 2 - 1) * (n * 2 - 1)) / (n * x * 8)

        second = after(term, k * 2 + 1)
        return [after(second, k * 2 + 2) * sign, even + term, odd + second]

    _, even, odd = repeat(12, [x.like(1), x.like(0), x.like(0)], step)
    return even, odd


def _waves(order: int, x: Scalar, phase: float) -> Scalar:
    """Far from zero. The phase is not subtracted from x, where it could be lost."""
    even, odd = _hankel(order, x, -1)
    cos, sin = x.apply("math.cos"), x.apply("math.sin")
    along, across = math.cos(phase), math.sin(phase)
    return even * (cos * along + sin * across) - odd * (sin * along - cos * across)


def _j(order: int, x: Scalar) -> Scalar:
    far = _waves(order, abs(x), (2 * order + 1) * math.pi / 4) * (2 / math.pi / abs(x)).sqrt()
    return where(abs(x) < 13, _series(order, x, -1)[0], where(x < 0, far * (-1) ** order, far))


def _y(order: int, x: Scalar) -> Scalar:
    near = (_series(order, x, -1)[1] - order / x) * (2 / math.pi)
    far = _waves(order, x, (2 * order + 3) * math.pi / 4) * (2 / math.pi / x).sqrt()
    return where(x.eq(0), -math.inf, where(x < 13, near, far))


def _scaled_i(order: int, x: Scalar) -> Scalar:
    even, odd = _hankel(order, abs(x), 1)
    far = (even - odd) / (abs(x) * (2 * math.pi)).sqrt()
    near = _series(order, abs(x), 1)[0] * (-abs(x)).exp()
    size = where(abs(x) < 22, near, far)
    return where(x < 0, -size, size) if order else size


def _k_integral(order: float, x: Scalar) -> Scalar:
    """exp(x) K(x) from about 2 on, by the trapezoid rule."""
    width = (0.6 / x.sqrt()).minimum(0.2)

    def step(k: Scalar, total: Scalar) -> list[Scalar]:
        t = (k + 1) * width
        half = (t / 2).apply("math.sinh")
        return [total + (x * half * half * -2).exp() * (t * order).apply("math.cosh")]

    return where(x.is_infinite(), 0, repeat(24, [x.like(0.5)], step)[0] * width)


def _scaled_k(order: int, x: Scalar) -> Scalar:
    logarithmic = _series(order, x, 1)[1]
    near = (1 / x + logarithmic if order else -logarithmic) * x.exp()
    return where(x.eq(0), math.inf, where(x < 2, near, _k_integral(order, x)))


def _unscaled(scaled: Callable[[Scalar], Scalar], sign: int, x: Scalar) -> Scalar:
    return scaled(x) * (abs(x) * sign).exp()


for _order in (0, 1):
    _i, _k = functools.partial(_scaled_i, _order), functools.partial(_scaled_k, _order)
    for _name, _formula in {
        "special_bessel_j{}": functools.partial(_j, _order),
        "special_bessel_y{}": functools.partial(_y, _order),
        "special_i{}e": _i,
        "special_i{}" if _order else "i{}": functools.partial(_unscaled, _i, 1),
        "special_modified_bessel_i{}": functools.partial(_unscaled, _i, 1),
        "special_scaled_modified_bessel_k{}": _k,
        "special_modified_bessel_k{}": functools.partial(_unscaled, _k, -1),
    }.items():
        in_f64(getattr(aten, _name.format(_order)))(_formula)


@in_f64(aten.special_spherical_bessel_j0)
def _spherical_j0(x: Scalar) -> Scalar:
    return where(x.is_infinite(), 0, where(x.eq(0), 1, x.apply("math.sin") / x))


@in_f64(aten.special_airy_ai)
def _airy(x: Scalar) -> Scalar:
    def step(k: Scalar, first: Scalar, second: Scalar, total: Scalar) -> list[Scalar]:
        n, cube = k * 3 + 3, x * x * x
        return [first * cube / (n * (n - 1)), second * cube / (n * (n + 1)), total + first + second]

    value, slope = 3 ** (-2 / 3) / math.gamma(2 / 3), -(3 ** (-1 / 3)) / math.gamma(1 / 3)
    near = repeat(32, [x.like(value), x * slope, x.like(0)], step)[2]
    root = abs(x).sqrt()
    z = abs(x) * 2 * root / 3
    right = _k_integral(1 / 3, z) * (-z).exp() * root / (math.pi * math.sqrt(3))
    even, odd = _hankel(1 / 3, z, -1)
    angle = z + math.pi / 4
    left = (even * angle.apply("math.sin") + odd * angle.apply("math.cos")) / (
        root * math.pi
    ).sqrt()
    return where(x > 2.1, right, where(x < -7.2, left, near))
