"""Arithmetic on the elements of TOSA's tensors."""

import math

from scons_mlir.ir import Builder, Number, Value
from scons_mlir.ir.types import bit_width, is_float, is_unsigned, signless


def constant(build: Builder, number: float, type: str) -> Number:
    """An unsigned type gives its signless bits."""
    if not is_float(type):
        return build.number(build.constant(int(number), signless(type)))
    # As a decimal, a number beyond the type's range is rounded by the parser.
    return build.number(build.constant(f"{number:.17e}" if math.isfinite(number) else number, type))


def limits(type: str) -> tuple[float, float]:
    """Its least and greatest values."""
    if is_float(type):
        return -math.inf, math.inf
    count = 1 << bit_width(type)
    return (0, count - 1) if has_no_sign(type) else (-count // 2, count // 2 - 1)


def has_no_sign(type: str) -> bool:
    return is_unsigned(type) or type == "i1"


def accumulator(type: str) -> str:
    """What sums and formulas on this type are computed in."""
    return "f32" if is_float(type) and bit_width(type) < 32 else signless(type)


def with_type(number: Number, type: str) -> Number:
    """Adds or drops the sign of an integer's type. arith takes none."""
    cast = number.build.cast("builtin.unrealized_conversion_cast", number.value, type)
    return number.build.number(cast)


def resized(number: Number, type: str, source: str = "") -> Number:
    """A float or an integer in another width. `source` is its type before it lost its sign."""
    if not number.is_float:
        return number.resized(signless(type), signed=not has_no_sign(source or number.type))
    if number.width == bit_width(type) and number.type != type:
        number = number.cast("extf", "f32")
    return number.cast("truncf" if bit_width(type) < number.width else "extf", type)


def element(build: Builder, parameter: Value | int, type: str, source: str = "") -> Number:
    """A zero point or a shift, as an integer of this type."""
    if isinstance(parameter, int):
        return constant(build, parameter, type)
    loaded = build.number(build.load(parameter, *[0] * parameter.shaped.rank))
    return resized(with_type(loaded, signless(loaded.type)), type, source or loaded.type)


def extreme(kind: str, first: Number, second: Number, type: str, ignores_nan: bool) -> Number:
    """`kind` is max or min."""
    floats = "numf" if ignores_nan else "imumf"
    suffix = floats if is_float(type) else "ui" if has_no_sign(type) else "si"
    return first.apply(f"arith.{kind}{suffix}", second)


def start_of(kind: str, type: str, ignores_nan: bool) -> float:
    """What every element replaces in a running max or min."""
    return math.nan if ignores_nan and is_float(type) else limits(type)[kind == "min"]


def clipped(number: Number, type: str) -> Number:
    """A signed integer, saturated to a type that is no wider."""
    low, high = limits(type)
    if bit_width(type) < number.width:
        number = number.apply("arith.maxsi", low).apply("arith.minsi", high)
    return resized(number, type)


def scaled(value: Number, multiplier: Number, shift: Number, rounds_twice: bool = False) -> Number:
    """value * multiplier / 2**shift in i64, with halves rounded up."""
    half = (value.like(1) << shift) >> 1
    if rounds_twice:
        half += (shift > 31).choose((value >= 0).choose(value.like(1 << 30), -(1 << 30)), 0)
    return (value * multiplier + half).apply("arith.shrsi", shift)
