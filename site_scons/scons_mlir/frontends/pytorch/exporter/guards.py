"""What torch.export assumed of the inputs' sizes and kept as Python, beside the graph."""

import ast
import inspect
import math
from typing import Any

import torch
from torch.utils import _pytree as pytree

from .calling import parameter_names, tensors_in
from .loading import Example
from .refusal import blaming


def guards_of(example: Example, program: Any, given: Any) -> list[str]:
    """Expressions in which `inputs[n]` is a tensor. `given` has no tensor in it twice."""
    # A compiled model takes values, so how they are stored cannot matter to it.
    code = [
        guard
        for guard in getattr(program, "_guards_code", ())
        if ".stride()" not in guard and ".storage_offset()" not in guard
    ]
    arguments, keywords = given
    # Each of PyTorch's tracers has its own names for the inputs.
    scope = {"flat_args": pytree.tree_leaves(given), "args": arguments, "kwargs": keywords}
    for name, argument in zip(parameter_names(example, program), arguments, strict=False):
        scope[name] = argument
        stem, _, position = name.rpartition("_")
        if position.isdigit() and isinstance(scope.setdefault(stem, {}), dict):  # as for *rest
            scope[stem][int(position)] = argument
    scope |= keywords
    if example.is_module and code:
        scope |= inspect.signature(example.model.forward).bind(*arguments, **keywords).arguments
    numbering = _Numbering(scope, tensors_in(given))
    advice = "Export the model with static sizes, or with named Dims."
    with blaming("a guard that torch.export put on the sizes could not be read", advice):
        return list(dict.fromkeys(ast.unparse(numbering.visit(ast.parse(each))) for each in code))


def hold(guards: list[str], given: Any) -> bool:
    scope = {"inputs": tensors_in(given), "math": math, "torch": torch}
    try:
        return all(eval(guard, scope) for guard in guards)
    except ArithmeticError:
        return False


class _Numbering(ast.NodeTransformer):
    """Replaces each path from `L` to an input."""

    def __init__(self, scope: dict[str, Any], tensors: list[Any]) -> None:
        self._scope = scope
        self._numbers = {id(tensor): number for number, tensor in enumerate(tensors)}

    def visit(self, node: Any) -> Any:
        found = self._follow(node)
        if torch.is_tensor(found):
            return ast.parse(f"inputs[{self._numbers[id(found)]}]", mode="eval").body
        return ast.Constant(found) if isinstance(found, int | float) else self.generic_visit(node)

    def _follow(self, node: Any) -> Any:
        """None if it is no such path."""
        if isinstance(node, ast.Name):
            return self._scope if node.id == "L" else None
        if not isinstance(node, ast.Attribute | ast.Subscript):
            return None
        if (owner := self._follow(node.value)) is None or torch.is_tensor(owner):
            return None
        if isinstance(node, ast.Attribute):
            return getattr(owner, node.attr)
        return owner[ast.literal_eval(node.slice)]
