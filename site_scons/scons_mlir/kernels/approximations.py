"""exp, tanh and erf as plain arithmetic, which vectorises where a call to libm does not.

Upstream's approximations are reachable only through a test pass that packages leave out. The
coefficients are minimax fits of the relative error. Results are within 4e-7 of the true value.
"""

from collections.abc import Callable, Sequence
from functools import partial

from scons_mlir.ir import Builder, Number, Op, rewrite

# Lowest power first. This one is (exp(r) - 1 - r) / r², for |r| up to ln(2) / 2.
_EXP = (0.49999994, 0.166665152, 0.041668456, 0.00836941879, 0.00138131448)
# f(x) / x as a quotient of polynomials in x², and the x from which f(x) rounds to 1.
_TANH = (
    (1.0, 0.133744761, 0.00348781166, 2.0481195e-05, 1.31775355e-08),
    (1.0, 0.467077881, 0.0258473903, 0.000327292102, 7.70405165e-07),
    9.01,
)
_ERF = (
    (1.12837911, 0.193545654, 0.0531018302, 0.00388337206, 0.000284566981, 1.98678299e-06),
    (1.0, 0.504857957, 0.115350254, 0.0152073065, 0.00118557888, 3.74202391e-05),
    3.92,
)
_LOG2_E = 1.44269504
_LN_2 = (0.693359375, -2.12194440e-4)  # the first has few enough bits for exact multiples
_ROUNDER = 1.5 * 2**23  # a sum with this has no fraction, and its last bits are the integer


def _exp(x: Number) -> Number:
    vanishes = x < -104.0  # kept from underflowing, which is slow on Intel's cores
    x = vanishes.choose(0.0, (x > 89.0).choose(89.0, x))
    y, power = _exp_in_parts(x)
    half = power.apply("arith.shrsi", 1)  # 2^power itself may be out of range
    for exponent in (half, power - half):
        y *= (exponent + x.format.bias << x.format.mantissa).as_float()
    return vanishes.choose(0.0, y)


def exp_below_zero(x: Number) -> Number:
    """Quicker, for an x that is not positive. Most results that would be subnormal are zero."""
    y, power = _exp_in_parts((x < -88.0).choose(-88.0, x))  # there the exponent's bits are zero
    return y * (power + x.format.bias << x.format.mantissa).as_float()


def _exp_in_parts(x: Number) -> tuple[Number, Number]:
    """A number near one, and the power of two to multiply it by."""
    rounded = x * _LOG2_E + _ROUNDER
    twos = rounded - _ROUNDER
    for part in _LN_2:
        x = twos * -part + x
    y = x.polynomial((1.0, 1.0, *_EXP))
    return y, rounded.bits() - x.like(_ROUNDER).bits()


def _saturating(above: Sequence[float], below: Sequence[float], limit: float, x: Number) -> Number:
    size, square = abs(x), x * x
    y = size * square.polynomial(above) / square.polynomial(below)
    return (size >= limit).choose(1.0, (y > 1.0).choose(1.0, y)).apply("math.copysign", x)


_FUNCTIONS: dict[str, Callable[[Number], Number]] = {
    "math.exp": _exp,
    "math.tanh": partial(_saturating, *_TANH),
    "math.erf": partial(_saturating, *_ERF),
}


@rewrite(*_FUNCTIONS)
def approximate_functions(build: Builder, op: Op) -> Number | None:
    if op.result.type not in ("f32", "f16", "bf16"):
        return None
    x = Number(build, op.operands[0], contracts=True).cast("extf", "f32")
    return _FUNCTIONS[op.name](x).cast("truncf", op.result.type)
