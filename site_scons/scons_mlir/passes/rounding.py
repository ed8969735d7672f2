"""Conversions that LLVM rounds wrongly: it ignores a mode, and reaches bf16 through f32."""

from scons_mlir.errors import UserError
from scons_mlir.ir import Builder, Number, Op, attributes, rewrite
from scons_mlir.ir.types import is_float

_NEAREST_EVEN, _DOWNWARD, _UPWARD, _TOWARD_ZERO, _NEAREST_AWAY = range(5)


@rewrite("arith.truncf")
def expand_rounding_modes(build: Builder, op: Op) -> Number | None:
    """The result is the nearest number, or a neighbour: one more or one less in its bits."""
    mode = attributes.integer(op.properties.pop("roundingmode", str(_NEAREST_EVEN)))
    exact, narrow = build.number(op.operands[0]), op.result.type
    if mode == _NEAREST_EVEN:
        return None
    if not is_float(narrow):
        raise UserError(f"a rounding mode on {narrow} is not supported. Truncate each element.")
    nearest = exact.cast("truncf", narrow)
    bits, size, near_size = nearest.bits(), abs(exact), abs(nearest.cast("extf", exact.type))
    chosen = (near_size > size).choose(bits - 1, bits)
    away = (near_size < size).choose(bits + 1, bits)
    if mode == _NEAREST_AWAY:
        beyond = abs(away.cast("bitcast", narrow).cast("extf", exact.type))
        chosen = (beyond - size).equals(size - near_size).choose(away, bits)
    elif mode != _TOWARD_ZERO:
        zero = build.constant("0.0", exact.type)
        chosen = (exact < zero if mode == _DOWNWARD else exact > zero).choose(away, chosen)
    return chosen.cast("bitcast", narrow)


@rewrite("arith.sitofp", "arith.uitofp")
def round_integers_once(build: Builder, op: Op) -> Number | None:
    """Cuts to f32's bits, and sets the last one if any was lost. Only the next step rounds."""
    whole = build.number(op.operands[0])
    if op.result.type != "bf16" or whole.width <= 24:
        return None
    size = abs(whole) if op.name == "arith.sitofp" else whole
    excess = (whole.width - 24 - size.apply("math.ctlz")).apply("arith.maxsi", 0)
    lost = (whole.like(1) << excess) - 1
    odd = (whole | ((whole & lost) + lost)) & ~lost
    return odd.cast(op.name.removeprefix("arith."), "f32").cast("truncf", "bf16")
