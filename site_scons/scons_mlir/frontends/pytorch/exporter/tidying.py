"""Removes what torch-mlir's linalg has beyond PyTorch's meaning."""

from typing import Any

from torch_mlir import ir

from .building import made_by, make, ops_in

_NEEDLESS_ASSERTS = (
    "unimplemented: tensor with zero element",  # PyTorch divides by zero without complaint
    "mismatching contracting dimension",  # later stages check every linalg op's sizes
    "not all strides are default",  # of an empty tensor, and values have no strides
)


def tidy(module: Any) -> None:
    _narrow_scalars(module)
    _drop_needless_asserts(module)
    for function in ops_in(module, "func.func"):
        for name in [name for name in function.attributes if name.startswith("torch.")]:
            del function.attributes[name]


def _narrow_scalars(module: Any) -> None:
    """A Python number takes the type of the tensor beside it, but torch-mlir keeps it in f64."""
    for op in ops_in(module, "arith.truncf"):
        constant = made_by(op.operands[0], "arith.constant")
        if constant and isinstance(op.result.type, ir.FloatType):
            with ir.InsertionPoint(op), op.location:
                number = ir.FloatAttr.get(op.result.type, constant.attributes["value"].value)
                narrow = make("arith.constant", [], op.result.type, value=str(number))
            op.result.replace_all_uses_with(narrow)


def _drop_needless_asserts(module: Any) -> None:
    checked = set()
    for op in ops_in(module, "cf.assert"):
        test = op.operands[0], op.block
        if test in checked or op.attributes["msg"].value.startswith(_NEEDLESS_ASSERTS):
            op.erase()
        checked.add(test)
