"""Replaces quantized element types by the integers that they store.

TOSA's ops compute on those, and are given their zero points and scales explicitly. So the numbers
in a type never change a result.
"""

import re

from scons_mlir.errors import UserError
from scons_mlir.frontends.mlir.migrate import to_storage_types
from scons_mlir.frontends.mlir.tosa import loops
from scons_mlir.ir import Builder, Module, Op, Value, attributes, rewrite
from scons_mlir.ir.attributes import constant_value
from scons_mlir.ir.types import signless


def with_storage_types(text: str) -> str:
    text = to_storage_types(text)
    if other := re.search(r"!quant\.\w+", text):
        raise UserError(
            f"this {other[0]} type stores no integers. Quantize the model to 8 or 16-bit integers."
        )
    return text


def drop_storage_casts(module: Module) -> None:
    """Afterwards. They stand between a quantized type and a signless one."""
    for op in module.root.named("quant.qcast", "quant.dcast"):
        raise UserError(
            f"'{op.name}' is not supported. Convert the model with integer inputs and outputs, "
            "or write this op as tosa.cast, tosa.mul and tosa.add."
        )
    _recast(module)


@rewrite("tosa.const", "quant.scast")
def _recast(build: Builder, op: Op) -> Value | None:
    wanted = op.result.shaped
    if op.operands:
        source = op.operands[0]
    else:
        given = attributes.type_of(constant_value(op))
        if given == op.result.type:
            return None
        source = build.add(op.clone()).result
        source.type = given
    if signless(source.element) != signless(wanted.element):
        raise UserError(
            f"'{op.name}' has elements of {source.element}, and its type stores {wanted.element}. "
            "Export the model again."
        )
    if source.element == wanted.element:
        return source
    return loops.each_element(build, lambda _, x: x, [source], wanted)
