"""Respells what MLIR, LLVM or libdevice would get wrong on a GPU.

benchmarks/gpu/sweep.py finds these.
"""

from scons_mlir.ir import Module, Op, Value
from scons_mlir.ir.syntax import unquote
from scons_mlir.ir.types import Shaped, element_of, is_vector


def keep_signs_of_zeros(module: Module) -> None:
    """arith-expand would make comparisons of these, to which -0 and +0 are equal."""
    intrinsics = {"arith.maximumf": "llvm.intr.maximum", "arith.minimumf": "llvm.intr.minimum"}
    for device in (op for op in module.ops if op.name == "gpu.module"):
        for op in device.walk():
            if op.name in intrinsics and not _has_several_axes(op.result.type):
                op.name, op.properties = intrinsics[op.name], {}


def avoid_miscompilation(device: Op) -> None:
    for block in [block for op in device.walk() for block in op.blocks()]:
        block.ops = [new for op in block.ops for new in _respelled(op)]


def _respelled(op: Op) -> list[Op]:
    if op.name == "llvm.call" and unquote(op.properties.get("callee")) == "__nv_sqrtf":
        # It is approximate, unless a flag that MLIR 20 lacks says otherwise.
        return [Op("llvm.intr.sqrt", op.operands, op.results)]
    if op.name == "llvm.mlir.global" and "__dynamic_shmem__" in op.symbol:
        op.properties["linkage"] = "#llvm.linkage<external>"  # or it is one byte of static memory
    if op.name in ("llvm.fptosi", "llvm.fptoui") and element_of(type := op.result.type) == "i1":
        # To i1, LLVM 22 tests whether the float's bits are all zero.
        wider = Value(Shaped(Shaped.of(type).sizes, "i32").vector if is_vector(type) else "i32")
        return [Op(op.name, op.operands, [wider]), Op("llvm.trunc", [wider], op.results)]
    if op.name == "llvm.sitofp" and element_of(op.operands[0].type) == "i1":
        # From sm_90 on, LLVM 22 makes +1 of true in bf16.
        zero, one = Value(op.result.type), Value(op.result.type)
        made = [Op("llvm.mlir.zero", [], [zero]), Op("llvm.uitofp", op.operands, [one])]
        return [*made, Op("llvm.fsub", [zero, one], op.results)]
    return [op]


def _has_several_axes(type: str) -> bool:
    """LLVM's vectors have one."""
    return is_vector(type) and Shaped.of(type).rank != 1
