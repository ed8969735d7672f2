"""Arithmetic on dynamic sizes, and conditions on them, that torch-mlir's importer lacks."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch.utils import _pytree as pytree
from torch_mlir import ir

from .building import make

#: By a node's target and the type of its result: the op that combines its operands.
_COMBINING = {
    (torch.sym_not, "i1"): "arith.xori",
    (operator.and_, "i1"): "arith.andi",
    (operator.or_, "i1"): "arith.ori",
    (torch.sym_min, "i64"): "arith.minsi",
    (torch.sym_max, "i64"): "arith.maxsi",
    (torch.sym_min, "f64"): "arith.minimumf",
    (torch.sym_max, "f64"): "arith.maximumf",
    (torch.sym_sum, "i64"): "arith.addi",
    (operator.floordiv, "i64"): "arith.floordivsi",  # torch-mlir folds c // (n * c) to n
    (operator.pow, "i64"): "math.ipowi",
    (operator.pow, "f64"): "math.powf",
}
#: These take one number as a float.
_OF_A_FLOAT = {
    torch.sym_float: None,
    torch.sym_int: None,
    math.trunc: None,
    math.floor: "math.floor",
    math.ceil: "math.ceil",
    torch._sym_sqrt: "math.sqrt",
}
#: arith's predicates. torch-mlir's comparisons of floats hold for NaN.
_ORDERED = {operator.gt: 2, operator.ge: 3, operator.lt: 4, operator.le: 5}

_Resolve = Callable[[Any], Any]


def is_ours(node: Any) -> bool:
    if node.target in _ORDERED:
        return any(type_of(used) == "f64" for used in node.all_input_nodes)
    kind = node.target, type_of(node)
    return node.target in _OF_A_FLOAT or kind in _COMBINING or kind == (operator.mod, "i64")


def compute(node: Any, resolve: _Resolve) -> Any:
    """The node's value, as one of the torch dialect's numbers."""
    type = type_of(node)
    if node.target in _OF_A_FLOAT:
        value = number(node.args[0], "f64", resolve)
        if name := _OF_A_FLOAT[node.target]:
            value = make(name, [value])
        value = make("arith.fptosi", [value], ir.Type.parse(type)) if type == "i64" else value
    elif node.target in _ORDERED:
        sides = [number(each, "f64", resolve) for each in node.args]
        predicate = f"{_ORDERED[node.target]} : i64"
        value = make("arith.cmpf", sides, ir.Type.parse(type), predicate=predicate)
    elif node.target == operator.mod:  # Python's takes the divisor's sign
        left, right = (number(each, type, resolve) for each in node.args)
        whole = make("arith.muli", [make("arith.floordivsi", [left, right]), right])
        value = make("arith.subi", [left, whole])
    else:
        given = [*node.args, True] if node.target == torch.sym_not else node.args
        values = [number(each, type, resolve) for each in pytree.tree_leaves(given)]
        value = functools.reduce(lambda a, b: make(_COMBINING[node.target, type], [a, b]), values)
    return as_torch_number(value)


def as_torch_number(value: Any) -> Any:
    kind = {"i1": "bool", "i64": "int", "f64": "float"}[str(value.type)]
    return make(f"torch_c.from_{value.type}", [value], ir.Type.parse(f"!torch.{kind}"))


def number(given: Any, type: str, resolve: _Resolve) -> Any:
    """A node's value or a Python number, as one of MLIR's own."""
    wanted = ir.Type.parse(type)
    if not isinstance(given, torch.fx.Node):
        literal = ir.FloatAttr.get(wanted, given) if type == "f64" else f"{int(given)} : {type}"
        return make("arith.constant", [], wanted, value=str(literal))
    own = type_of(given)
    value = make(f"torch_c.to_{own}", [resolve(given)], ir.Type.parse(own))
    return value if own == type else make("arith.sitofp", [value], wanted)


def type_of(node: Any) -> str:
    value = node.meta.get("val")
    if isinstance(value, bool | torch.SymBool):
        return "i1"
    if isinstance(value, int | torch.SymInt):
        return "i64"
    return "f64" if isinstance(value, float | torch.SymFloat) else ""
