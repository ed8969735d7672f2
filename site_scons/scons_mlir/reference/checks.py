"""Checks at run time, and how their failures reach the user."""

from scons_mlir.ir import Block, Builder, Module, Op, linalg
from scons_mlir.ir.builder import declaration
from scons_mlir.ir.syntax import quote, unquote
from scons_mlir.ir.types import is_memref, is_unranked
from scons_mlir.program.guards import guard_sizes
from scons_mlir.program.host import rewrite_ops
from scons_mlir.program.pointers import POINTER

_OUTSIDE = "an index lies outside its tensor; check the inputs' values"


def check_sizes_and_indices(module: Module) -> None:
    """Loops take their bounds from one operand, and would run past the end of a smaller one."""
    functions = [function for function in module.functions() if not _is_hand_lowered(function)]
    checked = Module(Op("builtin.module", regions=[[Block([], functions)]]))
    guard_sizes(checked)
    for op in [op for op in checked.walk() if op.name == linalg.GENERIC]:
        rewrite_ops(op, _check_gather)


def _is_hand_lowered(function: Op) -> bool:
    return any(
        op.name.startswith(("gpu.launch", "affine.for", "affine.parallel"))
        or any(is_memref(v.type) and is_unranked(v.type) for v in (*op.operands, *op.results))
        for op in function.walk()
    )


def _check_gather(build: Builder, op: Op) -> None:
    if op.name == "memref.load":
        buffer, *indices = op.operands
        for index, size in zip(indices, build.sizes(buffer), strict=True):
            inside = build.compare("ult", index, size)
            build.add(Op("cf.assert", [inside], properties={"msg": quote(_OUTSIDE)}))
    build.add(op)


def report_failed_asserts(module: Module) -> None:
    """Upstream's lowering prints the message on stdout and aborts."""
    messages: dict[str, str] = {}

    def report(build: Builder, op: Op) -> None:
        if op.name != "cf.assert":
            build.add(op)
            return
        name = messages.setdefault(unquote(op.properties["msg"]), f"@message.{len(messages)}")
        failing = Builder()
        failing.call(
            "sconsMlirFail", failing.value(POINTER, f"llvm.mlir.addressof {name} : {POINTER}")
        )
        build.when(build.binary("xori", op.operands[0], build.constant("true", "i1")), failing.ops)

    for function in module.functions():
        rewrite_ops(function, report)
    build = Builder(module.ops)
    build.add(declaration("sconsMlirFail", [POINTER]))
    for message, name in messages.items():
        text = quote(message + "\0")
        build.op(f"llvm.mlir.global private constant {name}({text})")
