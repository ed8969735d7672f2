"""Ops that only say something of other values. They are checked where needed, and removed."""

import re
from typing import Any

import sympy
from torch_mlir import ir

from ..building import made_by, ops_in
from ..linalg.scalars import Scalar
from ..size_checks import check_range, check_relation
from .values import from_torch

_LINEAR = re.compile(r"[s\d *+-]+")
_UNBOUNDED = 2**62


def remove_annotations(module: Any) -> None:
    for function in ops_in(module, "func.func"):
        known: dict[Any, Any] = {}
        for op in ops_in(function, "torch.bind_symbolic_shape"):
            if isinstance(op.operands[0].owner, ir.Block):  # the others follow from these
                with ir.InsertionPoint(op), op.location:
                    _check_input(op, known)
            op.erase()
    for op in ops_in(module, "torch.symbolic_int"):
        if not any(op.result.uses):
            op.erase()
    for op in ops_in(module, "torch.aten._assert_tensor_metadata"):
        if made_by(op.operands[1], "torch.constant.none"):  # torch-mlir rejects some types here
            op.erase()


def _check_input(binding: Any, known: dict[Any, Any]) -> None:
    argument, *symbols = binding.operands
    declared = {f"s{n}": symbol.owner.attributes for n, symbol in enumerate(symbols)}
    names = {key: sympy.Symbol(each["symbol_name"].value) for key, each in declared.items()}
    formulas = map(str, binding.attributes["shape_expressions"].value.results)
    position = ir.BlockArgument(argument).arg_number
    sizes = from_torch(argument).sizes()
    for dim, (size, formula) in enumerate(zip(sizes, formulas, strict=True)):
        if not isinstance(size, Scalar) or not _LINEAR.fullmatch(formula):
            continue
        what, expression = f"dimension {dim} of input {position}", sympy.sympify(formula, names)
        if len(used := set(re.findall(r"s\d+", formula))) == 1:
            key = used.pop()
            ends = (declared[key][end].value for end in ("min_val", "max_val"))
            least, most = sorted(expression.subs(names[key], end) for end in ends)
            least = 1 if least == 2 else int(least)  # PyTorch writes 2 for any size
            check_range(size, least, most if most < _UNBOUNDED else None, what)
        check_relation(size, expression, what, known)
