"""Keeps constants from TOSA's folders, which run inside every pass that lowers it.

They cast `true` to -1, take 0 * NaN for 0, do not round a shifted product, and try for ever to read
an extracted constant's data. So while they run, a constant is an op that they do not know.
"""

import re

from scons_mlir.frontends.mlir.tosa import loops
from scons_mlir.ir import Builder, Module, Op, Value, users_in
from scons_mlir.ir.attributes import CONSTANTS, constant_value, splat
from scons_mlir.ir.rewriting import rewrite_ops
from scons_mlir.ir.types import is_unsigned

#: By op, the first of the operands that upstream must read: zero points, a shift, an order or pads.
_FIRST_PARAMETER = {
    "tosa.conv2d": 3,
    "tosa.conv3d": 3,
    "tosa.depthwise_conv2d": 3,
    "tosa.matmul": 2,
    "tosa.mul": 2,
    "tosa.pad": 1,
    "tosa.transpose": 1,
    "tosa.transpose_conv2d": 3,
}
_HIDDEN = re.compile(rb"builtin\.unrealized_conversion_cast to [^{\n]* \{hidden = (.*)\}")


def hide_constants(module: Module) -> None:
    users = users_in(module.root)

    def hide(build: Builder, op: Op) -> Value | None:
        if not op.result.is_tensor:
            return None
        if (number := splat(op.result)) and is_unsigned(op.result.element):
            # Fusion would make a scalar constant of it, and arith has no unsigned ones.
            return loops.filled(build, int(number), build.empty(op.result.type, []))
        for user in users[op.result]:
            count = len(user.operands)
            for position in range(_FIRST_PARAMETER.get(user.name, count), count):
                if user.operands[position] is op.result:
                    user.operands[position] = build.add(op.clone()).result
        hidden = Op("builtin.unrealized_conversion_cast", [], [Value(op.result.type)])
        hidden.attributes["hidden"] = constant_value(op)
        return build.add(hidden).result

    rewrite_ops(module.root, hide, *CONSTANTS)


def reveal_constants(printed: bytes) -> bytes:
    return _HIDDEN.sub(rb"arith.constant \1", printed)
