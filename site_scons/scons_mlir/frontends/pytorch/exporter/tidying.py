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
        if (narrow := _constant_as(op.operands[0], op.result.type, op)) is not None:
            op.result.replace_all_uses_with(narrow)
    for op in ops_in(module, "arith.cmpf"):
        widened = made_by(op.operands[0], "arith.extf")
        if widened and str(op.operands[1].type) == "f64":
            element = widened.operands[0]
            if (narrow := _constant_as(op.operands[1], element.type, op)) is not None:
                op.operands[0], op.operands[1] = element, narrow


def _constant_as(value: Any, type: Any, before: Any) -> Any:
    if not (constant := made_by(value, "arith.constant")) or not isinstance(type, ir.FloatType):
        return None
    with ir.InsertionPoint(before), before.location:
        number = ir.FloatAttr.get(type, constant.attributes["value"].value)
        return make("arith.constant", [], type, value=str(number))


def _drop_needless_asserts(module: Any) -> None:
    checked = set()
    for op in ops_in(module, "cf.assert"):
        test = op.operands[0], op.block
        if test in checked or op.attributes["msg"].value.startswith(_NEEDLESS_ASSERTS):
            op.erase()
        checked.add(test)
