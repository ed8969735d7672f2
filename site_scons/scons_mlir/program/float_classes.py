"""math.isinf and math.isnormal as comparisons. Upstream lowers neither for a CPU."""

from scons_mlir.ir import Builder, Module, Op, Value

#: The bits of infinity, and the smallest normal number.
_LIMITS = {
    "f16": ("0x7C00", "0x0400"),
    "bf16": ("0x7F80", "0x0080"),
    "f32": ("0x7F800000", "0x00800000"),
    "f64": ("0x7FF0000000000000", "0x0010000000000000"),
}


def expand_float_classes(module: Module) -> None:
    for block in [block for op in module.walk() for block in op.blocks()]:
        build = Builder()
        for op in block.ops:
            if op.name in ("math.isinf", "math.isnormal") and op.operands[0].type in _LIMITS:
                _expand(build, op)
            build.add(op)
        block.ops = build.ops


def _expand(build: Builder, op: Op) -> None:
    """The op itself becomes the last step, so that its users need no change."""
    type = op.operands[0].type
    magnitude = build.add(Op("math.absf", op.operands, [Value(type)])).result

    def compare(predicate: str, bits: str) -> Value:
        limit = build.constant(bits, type)
        return build.value("i1", f"arith.cmpf {predicate}, $0, $1 : {type}", magnitude, limit)

    infinity, smallest = _LIMITS[type]
    if op.name == "math.isinf":
        op.operands = [compare("oge", infinity), build.constant("true", "i1")]
    else:
        op.operands = [compare("olt", infinity), compare("oge", smallest)]
    op.name, op.properties = "arith.andi", {}
