"""math.isinf and math.isnormal as comparisons. Upstream lowers neither for a CPU."""

import math

from scons_mlir.ir import Builder, Number, Op, rewrite

_SMALLEST_NORMAL = {"f16": 2.0**-14, "bf16": 2.0**-126, "f32": 2.0**-126, "f64": 2.0**-1022}


@rewrite("math.isinf", "math.isnormal")
def expand_float_classes(build: Builder, op: Op) -> Number | None:
    if not (smallest := _SMALLEST_NORMAL.get(op.operands[0].type)):
        return None
    size = abs(build.number(op.operands[0]))
    return size >= math.inf if op.name == "math.isinf" else (size < math.inf) & (size >= smallest)
