"""exp, tanh and erf as plain arithmetic, which vectorises where a call to libm does not.

Upstream's approximations are reachable only through a test pass that packages leave out. The
coefficients are minimax fits of the relative error. Results are within 4e-7 of the true value.
"""

from collections.abc import Callable, Sequence
from functools import partial

from scons_mlir.ir import Builder, Module, Op, Value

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
_MANTISSA_BITS, _EXPONENT_BIAS = 23, 127
_PREDICATES = {"ogt": 2, "oge": 3, "olt": 4}


def approximate_functions(module: Module) -> None:
    for function in module.functions():
        replacements = {}
        for block in [block for op in function.walk() for block in op.blocks()]:
            build = Builder()
            for op in block.ops:
                if op.name in _FUNCTIONS and op.result.type in ("f32", "f16", "bf16"):
                    x = build.cast("arith.extf", op.operands[0], "f32")
                    y = _FUNCTIONS[op.name](_Floats(build), x)
                    replacements[op.result] = build.cast("arith.truncf", y, op.result.type)
                else:
                    build.add(op)
            block.ops = build.ops
        function.substitute(replacements)


class _Floats:
    def __init__(self, build: Builder) -> None:
        self.build = build

    def number(self, x: Value | float) -> Value:
        return x if isinstance(x, Value) else self.build.constant(f"{x:.8e}", "f32")

    def op(self, name: str, *operands: Value | float) -> Value:
        op = Op(name, list(map(self.number, operands)), [Value("f32")])
        op.properties["fastmath"] = "#arith.fastmath<contract>"
        return self.build.add(op).result

    def multiply_add(self, a: Value | float, b: Value | float, c: Value | float) -> Value:
        return self.op("arith.addf", self.op("arith.mulf", a, b), c)

    def polynomial(self, coefficients: Sequence[float], x: Value) -> Value:
        total = self.number(coefficients[-1])
        for coefficient in reversed(coefficients[:-1]):
            total = self.multiply_add(total, x, coefficient)
        return total

    def compare(self, predicate: str, x: Value, limit: float) -> Value:
        """In the generic form, as it may yet be done on vectors."""
        op = Op("arith.cmpf", [x, self.number(limit)], [Value("i1")])
        op.properties["predicate"] = f"{_PREDICATES[predicate]} : i64"
        return self.build.add(op).result

    def where(self, condition: Value, then: float, otherwise: Value) -> Value:
        return self.build.select(condition, self.number(then), otherwise)


def _exp(f: _Floats, x: Value) -> Value:
    build = f.build
    vanishes = f.compare("olt", x, -104.0)  # kept from underflowing, which is slow on Intel's cores
    x = f.where(vanishes, 0.0, f.where(f.compare("ogt", x, 89.0), 89.0, x))
    rounded = f.multiply_add(x, _LOG2_E, _ROUNDER)
    twos = f.op("arith.subf", rounded, _ROUNDER)
    for part in _LN_2:
        x = f.multiply_add(twos, -part, x)
    y = f.polynomial((1.0, 1.0, *_EXP), x)

    bits, offset = (build.cast("arith.bitcast", v, "i32") for v in (rounded, f.number(_ROUNDER)))
    power = build.binary("subi", bits, offset)
    half = build.binary("shrsi", power, 1)  # 2^power itself may be out of range
    for exponent in (half, build.binary("subi", power, half)):
        scale = build.binary("shli", build.binary("addi", exponent, _EXPONENT_BIAS), _MANTISSA_BITS)
        y = f.op("arith.mulf", y, build.cast("arith.bitcast", scale, "f32"))
    return f.where(vanishes, 0.0, y)


def _saturating(
    above: Sequence[float], below: Sequence[float], limit: float, f: _Floats, x: Value
) -> Value:
    size, square = f.op("math.absf", x), f.op("arith.mulf", x, x)
    top = f.op("arith.mulf", size, f.polynomial(above, square))
    y = f.op("arith.divf", top, f.polynomial(below, square))
    y = f.where(f.compare("oge", size, limit), 1.0, f.where(f.compare("ogt", y, 1.0), 1.0, y))
    return f.op("math.copysign", y, x)


_FUNCTIONS: dict[str, Callable[[_Floats, Value], Value]] = {
    "math.exp": _exp,
    "math.tanh": partial(_saturating, *_TANH),
    "math.erf": partial(_saturating, *_ERF),
}
