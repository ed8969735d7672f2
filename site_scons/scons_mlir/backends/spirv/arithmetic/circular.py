"""Trigonometry. Vulkan's own sine need only be within 2⁻¹¹, and only between -π and π."""

import functools
import math

from scons_mlir.ir.number import Number

#: Terms of each series, and the 32-bit words of 2/π that count for one argument.
_TERMS = {"f32": {"sin": 5, "atan": 9, "words": 4}, "f64": {"sin": 9, "atan": 21, "words": 6}}
_WORD = 2**32 - 1
_LEADING_WORDS = 2  # of zeros before 2/π, for arguments whose last bit is far below 1


def sin(x: Number) -> Number:
    quadrant, sine, cosine = _in_quadrant(x)
    of_size = _turned(quadrant, sine, cosine)
    return (x.bits() < 0).choose(-of_size, of_size)


def cos(x: Number) -> Number:
    quadrant, sine, cosine = _in_quadrant(x)
    return _turned(quadrant + 1, sine, cosine)


def tan(x: Number) -> Number:
    quadrant, sine, cosine = _in_quadrant(x)
    of_size = (quadrant & 1).equals(0).choose(sine / cosine, -cosine / sine)
    return (x.bits() < 0).choose(-of_size, of_size)


def atan(x: Number) -> Number:
    return atan2(x, x.like(1))


def asin(x: Number) -> Number:
    return atan2(x, _other_side(x))


def acos(x: Number) -> Number:
    return atan2(_other_side(x), x)


def atan2(y: Number, x: Number) -> Number:
    is_steep = abs(y) > abs(x)
    short, long = is_steep.choose(abs(x), abs(y)), is_steep.choose(abs(y), abs(x))
    # Vulkan's division ends before the type does.
    shrink = (long > 2.0**100).choose(x.like(0.25), 1)
    slope = short.equals(long).choose(1, short * shrink / (long * shrink))
    slope = short.equals(0).choose(0, slope)
    is_far = slope > 2**0.5 - 1
    near = is_far.choose((slope - 1) / (slope + 1), slope)
    series = [(-1) ** (n + 1) / (2 * n + 3) for n in range(_TERMS[x.type]["atan"])]
    angle = near + near * near * near * (near * near).polynomial(series)
    angle = is_far.choose(angle + math.pi / 4, angle)
    angle = is_steep.choose(math.pi / 2 - angle, angle)
    angle = (x.bits() < 0).choose(math.pi - angle, angle)
    return (x.is_nan() | y.is_nan()).choose(math.nan, angle.with_sign_of(y))


def _other_side(x: Number) -> Number:
    return (abs(x) <= 1).choose(((1 - x) * (1 + x)).apply("math.sqrt"), math.nan)


def _turned(quadrant: Number, sine: Number, cosine: Number) -> Number:
    size = (quadrant & 1).equals(0).choose(sine, cosine)
    return (quadrant & 2).equals(0).choose(size, -size)


def _in_quadrant(x: Number) -> tuple[Number, Number, Number]:
    """The nearest multiple of π/2 to |x|, and the sine and cosine of the angle from there."""
    size = abs(x)
    is_small = size < math.pi / 4
    quadrant, angle = _reduced(is_small.choose(1, size))
    angle = is_small.choose(size, (size < math.inf).choose(angle, math.nan))
    square, terms = angle * angle, range(1, _TERMS[x.type]["sin"] + 1)
    odd, even = ([(-1) ** n / math.factorial(2 * n + more) for n in terms] for more in (1, 0))
    sine = angle + angle * square * square.polynomial(odd)
    return is_small.choose(0, quadrant), sine, 1 + square * square.polynomial(even)


def _reduced(x: Number) -> tuple[Number, Number]:
    """Payne and Hanek's reduction, which holds for any size.

    x is an integer times a power of two. That power picks the bits of 2/π whose product with the
    integer is neither a multiple of four nor too small to count.
    """
    format, count = x.format, _TERMS[x.type]["words"]
    bits = x.bits().resized("i64")
    integer = bits & (1 << format.mantissa) - 1 | 1 << format.mantissa
    lead = 32 * _LEADING_WORDS - format.bias - format.mantissa - 2
    first_bit = (bits >> format.mantissa) + lead
    window = _window(first_bit, count, format.bias)

    product = [bits.like(0)] * count  # the lowest word first
    for place, factor in enumerate([integer & _WORD, integer >> 32][: format.mantissa // 32 + 1]):
        carry = bits.like(0)
        for position in range(place, count):
            total = window[position - place] * factor + product[position] + carry
            product[position], carry = total & _WORD, total >> 32

    quadrant = (product[-1] + (1 << 29)) >> 30
    is_behind = ~(product[-1] & 1 << 29).equals(0)
    words = [is_behind.choose(word ^ _WORD, word) for word in product]
    words[-1] &= (1 << 30) - 1
    fraction = x.like(0)
    for word in words:
        fraction = fraction * 2.0**-32 + word.resized("i32").cast("uitofp", x.type)
    angle = fraction * (math.pi / 2 * 2.0**-30)
    return quadrant, is_behind.choose(-angle, angle)


def _window(first_bit: Number, count: int, largest_exponent: int) -> list[Number]:
    """Words of 2/π from this bit on, the lowest first."""
    starts = largest_exponent // 32 + _LEADING_WORDS + 1
    table = _two_over_pi(starts + count)
    words = [first_bit.like(word) for word in table[: count + 1]]
    for start in range(1, starts):
        is_here = (first_bit >> 5).equals(start)
        words = [is_here.choose(table[start + n], word) for n, word in enumerate(words)]
    shift = 32 - (first_bit & 31)
    return [(words[n] << 32 | words[n + 1]) >> shift & _WORD for n in reversed(range(count))]


@functools.cache
def _two_over_pi(count: int) -> list[int]:
    """By Machin's formula."""
    one = 1 << 32 * count + 64

    def arccotangent(n: int) -> int:
        terms = range(32 * count)
        return sum((-1) ** k * (one // (n ** (2 * k + 1) * (2 * k + 1))) for k in terms)

    pi = 16 * arccotangent(5) - 4 * arccotangent(239)
    scaled = (2 * one << 32 * (count - _LEADING_WORDS)) // pi
    return [scaled >> 32 * position & _WORD for position in reversed(range(count))]
