"""arith.truncf with a rounding mode. LLVM rounds it to the nearest even, whatever the mode says."""

from scons_mlir.errors import UserError
from scons_mlir.ir import Builder, Module, Op, Value, attributes
from scons_mlir.ir.types import bit_width, is_float

_NEAREST_EVEN, _DOWNWARD, _UPWARD, _TOWARD_ZERO, _NEAREST_AWAY = range(5)


def expand_rounding_modes(module: Module) -> None:
    for block in [block for op in module.walk() for block in op.blocks()]:
        build = Builder()
        for op in block.ops:
            if op.name == "arith.truncf" and (mode := op.properties.pop("roundingmode", None)):
                _expand(build, op, attributes.integer(mode))
            build.add(op)
        block.ops = build.ops


def _expand(build: Builder, op: Op, mode: int) -> None:
    """The result is the nearest number, or a neighbour: one more or one less in its bits."""
    (exact,), narrow = op.operands, op.result.type
    if mode == _NEAREST_EVEN:
        return
    if not is_float(narrow):
        raise UserError(f"a rounding mode on {narrow} is not supported. Truncate each element.")

    def holds(predicate: str, left: Value, right: Value) -> Value:
        return build.value("i1", f"arith.cmpf {predicate}, $0, $1 : {exact.type}", left, right)

    def size_of(number: Value) -> Value:
        wide = build.cast("arith.extf", number, exact.type)
        return build.add(Op("math.absf", [wide], [Value(exact.type)])).result

    nearest = build.cast("arith.truncf", exact, narrow)
    bits = build.cast("arith.bitcast", nearest, f"i{bit_width(narrow)}")
    size, near_size = size_of(exact), size_of(nearest)
    larger, smaller = build.binary("addi", bits, 1), build.binary("subi", bits, 1)
    toward_zero = build.select(holds("ogt", near_size, size), smaller, bits)
    away = build.select(holds("olt", near_size, size), larger, bits)
    if mode == _TOWARD_ZERO:
        chosen = toward_zero
    elif mode == _NEAREST_AWAY:
        beyond = size_of(build.cast("arith.bitcast", away, narrow))
        gaps = build.binary("subf", beyond, size), build.binary("subf", size, near_size)
        chosen = build.select(holds("oeq", *gaps), away, bits)
    else:
        goes_away = holds(
            "olt" if mode == _DOWNWARD else "ogt", exact, build.constant("0.0", exact.type)
        )
        chosen = build.select(goes_away, away, toward_zero)
    op.name, op.operands, op.properties = "arith.bitcast", [chosen], {}
