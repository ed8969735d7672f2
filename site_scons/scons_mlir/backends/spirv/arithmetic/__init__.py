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

#: Each has the name of its op of the math dialect.
_FUNCTIONS: list[Callable[..., Number]] = [
    *(circular.sin, circular.cos, circular.tan),
    *(circular.asin, circular.acos, circular.atan, circular.atan2),
    *(exponential.exp, exponential.exp2, exponential.expm1, exponential.erf, exponential.erfc),
    *(exponential.log, exponential.log2, exponential.log10, exponential.log1p),
    *(exponential.sqrt, exponential.rsqrt, exponential.cbrt),
    *(exponential.sinh, exponential.cosh, exponential.tanh),
    *(exponential.asinh, exponential.acosh, exponential.atanh),
]
_FORMULAS: dict[str, Callable[..., Number | Sequence[Number]]] = {
    **{f"math.{function.__name__}": function for function in _FUNCTIONS},
    "arith.mulsi_extended": functools.partial(exact.wide_product, signed=True),
    "arith.mului_extended": functools.partial(exact.wide_product, signed=False),
    "arith.remf": exact.float_remainder,
    "arith.remsi": exact.signed_remainder,
    "math.absi": abs,
    "math.copysign": Number.with_sign_of,
    "math.ctlz": exact.leading_zeros,
    "math.ctpop": exact.population,
    "math.cttz": exact.trailing_zeros,
    "math.fpowi": exact.whole_power,
    "math.ipowi": exact.whole_power,
    "math.isfinite": lambda x: abs(x) < math.inf,
    "math.isnan": Number.is_nan,
    "math.powf": exponential.power,
    "math.round": exact.round_away,
    "math.roundeven": exact.round_to_even,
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
