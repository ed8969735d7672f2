"""Checks at run time, and how their failures reach the user."""

from scons_mlir.analysis.generic import Generic
from scons_mlir.ir import Builder, Module, Op
from scons_mlir.ir.arith import DIVISIONS
from scons_mlir.ir.builder import declaration
from scons_mlir.ir.rewriting import host_blocks, rewrite_ops
from scons_mlir.ir.types import is_unranked
from scons_mlir.passes.asserts import FAIL, Messages
from scons_mlir.passes.divisions import guard_division
from scons_mlir.passes.guards import guard_sizes
from scons_mlir.passes.pointers import POINTER
from scons_mlir.passes.preconditions import OUTSIDE


def check_sizes_and_indices(module: Module) -> None:
    """Loops take their bounds from one operand, and would run past the end of a smaller one."""
    functions = [function for function in module.functions() if not _is_hand_lowered(function)]
    checked = Module.of(functions)
    guard_sizes(checked)
    for op in checked.root.named(Generic.NAME):
        rewrite_ops(op, _check_gather, "memref.load")
        rewrite_ops(op, guard_division, *DIVISIONS)


def _is_hand_lowered(function: Op) -> bool:
    return any(
        op.name.startswith(("gpu.launch", "affine.for", "affine.parallel"))
        or any(v.is_memref and is_unranked(v.type) for v in op.values)
        for op in function.walk()
    )


def _check_gather(build: Builder, op: Op) -> None:
    buffer, *indices = op.operands
    for index, size in zip(indices, build.sizes(buffer), strict=True):
        build.require(build.compare("ult", index, size), OUTSIDE)


def report_failed_asserts(module: Module) -> None:
    messages = Messages()
    rewrite_ops(module.root, messages.lower_assert, "cf.assert", within=host_blocks)
    module.ops += [declaration(FAIL, [POINTER]), *messages.globals]
