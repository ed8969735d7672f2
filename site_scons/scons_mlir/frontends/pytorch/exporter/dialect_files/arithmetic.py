"""Arithmetic on numbers, as in Python.

torch-mlir's remainder has the dividend's sign, it folds a division of integers in f64, and its
comparisons hold for NaN. Its other ops on integers are right, and stay so that it can fold them.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch_mlir import ir

from ..building import make, ops_in
from ..linalg.pointwise import floor_divide, remainder
from ..linalg.scalars import Scalar, require, where
from ..lowering import name_of
from .values import from_torch, integer, to_torch

_INT, _FLOAT, _BOOL = "!torch.int", "!torch.float", "!torch.bool"
#: The FX importer writes Python's % as fmod. TorchScript's own fmod gives a float.
_REMAINDERS = ("aten.remainder.int", "aten.fmod.int")
_EXACT = {
    f"torch.aten.{name}.int": getattr(operator, name) for name in ("add", "sub", "mul", "neg")
}


def _dividing(formula: Callable[..., Scalar], a: Scalar, b: Scalar) -> Scalar:
    require(b.ne(0), "division by zero")
    return formula(a, b)


def _compare(relation: str, a: Scalar, b: Scalar) -> Scalar:
    return a.compare(relation, b)


_FORMULAS: dict[str, Callable[..., Scalar]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "abs")},
    **{name: functools.partial(_compare, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    "div": functools.partial(_dividing, operator.truediv),
    "floordiv": functools.partial(_dividing, floor_divide),
    "remainder": functools.partial(_dividing, remainder),
    "min": lambda a, b: where(b < a, b, a),
    "max": lambda a, b: where(b > a, b, a),
    "pow": lambda a, b: a.apply("math.powf", b),
    "ceil": lambda a: a.apply("math.ceil"),
    "floor": Scalar.floor,
    "sqrt": Scalar.sqrt,
    "log": Scalar.log,
    "Int": lambda a: a,
    "Bool": lambda a: a.ne(0),
}


def prepare_arithmetic(module: Any) -> None:
    """Replaces what torch-mlir's passes would fold wrongly or reject."""
    for op in ops_in(module, "torch.aten.remainder.int", "torch.operator"):
        if name_of(op) in _REMAINDERS and _types(op) == {_INT}:
            with ir.InsertionPoint(op), op.location:
                a, b = op.operands
                whole = make("torch.aten.mul.int", [make("torch.aten.floordiv.int", [a, b]), b])
                op.result.replace_all_uses_with(make("torch.aten.sub.int", [a, whole]))
            op.erase()
        else:
            _replace_if_on_floats(op)
    fold_divisions(module)


def fold_divisions(module: Any) -> bool:
    """Whether there were any of constants."""
    has_folded = False
    for op in ops_in(module, "torch.aten.floordiv.int"):
        a, b = map(constant_integer, op.operands)
        if a is not None and b:
            with ir.InsertionPoint(op), op.location:
                op.result.replace_all_uses_with(integer(a // b))
            op.erase()
            has_folded = True
    return has_folded


def constant_integer(value: Any) -> int | None:
    """The integer, if it is made only of constants."""
    if isinstance(value.owner, ir.Block):
        return None
    if (op := value.owner.operation).name == "torch.constant.int":
        return int(op.attributes["value"].value)
    if op.name not in _EXACT or (first := constant_integer(op.operands[0])) is None:
        return None
    others = list(map(constant_integer, op.operands[1:]))
    return None if None in others else int(_EXACT[op.name](first, *others))


def replace_arithmetic(module: Any) -> None:
    for op in ops_in(module, "torch.aten.floordiv.int"):
        with ir.InsertionPoint(op), op.location:
            made = _FORMULAS["floordiv"](*map(from_torch, op.operands))
            op.result.replace_all_uses_with(to_torch(made, op.result.type))
        op.erase()
    for op in ops_in(module, "torch.aten.", "torch.prim."):
        _replace_if_on_floats(op)


def _types(op: Any) -> set[str]:
    return {str(value.type) for value in (*op.operands, *op.results)}


def _replace_if_on_floats(op: Any) -> None:
    formula = _FORMULAS.get([*name_of(op).split("."), ""][1])
    if not formula or _types(op) - {_INT, _BOOL} != {_FLOAT}:
        return
    with ir.InsertionPoint(op), op.location:
        made = formula(*(from_torch(operand).to(torch.float64) for operand in op.operands))
        if str(op.result.type) == _INT:
            require(abs(made) < 2.0**63, f"the result of {name_of(op)} does not fit an integer")
        op.result.replace_all_uses_with(to_torch(made, op.result.type))
    op.erase()
