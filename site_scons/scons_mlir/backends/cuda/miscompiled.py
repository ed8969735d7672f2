"""Respells what MLIR, LLVM or libdevice would get wrong on a GPU.

benchmarks/gpu/sweep.py finds these.
"""

import re

from scons_mlir.ir import Module, Op, Value
from scons_mlir.ir.syntax import unquote


def keep_signs_of_zeros(module: Module) -> None:
    """arith-expand would make comparisons of these, to which -0 and +0 are equal."""
    intrinsics = {"arith.maximumf": "llvm.intr.maximum", "arith.minimumf": "llvm.intr.minimum"}
    for device in (op for op in module.ops if op.name == "gpu.module"):
        for op in device.walk():
            if op.name in intrinsics and re.fullmatch(
                r"(vector<\d+x)?b?f(16|32|64)>?", op.result.type
            ):
                op.name, op.properties = intrinsics[op.name], {}


def avoid_miscompilation(device: Op) -> None:
    for block in [block for op in device.walk() for block in op.blocks()]:
        block.ops = [new for op in block.ops for new in _respelled(op)]


def _respelled(op: Op) -> list[Op]:
    if op.name == "llvm.call" and unquote(op.properties.get("callee")) == "__nv_sqrtf":
        # It is approximate, unless a flag that MLIR 20 lacks says otherwise.
        return [Op("llvm.intr.sqrt", op.operands, op.results)]
    if op.name in ("llvm.fptosi", "llvm.fptoui"):
        # To i1, LLVM 22 tests whether the float's bits are all zero.
        wider = Value(re.sub(r"i1\b", "i32", op.result.type))
        if wider.type != op.result.type:
            return [Op(op.name, op.operands, [wider]), Op("llvm.trunc", [wider], op.results)]
    return [op]
