"""Which entries a device may record once and replay, skipping their host code."""

from scons_mlir.ir import Op

#: After 'addresses', their ops only compute addresses, sizes and scalars.
_PURE_DIALECTS = {"affine", "arith", "builtin", "complex", "index", "math", "memref", "scf", "ub"}
_PURE_OPS = {"func.func", "func.return", "llvm.insertvalue", "llvm.inttoptr"}
_PURE_OPS |= {"llvm.mlir.addressof", "llvm.mlir.zero"}
_RUNTIME = "sconsMlir"
#: A constant is uploaded once and stays. A check that has passed passes again.
_REPEATABLE = {"sconsMlirConstant", "sconsMlirFail"}


def is_replayable(entry: Op) -> bool:
    """Whether its arguments' addresses, sizes and scalars decide all that it does.

    Not so for one that reads or writes an element from the host, allocates, or prints.
    """
    return all(map(_depends_only_on_operands, entry.walk()))


def _depends_only_on_operands(op: Op) -> bool:
    if op.name == "func.call":
        return op.callee in _REPEATABLE or not op.callee.startswith(_RUNTIME)
    return op.name in _PURE_OPS or op.name.partition(".")[0] in _PURE_DIALECTS
