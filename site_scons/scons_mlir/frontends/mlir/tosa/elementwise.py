"""The elementwise ops that some release lowers or folds wrongly, or not at all."""

from collections.abc import Callable

from scons_mlir.frontends.mlir.tosa import loops, scalars
from scons_mlir.frontends.mlir.tosa.view import Operator
from scons_mlir.ir import Builder, Number, Shaped, Value
from scons_mlir.ir.types import bit_width, is_float, is_unsigned, signless

_Pattern = Callable[[Builder, Operator], Value | None]


def _each(build: Builder, op: Operator, formula: loops.Formula, count: int = 1) -> Value:
    return loops.each_element(build, formula, op.operands[:count], op.result)


def _cast(build: Builder, op: Operator) -> Value:
    source, type = op.input.element, op.result.element

    def formula(inner: Builder, x: Number) -> Number:
        if type == "i1":
            zero = scalars.constant(inner, 0, source).value
            return inner.number(inner.compare("une" if x.is_float else "ne", x.value, zero))
        if x.is_float == is_float(type):
            return scalars.resized(x, type, source)
        if x.is_float:
            return _nearest_integer(scalars.resized(x, scalars.accumulator(source)), type)
        return x.cast("uitofp" if scalars.has_no_sign(source) else "sitofp", type)

    return _each(build, op, formula)


def _nearest_integer(x: Number, type: str) -> Number:
    """It saturates. The float may not hold the greatest integer, but holds the one after it."""
    low, high = scalars.limits(type)
    x = x.apply("math.roundeven")
    overflows = x >= float(high + 1)
    inside = overflows.choose(0.0, (x > float(low)).choose(x, float(low)))
    integer = inside.cast("fptoui" if scalars.has_no_sign(type) else "fptosi", signless(type))
    return overflows.choose(high, integer)


def _clamp(build: Builder, op: Operator) -> Value:
    type = op.input.element
    suffix = "val" if "min_val" in op.given else "fp" if is_float(type) else "int"

    def bound(name: str) -> float:
        if is_float(type):
            return op.real(name)
        (least, greatest), number = scalars.limits(type), op.integer(name)
        if suffix == "val" and scalars.has_no_sign(type):
            return number % (greatest + 1)  # the attribute has the type's width, and maybe a sign
        return min(max(number, least), greatest)

    def formula(inner: Builder, x: Number) -> Number:
        low, high = (scalars.constant(inner, bound(f"{n}_{suffix}"), type) for n in ("min", "max"))
        capped = scalars.extreme("min", x, high, type, ignores_nan=False)
        clamped = scalars.extreme("max", capped, low, type, ignores_nan=False)
        return x.is_nan().choose(low, clamped) if op.ignores_nan and x.is_float else clamped

    return _each(build, op, formula)


def _unfolded(build: Builder, op: Operator) -> Value:
    """Upstream takes exp and log for each other's inverse."""
    return _each(build, op, lambda _, x: x.apply(f"math.{op.name}"))


def _sigmoid(build: Builder, op: Operator) -> Value | None:
    """In f16, the exponential overflows long before the result is 0."""
    type = op.input.element
    if scalars.accumulator(type) == type:
        return None

    def formula(_: Builder, x: Number) -> Number:
        return scalars.resized(1 / (1 + (-scalars.resized(x, "f32")).apply("math.exp")), type)

    return _each(build, op, formula)


def _negate(build: Builder, op: Operator) -> Value:
    type = op.input.element
    if is_float(type) or bit_width(type) > 32:
        return _each(build, op, lambda _, x: -x)
    before = scalars.element(build, op.parameter(1, "input_zp"), "i64", type)
    after = scalars.element(build, op.parameter(2, "output_zp"), "i64", type)

    def formula(_: Builder, x: Number) -> Number:
        return scalars.clipped(-(scalars.resized(x, "i64", type) - before) + after, type)

    return _each(build, op, formula)


def _multiply(build: Builder, op: Operator) -> Value | None:
    source, type = op.input.element, op.result.element
    shift = op.parameter(2, "shift")
    if is_float(type) and isinstance(shift, int):
        return None

    def formula(inner: Builder, x: Number, y: Number) -> Number:
        if shift == 0 or x.is_float:
            return scalars.resized(x, type, source) * scalars.resized(y, type, source)
        x, y = (scalars.resized(factor, "i64", source) for factor in (x, y))
        return scalars.resized(scalars.scaled(x, y, scalars.element(inner, shift, "i64")), type)

    return _each(build, op, formula, 2)


def _shift_right(build: Builder, op: Operator) -> Value:
    """To round a shift by 0, upstream shifts by -1, which is poison."""
    name = "arith.shrui" if is_unsigned(op.input.element) else "arith.shrsi"

    def formula(_: Builder, x: Number, shift: Number) -> Number:
        shifted = x.apply(name, shift)
        return shifted + (((x << 1) >> shift) & 1) if op.flag("round") else shifted

    return _each(build, op, formula, 2)


def _rescale(build: Builder, op: Operator) -> Value:
    source, type = (
        f"u{signless(shaped.element)}" if op.flag(f"{side}_unsigned") else shaped.element
        for side, shaped in (("input", op.input), ("output", op.result))
    )
    before = scalars.element(build, op.parameter(3, "input_zp"), "i64", source)
    after = scalars.element(build, op.parameter(4, "output_zp"), "i64", type)
    is_double = op.flag("double_round") or op.case("rounding_mode") == "DOUBLE_ROUND"

    def formula(_: Builder, x: Number, *scale: Number) -> Number:
        multiplier, shift = (scalars.resized(number, "i64") for number in scale)
        value = scalars.resized(x, "i64", source) - before
        value = scalars.scaled(value, multiplier, shift, is_double and op.flag("scale32"))
        return scalars.clipped(value + after, type)

    scale = op.operands[1:3] or [_list(build, op.integers(n)) for n in ("multiplier", "shift")]
    if not op.result.rank:
        scale = [_only_element(build, tensor) for tensor in scale]
    return loops.each_element(build, formula, [op.operands[0], *scale], op.result)


def _list(build: Builder, numbers: list[int]) -> Value:
    return build.constant(f"dense<{numbers}>", Shaped((len(numbers),), "i32").tensor)


def _only_element(build: Builder, tensor: Value) -> Value:
    type = Shaped((), tensor.element).tensor
    return build.make("tensor.from_elements", type, build.load(tensor, build.constant(0)))


def _if_unsigned(formula: loops.Formula) -> _Pattern:
    """Upstream drops the types' signs, and then takes all integers as signed."""

    def pattern(build: Builder, op: Operator) -> Value | None:
        applies = is_unsigned(op.input.element)
        return _each(build, op, formula, len(op.operands)) if applies else None

    return pattern


def _extreme(build: Builder, op: Operator) -> Value | None:
    """MLIR 20 takes nan_mode and ignores it."""
    type = op.input.element
    if not op.ignores_nan and not is_unsigned(type):
        return None
    return _each(build, op, lambda _, x, y: scalars.extreme(op.name[:3], x, y, type, True), 2)


PATTERNS: dict[str, _Pattern] = {
    "abs": _if_unsigned(lambda _, x: x),
    "arithmetic_right_shift": _shift_right,
    "cast": _cast,
    "clamp": _clamp,
    "exp": _unfolded,
    "greater": _if_unsigned(lambda _, x, y: y.below(x)),
    "greater_equal": _if_unsigned(lambda _, x, y: ~x.below(y)),
    "log": _unfolded,
    "maximum": _extreme,
    "minimum": _extreme,
    "mul": _multiply,
    "negate": _negate,
    "rescale": _rescale,
    "sigmoid": _sigmoid,
}
