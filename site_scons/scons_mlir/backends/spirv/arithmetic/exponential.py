"""Exponentials, logarithms, powers, and the functions that are made of them."""

import math
from collections.abc import Sequence

from scons_mlir.ir.number import Number

#: ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
_LN2 = {"f32": (0.693145751953125, 1.4286068203094173e-06)}
_LN2["f64"] = (0.6931471803691238, 1.9082149292705877e-10)
_LOG2_E, _LOG10_E = 1.4426950408889634, 0.4342944819032518
#: Terms of each series, after which the next no longer counts.
_TERMS = {"f32": {"exp": 7, "log": 5, "erf": 11, "erfc": 12}}
_TERMS["f64"] = {"exp": 13, "log": 11, "erf": 19, "erfc": 24}
#: (1 + 2x) exp(x²) erfc(x) for x ≥ 0, in Chebyshev polynomials of (x - 3.75) / (x + 3.75).
_ERFC = (
    *(1.1775789345674017, -0.004590054580646478, -0.08424913336651792),
    *(0.05920993999819189, -0.026658668435305753, 0.009074997670705265),
    *(-0.002413163540417608, 0.0004907758365258086, -6.916973302501207e-05),
    *(4.13902798607301e-06, 7.74038306619849e-07, -2.1886401049234397e-07),
    *(1.076499946567091e-08, 4.521959811218287e-09, -7.754400208831351e-10),
    *(-6.318088340886684e-11, 2.86879501093067e-11, 1.9455868545777347e-13),
    *(-9.65469674843344e-13, 3.25254814814874e-14, 3.3478119482868056e-14),
    *(-1.864562880419313e-15, -1.2507950530688648e-15, 7.418235256624044e-17),
)


def exp(x: Number, correction: Number | None = None) -> Number:
    limit = 1.25 * x.format.bias * sum(_LN2[x.type])  # past overflow and past underflow
    safe = x.clamped(-limit, limit)
    whole = (safe * _LOG2_E).apply("math.roundeven")
    high, low = _LN2[x.type]
    rest = safe - whole * high - whole * low
    if correction is not None:
        rest += (abs(x) < limit).choose(correction, 0)
    return x.is_nan().choose(x, _scaled(1 + _small_expm1(rest), whole))


def exp2(x: Number) -> Number:
    safe = x.clamped(-1.25 * x.format.bias, 1.25 * x.format.bias)
    whole = safe.apply("math.roundeven")
    return x.is_nan().choose(x, _scaled(1 + _small_expm1((safe - whole) * sum(_LN2["f64"])), whole))


def expm1(x: Number) -> Number:
    near = abs(x) < 0.7
    half = _small_expm1(x * 0.5)
    return near.choose(half * (half + 2), exp(x) - 1)


def log(x: Number) -> Number:
    exponent, rest = _logarithm(x)
    high, low = _LN2[x.type]
    return _within_domain(x, exponent * high + (rest + exponent * low))


def log2(x: Number) -> Number:
    exponent, rest = _logarithm(x)
    return _within_domain(x, exponent + rest * _LOG2_E)


def log10(x: Number) -> Number:
    return log(x) * _LOG10_E


def log1p(x: Number) -> Number:
    """The quotient makes up for what rounding 1 + x has lost."""
    rounded = 1 + x
    logarithm = log(rounded)
    corrected = rounded.equals(1).choose(x, logarithm * (x / (rounded - 1)))
    return (x > 2.0**x.format.mantissa).choose(logarithm, corrected)


def power(x: Number, y: Number) -> Number:
    size = abs(x)
    is_whole = y.equals(y.apply("math.floor"))
    is_odd = is_whole & ~(y * 0.5).equals((y * 0.5).apply("math.floor"))
    at_limit = ((size > 1) ^ (y < 0)).choose(x.like(math.inf), 0)
    is_extreme = size.equals(0) | size.equals(math.inf) | (abs(y) > 2.0**64)
    result = is_extreme.choose(at_limit, exp(*_times_log(y, size)))
    result = size.equals(1).choose(1, result)
    result = is_odd.choose(result.with_sign_of(x), result)
    has_no_value = x.is_nan() | y.is_nan() | ((x < 0) & (x > -math.inf) & ~is_whole)
    result = (has_no_value & ~x.equals(1)).choose(math.nan, result)
    # These are exact where they can be, and with a constant y nothing else is left.
    for exponent, product in enumerate((x.like(1), x, x * x, x * x * x)):
        result = y.equals(exponent).choose(product, result)
    return result


def sqrt(x: Number) -> Number:
    """GLSL's is undefined below zero."""
    return (x < 0).choose(math.nan, x.apply("math.sqrt"))


def rsqrt(x: Number) -> Number:
    outside = x.equals(0).choose(x.like(math.inf).with_sign_of(x), math.nan)
    return (x > 0).choose(x.apply("math.rsqrt"), outside)


def cbrt(x: Number) -> Number:
    size = abs(x)
    guess = exp(log(size) * (1 / 3))
    better = guess + (size / (guess * guess) - guess) * (1 / 3)
    return ((size > 0) & (size < math.inf)).choose(better.with_sign_of(x), x)


def sinh(x: Number) -> Number:
    grown = expm1(abs(x))
    return (abs(x) > 20).choose(_half_exp(x), (grown + grown / (grown + 1)) * 0.5).with_sign_of(x)


def cosh(x: Number) -> Number:
    grown = exp(abs(x))
    return (abs(x) > 20).choose(_half_exp(x), (grown + 1 / grown) * 0.5)


def tanh(x: Number) -> Number:
    grown = expm1(2 * abs(x))
    return (abs(x) > 20).choose(1, grown / (grown + 2)).with_sign_of(x)


def asinh(x: Number) -> Number:
    size = abs(x)
    near = log1p(size + x * x / (1 + (1 + x * x).apply("math.sqrt")))
    return (size > 2.0**30).choose(log(size) + sum(_LN2["f64"]), near).with_sign_of(x)


def acosh(x: Number) -> Number:
    near = log1p(x - 1 + ((x - 1) * (x + 1)).apply("math.sqrt"))
    return (x < 1).choose(math.nan, (x > 2.0**30).choose(log(x) + sum(_LN2["f64"]), near))


def atanh(x: Number) -> Number:
    size = abs(x)
    inside = log1p(2 * size / (1 - size)) * 0.5
    at_edge = size.equals(1).choose(x.like(math.inf), math.nan)
    return (size < 1).choose(inside, at_edge).with_sign_of(x)


def erf(x: Number) -> Number:
    far = (1 - _erfc_of_size(abs(x))).with_sign_of(x)
    return (abs(x) >= 1).choose(far, _small_erf(x))


def erfc(x: Number) -> Number:
    far = _erfc_of_size(abs(x))
    return (abs(x) >= 0.5).choose((x < 0).choose(2 - far, far), 1 - _small_erf(x))


def power_of_two(exponent: Number) -> Number:
    """From an integer as wide as the float, within the range of normal numbers."""
    format = exponent.as_float().format
    return ((exponent + format.bias) << format.mantissa).as_float()


def _scaled(x: Number, exponent: Number) -> Number:
    """In two steps, since the power alone may be out of range."""
    whole = exponent.cast("fptosi", f"i{x.width}")
    half = whole.apply("arith.shrsi", 1)
    return x * power_of_two(half) * power_of_two(whole - half)


def _small_expm1(x: Number) -> Number:
    """Up to ln 2 / 2."""
    series = [1 / math.factorial(n) for n in range(2, _TERMS[x.type]["exp"] + 1)]
    return x + x * x * x.polynomial(series)


def _half_exp(x: Number) -> Number:
    root = exp(abs(x) * 0.5)
    return root * 0.5 * root


def _decomposed(x: Number) -> tuple[Number, Number]:
    """A positive number's exponent, and a mantissa between √½ and √2."""
    format = x.format
    is_subnormal = x < 2.0 ** (1 - format.bias)
    bits = is_subnormal.choose(x * 2.0**format.mantissa, x).bits()
    exponent = (bits - x.like(0.5**0.5).bits()).apply("arith.shrsi", format.mantissa)
    mantissa = (bits - (exponent << format.mantissa)).as_float()
    exponent = is_subnormal.choose(exponent - format.mantissa, exponent)
    return exponent.resized("i32").cast("sitofp", x.type), mantissa


def _logarithm(x: Number) -> tuple[Number, Number]:
    """The exponent, and the logarithm of the mantissa m, which is 2 atanh((m - 1) / (m + 1))."""
    exponent, mantissa = _decomposed(x)
    ratio = (mantissa - 1) / (mantissa + 1)
    return exponent, 2 * ratio + _atanh_tail(ratio)


def _atanh_tail(x: Number) -> Number:
    series = [2 / (2 * n + 3) for n in range(_TERMS[x.type]["log"])]
    return x * x * x * (x * x).polynomial(series)


def _within_domain(x: Number, logarithm: Number) -> Number:
    outside = x.equals(0).choose(-math.inf, (x < 0).choose(math.nan, x))
    return ((x > 0) & (x < math.inf)).choose(logarithm, outside)


def _times_log(y: Number, x: Number) -> tuple[Number, Number]:
    """y log x and what rounding took from it, which exp would magnify."""
    exponent, mantissa = _decomposed(x)
    below, below_error = _exact_sum(mantissa, x.like(1))
    ratio = (mantissa - 1) / below
    back, back_error = _exact_product(ratio, below)
    ratio_error = (mantissa - 1 - back - back_error - ratio * below_error) / below
    high, low = _LN2[x.type]
    head, head_error = _exact_sum(exponent * high, 2 * ratio)
    tail = _atanh_tail(ratio) + (2 * ratio_error + exponent * low + head_error)
    logarithm, error = _exact_sum(head, tail)
    product, product_error = _exact_product(y, logarithm)
    return product, product_error + y * error


def _exact_sum(a: Number, b: Number) -> tuple[Number, Number]:
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def _exact_product(a: Number, b: Number) -> tuple[Number, Number]:
    """Without a fused multiply-add, which Vulkan does not promise."""
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    product = a * b
    return product, a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low


def _halves(x: Number) -> tuple[Number, Number]:
    high = (x.bits() & -(1 << x.format.mantissa // 2 + 1)).as_float()
    return high, x - high


def _small_erf(x: Number) -> Number:
    terms = range(_TERMS[x.type]["erf"])
    series = [(-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in terms]
    return x * (x * x).polynomial([term * 2 / math.sqrt(math.pi) for term in series])


def _erfc_of_size(size: Number) -> Number:
    x = size.clamped(0, 30)
    scaled = _chebyshev((x - 3.75) / (x + 3.75), _ERFC[: _TERMS[x.type]["erfc"]])
    square, error = _exact_product(x, x)
    return scaled / (1 + 2 * x) * exp(-square, -error)


def _chebyshev(x: Number, coefficients: Sequence[float]) -> Number:
    last, before = x.like(0), x.like(0)
    for coefficient in reversed(coefficients[1:]):
        last, before = 2 * x * last - before + coefficient, last
    return x * last - before + coefficients[0]
