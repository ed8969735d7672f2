"""Ops with an exact result, which SPIR-V lacks, or has only for some widths or approximately."""

import math

from scons_mlir.backends.spirv.arithmetic.exponential import power_of_two
from scons_mlir.ir.number import Number


def truncate(x: Number) -> Number:
    return abs(x).apply("math.floor").with_sign_of(x)


def round_away(x: Number) -> Number:
    whole = abs(x).apply("math.floor")
    return (abs(x) - whole >= 0.5).choose(whole + 1, whole).with_sign_of(x)


def round_to_even(x: Number) -> Number:
    """Lavapipe's own leaves an f64 above 2²⁴ as it is."""
    whole = abs(x).apply("math.floor")
    rest, is_odd = abs(x) - whole, (whole * 0.5).apply("math.floor") < whole * 0.5
    return ((rest > 0.5) | (rest.equals(0.5) & is_odd)).choose(whole + 1, whole).with_sign_of(x)


def float_remainder(x: Number, y: Number) -> Number:
    """By long division of the mantissas. OpFRem may be as far off as a rounded quotient is."""
    format = x.format
    (dividend, high), (divisor, low) = _integer_and_exponent(x), _integer_and_exponent(y)
    divisor = divisor.equals(0).choose(1, divisor)
    stride = 62 - format.mantissa
    distance = (high > low).choose(high - low, 0)

    def divide_on(rest: Number) -> list[Number]:
        return [(rest << stride) % divisor]

    (rest,) = (distance / stride).times(divide_on, (dividend << distance % stride) % divisor)
    scale = power_of_two((low - format.bias).resized(f"i{x.width}"))
    size = rest.cast("sitofp", x.type) * 2.0**-format.mantissa * scale
    result = (abs(x) < abs(y)).choose(x, size.with_sign_of(x))
    return ((abs(x) < math.inf) & (abs(y) > 0)).choose(result, math.nan)


def signed_remainder(x: Number, y: Number) -> Number:
    """Vulkan leaves OpSRem undefined for negative operands."""
    return x - x / y * y


def whole_power(x: Number, exponent: Number) -> Number:
    def next_bit(result: Number, square: Number, left: Number) -> list[Number]:
        return [(left & 1).equals(0).choose(result, result * square), square * square, left >> 1]

    size = abs(exponent)
    steps = size.width - leading_zeros(size)
    result, _, _ = steps.times(next_bit, x.like(1), x, size)
    inverse = 1 / result if x.is_float else abs(x).equals(1).choose(result, 0)
    return (exponent < 0).choose(inverse, result)


def population(x: Number) -> Number:
    ones = (1 << x.width) - 1
    x -= x >> 1 & ones // 3
    x = (x & ones // 5) + (x >> 2 & ones // 5)
    return (x + (x >> 4) & ones // 17) * (ones // 255) >> x.width - 8


def leading_zeros(x: Number) -> Number:
    for step in range(x.width.bit_length() - 1):
        x |= x >> (1 << step)
    return population(~x)


def trailing_zeros(x: Number) -> Number:
    return population(~x & x - 1)


def wide_product(x: Number, y: Number, *, signed: bool) -> tuple[Number, Number]:
    """The low and the high half."""
    if x.width < 64:
        product = x.resized("i64", signed=signed) * y.resized("i64", signed=signed)
        return x * y, (product >> x.width).resized(x.type)
    (x_high, x_low), (y_high, y_low) = ((n >> 32, n & 2**32 - 1) for n in (x, y))
    middle = x_high * y_low + (x_low * y_low >> 32)
    high = x_high * y_high + (middle >> 32) + (x_low * y_high + (middle & 2**32 - 1) >> 32)
    return x * y, high - (x < 0).choose(y, 0) - (y < 0).choose(x, 0) if signed else high


def _integer_and_exponent(x: Number) -> tuple[Number, Number]:
    """The exponent keeps its bias."""
    bits, mantissa = abs(x).bits().resized("i64"), x.format.mantissa
    exponent = (bits >> mantissa).equals(0).choose(1, bits >> mantissa)
    return bits - (exponent - 1 << mantissa), exponent
