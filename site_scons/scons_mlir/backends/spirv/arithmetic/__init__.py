"""Spells a kernel's arithmetic in the types and ops that every Vulkan device computes well.

GLSL's functions have no f64, no erf, and errors that differ by vendor. Upstream's approximations
are in test passes, which the packaged mlir-opt lacks.
"""

import functools
import math
from collections.abc import Callable, Sequence

from scons_mlir.backends.spirv.arithmetic import circular, exact, exponential
from scons_mlir.ir import Builder, Op, rewrite
from scons_mlir.ir.number import Number
from scons_mlir.ir.rewriting import device_blocks

_FORMULAS: dict[str, Callable[..., Number | Sequence[Number]]] = {
    "arith.mulsi_extended": functools.partial(exact.wide_product, signed=True),
    "arith.mului_extended": functools.partial(exact.wide_product, signed=False),
    "arith.remf": exact.float_remainder,
    "arith.remsi": exact.signed_remainder,
    "math.absi": abs,
    "math.acos": circular.acos,
    "math.acosh": exponential.acosh,
    "math.asin": circular.asin,
    "math.asinh": exponential.asinh,
    "math.atan": circular.atan,
    "math.atan2": circular.atan2,
    "math.atanh": exponential.atanh,
    "math.cbrt": exponential.cbrt,
    "math.copysign": Number.with_sign_of,
    "math.cos": circular.cos,
    "math.cosh": exponential.cosh,
    "math.ctlz": exact.leading_zeros,
    "math.ctpop": exact.population,
    "math.cttz": exact.trailing_zeros,
    "math.erf": exponential.erf,
    "math.erfc": exponential.erfc,
    "math.exp": exponential.exp,
    "math.exp2": exponential.exp2,
    "math.expm1": exponential.expm1,
    "math.fpowi": exact.whole_power,
    "math.ipowi": exact.whole_power,
    "math.isfinite": lambda x: abs(x) < math.inf,
    "math.isnan": Number.is_nan,
    "math.log": exponential.log,
    "math.log10": exponential.log10,
    "math.log1p": exponential.log1p,
    "math.log2": exponential.log2,
    "math.powf": exponential.power,
    "math.round": exact.round_away,
    "math.roundeven": exact.round_to_even,
    "math.rsqrt": exponential.rsqrt,
    "math.sin": circular.sin,
    "math.sinh": exponential.sinh,
    "math.sqrt": exponential.sqrt,
    "math.tan": circular.tan,
    "math.tanh": exponential.tanh,
    "math.trunc": exact.truncate,
}


@rewrite(*_FORMULAS, within=device_blocks)
def expand_functions(build: Builder, op: Op) -> Number | Sequence[Number]:
    return _FORMULAS[op.name](*(Number(build, value) for value in op.operands))


@rewrite("arith.maximumf", "arith.minimumf", within=device_blocks)
def order_zeros(build: Builder, op: Op) -> Number:
    """arith-expand makes comparisons of these, to which -0 and +0 are equal."""
    x, y = map(build.number, op.operands)
    is_negative = x.like(1).apply("math.copysign", x) < 0
    tie = is_negative.choose(y, x) if op.name == "arith.maximumf" else is_negative.choose(x, y)
    return x.equals(y).choose(tie, x.apply(op.name, y))
