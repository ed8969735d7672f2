"""Keeps arith-expand from spelling out ops that a GPU has one instruction for."""

from scons_mlir.ir import Builder, Op, rewrite
from scons_mlir.ir.rewriting import device_blocks
from scons_mlir.ir.types import is_vector

_NATIVE = {
    "arith.truncf": "llvm.fptrunc",
    "arith.maxnumf": "llvm.intr.maxnum",
    "arith.minnumf": "llvm.intr.minnum",
}


@rewrite(*_NATIVE, within=device_blocks)
def use_native_ops(_: Builder, op: Op) -> None:
    is_plain = op.operands[0].element == "f32" and "roundingmode" not in op.properties
    is_flat = not is_vector(op.result.type) or op.result.shaped.rank == 1  # as LLVM's are
    if is_plain and is_flat and op.result.element in ("f32", "bf16"):
        op.name, op.properties = _NATIVE[op.name], {}
