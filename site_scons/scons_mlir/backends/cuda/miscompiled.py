"""Respells what MLIR, LLVM or libdevice would get wrong on a GPU.

benchmarks/gpu/sweep.py finds these.
"""

import re

from scons_mlir.ir import Builder, Op, Value, rewrite
from scons_mlir.ir.rewriting import device_blocks
from scons_mlir.ir.types import with_element

_CAST_OF_I1 = re.compile(r"llvm\.(?:fpto[su]i|sitofp)\b.*i1\b")


def may_be_miscompiled(text: str) -> bool:
    """If not, it need not be parsed for `avoid_miscompilation`."""
    return "__nv_sqrtf" in text or "__dynamic_shmem__" in text or bool(_CAST_OF_I1.search(text))


@rewrite(within=device_blocks)
def avoid_miscompilation(build: Builder, op: Op) -> Value | None:
    if op.name == "llvm.call" and op.callee == "__nv_sqrtf":
        # It is approximate, unless a flag that MLIR 20 lacks is given.
        return build.make("llvm.intr.sqrt", op.result.type, *op.operands)
    if op.name == "llvm.mlir.global" and "__dynamic_shmem__" in op.symbol:
        op.properties["linkage"] = "#llvm.linkage<external>"  # or it is one byte of static memory
    if op.name in ("llvm.fptosi", "llvm.fptoui") and op.result.element == "i1":
        # To i1, LLVM 22 tests whether the float's bits are all zero.
        wider = build.make(op.name, with_element(op.result.type, "i32"), *op.operands)
        return build.make("llvm.trunc", op.result.type, wider)
    if op.name == "llvm.sitofp" and op.operands[0].element == "i1":
        # From sm_90 on, LLVM 22 makes +1 of true in bf16.
        zero = build.make("llvm.mlir.zero", type := op.result.type)
        return build.make("llvm.fsub", type, zero, build.make("llvm.uitofp", type, *op.operands))
    return None
