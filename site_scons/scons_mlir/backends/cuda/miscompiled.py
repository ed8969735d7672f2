"""Respells what MLIR, LLVM or libdevice would get wrong on a GPU.

benchmarks/gpu/sweep.py finds these.
"""

from scons_mlir.ir import Builder, Op, Value, rewrite
from scons_mlir.ir.rewriting import device_blocks
from scons_mlir.ir.types import Shaped, element_of, is_vector


@rewrite(
    "llvm.call",
    "llvm.mlir.global",
    "llvm.fptosi",
    "llvm.fptoui",
    "llvm.sitofp",
    within=device_blocks,
)
def avoid_miscompilation(build: Builder, op: Op) -> Value | None:
    if op.callee == "__nv_sqrtf":  # it is approximate, unless a flag that MLIR 20 lacks is given
        return build.make("llvm.intr.sqrt", op.result.type, *op.operands)
    if "__dynamic_shmem__" in op.symbol:
        op.properties["linkage"] = "#llvm.linkage<external>"  # or it is one byte of static memory
    if op.name.startswith("llvm.fpto") and element_of(type := op.result.type) == "i1":
        # To i1, LLVM 22 tests whether the float's bits are all zero.
        wider = Shaped(Shaped.of(type).sizes, "i32").vector if is_vector(type) else "i32"
        return build.make("llvm.trunc", type, build.make(op.name, wider, *op.operands))
    if op.name == "llvm.sitofp" and op.operands[0].element == "i1":
        # From sm_90 on, LLVM 22 makes +1 of true in bf16.
        type = op.result.type
        zero, one = (
            build.make("llvm.mlir.zero", type),
            build.make("llvm.uitofp", type, *op.operands),
        )
        return build.make("llvm.fsub", type, zero, one)
    return None
