"""math.isinf and math.isnormal as comparisons. Upstream lowers neither for a CPU."""

from scons_mlir.ir import Builder, Number, Op, rewrite

#: The bits of infinity, and the smallest normal number.
_LIMITS = {
    "f16": ("0x7C00", "0x0400"),
    "bf16": ("0x7F80", "0x0080"),
    "f32": ("0x7F800000", "0x00800000"),
    "f64": ("0x7FF0000000000000", "0x0010000000000000"),
}


@rewrite("math.isinf", "math.isnormal")
def expand_float_classes(build: Builder, op: Op) -> Number | None:
    if (type := op.operands[0].type) not in _LIMITS:
        return None
    size, (infinity, smallest) = abs(build.number(op.operands[0])), _LIMITS[type]
    if op.name == "math.isinf":
        return size >= build.constant(infinity, type)
    return (size < build.constant(infinity, type)) & (size >= build.constant(smallest, type))
