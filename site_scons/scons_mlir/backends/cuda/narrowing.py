"""Keeps arith-expand from spelling out a rounding to bf16, which a GPU has an instruction for.

maxnumf and minnumf stay spelled out: of a clamp to [0, 1], ptxas makes one that turns NaN into 0.
"""

from scons_mlir.ir import Builder, Op, rewrite
from scons_mlir.ir.rewriting import device_blocks
from scons_mlir.ir.types import is_vector


@rewrite("arith.truncf", within=device_blocks)
def round_in_hardware(_: Builder, op: Op) -> None:
    is_plain = op.operands[0].element == "f32" and "roundingmode" not in op.properties
    is_flat = not is_vector(op.result.type) or op.result.shaped.rank == 1  # as LLVM's are
    if is_plain and is_flat and op.result.element == "bf16":
        op.name, op.properties = "llvm.fptrunc", {}
