"""Operators that make each element from the same element of their operands."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import torch

from .. import primitives
from ..building import index_constant
from .registry import Function, lowers
from .scalars import Scalar, repeat, require, where, widened
from .tensors import Tensor, common_dtype, elementwise

aten = torch.ops.aten
_INTEGERS = {16: torch.int16, 32: torch.int32, 64: torch.int64}


def arithmetic(*operators: Any, keeps_numbers: bool = False) -> Callable[[Function], Function]:
    """The formula gets its operands in the result's type, or in f32 if that is a 16-bit float.

    With `keeps_numbers`, a number or 0-d tensor is not rounded to 16 bits on the way.
    """

    def register(formula: Function) -> Function:
        lowers(*operators)(functools.partial(_compute, formula, keeps_numbers))
        return formula

    return register


def _compute(
    formula: Callable[..., Any], keeps_numbers: bool, result: Any, *operands: Any, **options: Any
) -> Tensor:
    wide = widened(result.dtype)

    def convert(element: Any, operand: Any) -> Any:
        if element is None:
            return None
        is_number = not isinstance(operand, Tensor) or operand.ndim == 0
        first = Scalar.of(element, wide if keeps_numbers and is_number else result.dtype)
        return Scalar(first.to(wide).value, wide, first.known)

    def body(*elements: Any) -> Any:
        return formula(*map(convert, elements, operands), **options)

    return elementwise(result.dtype, body, *operands)


def unconverted(*operators: Any) -> Callable[[Function], Function]:
    """The formula gets the result's type, then its operands as they are."""

    def register(formula: Function) -> Function:
        @lowers(*operators)
        def lower(result: Any, *operands: Any) -> Tensor:
            return elementwise(result.dtype, functools.partial(formula, result.dtype), *operands)

        return formula

    return register


def _math(name: str, x: Scalar, *others: Scalar) -> Scalar:
    return x.apply(f"math.{name}", *others)


def _rounded(name: str, x: Scalar) -> Scalar:
    return _math(name, x) if x.is_float else x


def _comparison(relation: str, result: Any, left: Any, right: Any) -> Tensor:
    dtype = common_dtype(left, right)

    def body(*elements: Any) -> Scalar:
        a, b = (Scalar.of(element, dtype).to(widened(dtype)) for element in elements)
        return a.compare(relation, b)

    return elementwise(torch.bool, body, left, right)


def _logical(function: Any, dtype: Any, *elements: Scalar) -> Any:
    return function(*(element.to(torch.bool) for element in elements))


for _name in (
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sqrt", "rsqrt", "erf", "erfc"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "copysign"),
    *("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
):
    arithmetic(getattr(aten, _name))(functools.partial(_math, _name))
for _name in ("floor", "ceil", "trunc"):
    arithmetic(getattr(aten, _name))(functools.partial(_rounded, _name))
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    lowers(getattr(aten, _name))(functools.partial(_comparison, _name))
for _name, _function in (("and", "and_"), ("or", "or_"), ("xor", "xor"), ("not", "invert")):
    arithmetic(getattr(aten, f"bitwise_{_name}"))(getattr(operator, _function))
    unconverted(getattr(aten, f"logical_{_name}"))(
        functools.partial(_logical, getattr(operator, _function))
    )
arithmetic(primitives.fma)(functools.partial(_math, "fma"))
arithmetic(aten.__and__)(operator.and_)
arithmetic(aten.__or__)(operator.or_)
arithmetic(aten.__xor__)(operator.xor)
arithmetic(aten.neg)(operator.neg)
arithmetic(aten.abs)(abs)
arithmetic(aten.mul, keeps_numbers=True)(operator.mul)
arithmetic(aten.maximum)(Scalar.maximum)
arithmetic(aten.minimum)(Scalar.minimum)
arithmetic(aten.reciprocal)(lambda x: 1 / x)
arithmetic(aten.sigmoid)(lambda x: 1 / (1 + (-x).exp()))
arithmetic(aten.relu)(lambda x: where(x < 0, 0, x))
arithmetic(aten.sign, aten.sgn)(lambda x: x.like(x > 0) - x.like(x < 0))
arithmetic(aten.frac)(lambda x: x - _math("trunc", x))
arithmetic(aten.fmax)(lambda a, b: where((a >= b) | b.is_nan(), a, b))
arithmetic(aten.fmin)(lambda a, b: where((a <= b) | b.is_nan(), a, b))
arithmetic(aten.angle)(lambda x: where(x < 0, math.pi, where(x.is_nan(), x, 0)))
unconverted(aten.isnan)(lambda _, x: x.is_nan())
unconverted(aten.isinf)(lambda _, x: x.is_infinite())


@lowers(aten._to_copy.default, aten.view.dtype)
def _convert(result: Any, x: Tensor, *as_bits: Any, **_: Any) -> Any:
    if x.dtype == result.dtype:
        return x
    if not as_bits:
        return elementwise(result.dtype, lambda element: element, x)
    if x.dtype.itemsize != result.dtype.itemsize or torch.bool in (x.dtype, result.dtype):
        return NotImplemented
    return elementwise(result.dtype, lambda e: e.cast("arith.bitcast", result.dtype), x)


@unconverted(aten.where.self)
def _where(dtype: Any, condition: Scalar, chosen: Any, otherwise: Any) -> Scalar:
    return where(condition.to(torch.bool), Scalar.of(chosen, dtype), otherwise)


@unconverted(aten.masked_fill)
def _masked_fill(dtype: Any, x: Scalar, mask: Scalar, value: Any) -> Scalar:
    return where(mask.to(torch.bool), Scalar.of(value, dtype), x)


def _scaled(x: Scalar, alpha: Any) -> Scalar:
    return x if (alpha.known if isinstance(alpha, Scalar) else alpha) == 1 else x * alpha


@arithmetic(aten.add)
def _add(a: Scalar, b: Scalar, alpha: Any = 1) -> Scalar:
    return a + _scaled(b, alpha)


@arithmetic(aten.sub)
def _subtract(a: Scalar, b: Scalar, alpha: Any = 1) -> Scalar:
    return a - _scaled(b, alpha)


@arithmetic(aten.div, keeps_numbers=True)
def _divide(a: Scalar, b: Scalar, rounding_mode: str | None = None) -> Scalar:
    if rounding_mode == "floor":
        return floor_divide(a, b)
    if a.is_float:
        return _math("trunc", a / b) if rounding_mode else a / b
    if a.is_unsigned:
        return a / b
    return where(b.eq(-1), -a, a / where(b.eq(-1), 1, b))  # the least integer over -1 traps


@arithmetic(aten.fmod)
def _fmod(a: Scalar, b: Scalar) -> Scalar:
    return a % (b if a.is_float or a.is_unsigned else where(b.eq(-1), 1, b))


def _has_other_sign(rest: Scalar, divisor: Scalar) -> Scalar:
    return rest.ne(0) & ((rest < 0) ^ (divisor < 0))


@arithmetic(aten.remainder)
def remainder(a: Scalar, b: Scalar) -> Scalar:
    rest = _fmod(a, b)
    return where(_has_other_sign(rest, b), rest + b, rest)


@arithmetic(aten.floor_divide, keeps_numbers=True)
def floor_divide(a: Scalar, b: Scalar) -> Scalar:
    """Not the floor of a / b, which may have been rounded up to a whole number."""
    rest = _fmod(a, b)
    borrow = a.like(_has_other_sign(rest, b))
    if not a.is_float:
        return _divide(a, b, "trunc") - borrow
    nearly_whole = (a - rest) / b - borrow
    below = nearly_whole.floor()
    whole = where(nearly_whole - below > 0.5, below + 1, below)
    return where(b.eq(0), a / b, where(nearly_whole.eq(0), a.like(0).with_sign_of(a / b), whole))


@lowers(aten.pow)
def _power(result: Any, *operands: Any) -> Tensor:
    formula = functools.partial(_raised, has_roots=result.dtype != torch.float16)
    return _compute(formula, False, result, *operands)


def _raised(base: Scalar, exponent: Scalar, has_roots: bool) -> Scalar:
    """Small whole powers are products, which are far quicker."""
    if exponent.known in (0, 1, 2, 3, 4):
        return functools.reduce(operator.mul, [base] * int(exponent.known) or [base.like(1)])
    if not base.is_float:
        return _integer_power(base, exponent)
    if exponent.known in (-1, -2):
        return 1 / (base if exponent.known == -1 else base * base)
    if exponent.known in (0.5, -0.5):
        if not has_roots:  # unlike a root, a power drops the sign of a zero or an infinity
            base = where(base.eq(0) | base.is_infinite(), abs(base), base)
        return _math("sqrt" if exponent.known > 0 else "rsqrt", base)
    return _math("powf", base, exponent)


def _integer_power(base: Scalar, exponent: Scalar) -> Scalar:
    def step(_: Scalar, power: Scalar, square: Scalar, left: Scalar) -> list[Scalar]:
        taken = where((left & 1).ne(0), power * square, power)
        return [taken, square * square, left.apply("arith.shrui", 1)]

    power = repeat(base.bits, [base.like(1), base, exponent], step)[0]
    return where((exponent < 0) & abs(base).ne(1), 0, power)


@arithmetic(aten.clamp)
def _clamp(x: Scalar, low: Scalar | None = None, high: Scalar | None = None) -> Scalar:
    """A NaN anywhere is the result."""
    if low is not None:
        x = where((x < low) | low.is_nan(), low, x)
    return x if high is None else where((x > high) | high.is_nan(), high, x)


arithmetic(aten.clamp_min)(_clamp)
arithmetic(aten.clamp_max)(lambda x, high: _clamp(x, None, high))


@arithmetic(aten.round)
def _round(x: Scalar, decimals: int = 0) -> Scalar:
    if not decimals:
        return _rounded("roundeven", x)
    scale = 10.0 ** abs(decimals)
    if decimals > 0:
        return _math("roundeven", x * scale) / scale
    return _math("roundeven", x / scale) * scale


@arithmetic(aten.gelu)
def _gelu(x: Scalar, approximate: str = "none") -> Scalar:
    if approximate == "tanh":
        step = _math("tanh", (x + x * x * x * 0.044715) * math.sqrt(2 / math.pi))
    else:
        step = _math("erf", x * math.sqrt(0.5))
    return x * 0.5 * (1 + step)


@arithmetic(aten.hypot)
def _hypot(a: Scalar, b: Scalar) -> Scalar:
    """The squares themselves may overflow."""
    long, short = abs(a).maximum(abs(b)), abs(a).minimum(abs(b))
    ratio = where(long.eq(0), 0, short / long)
    return where(a.is_infinite() | b.is_infinite(), math.inf, long * (1 + ratio * ratio).sqrt())


@arithmetic(aten.logaddexp)
def log_add_exp(a: Scalar, b: Scalar, log_of_base: float = 1.0) -> Scalar:
    rest = _math("log1p", (-abs(a - b) * log_of_base).exp()) / log_of_base
    return where(a.is_infinite() & a.eq(b), a, a.maximum(b) + rest)


arithmetic(aten.logaddexp2)(functools.partial(log_add_exp, log_of_base=math.log(2)))


@arithmetic(aten.bitwise_left_shift, aten.__lshift__)
def _shift_left(x: Scalar, by: Scalar) -> Scalar:
    return where((by >= 0) & (by < x.bits), x.apply("arith.shli", by & (x.bits - 1)), 0)


@arithmetic(aten.bitwise_right_shift, aten.__rshift__)
def _shift_right(x: Scalar, by: Scalar) -> Scalar:
    fits = (by >= 0) & (by < x.bits)
    if x.is_unsigned:
        return where(fits, x.apply("arith.shrui", by & (x.bits - 1)), 0)
    return x.apply("arith.shrsi", where(fits, by, x.bits - 1))


@arithmetic(aten.gcd)
def _gcd(a: Scalar, b: Scalar) -> Scalar:
    def step(_: Scalar, a: Scalar, b: Scalar) -> list[Scalar]:
        return [where(b.eq(0), a, b), _fmod(a, where(b.eq(0), 1, b))]

    return repeat(a.bits * 3 // 2, [abs(b), abs(a)], step)[0]  # enough for Fibonacci numbers


def _bits(x: Scalar) -> Scalar:
    return x.cast("arith.bitcast", _INTEGERS[x.bits])


@unconverted(aten.signbit)
def _signbit(_: Any, x: Scalar) -> Scalar:
    return (_bits(x) if x.is_float else x) < 0


@unconverted(aten.nextafter)
def _next_after(dtype: Any, x: Scalar, towards: Scalar) -> Scalar:
    x, towards = x.to(dtype), towards.to(dtype)
    bits, sign = _bits(x), _bits(towards) & (1 << (x.bits - 1))
    beside = where((x < towards) ^ (x < 0), bits + 1, bits - 1)
    stepped = where(x.eq(0), sign | 1, beside).cast("arith.bitcast", dtype)
    return where(x.is_nan() | towards.is_nan(), math.nan, where(x.eq(towards), towards, stepped))


@lowers(aten._local_scalar_dense.default)
def _item(_: Any, x: Tensor) -> Scalar:
    element = x.extract([index_constant(0)] * x.ndim)
    if x.dtype == torch.uint64:
        require(element < 2**63, "item() of a uint64 must be less than 2**63")
    return element


@lowers(aten._assert_async.default, aten._assert_async.msg)
def _assert(_: None, condition: Tensor, message: str = "an assert of the model failed") -> None:
    """Inside a linalg op, so that the host need not wait for the condition."""

    def body(holds: Scalar) -> Scalar:
        require(holds.to(torch.bool), message)
        return holds

    elementwise(condition.dtype, body, condition)
