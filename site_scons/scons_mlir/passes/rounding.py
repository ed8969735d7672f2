"""arith.truncf with a rounding mode. LLVM rounds it to the nearest even, whatever the mode says."""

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
