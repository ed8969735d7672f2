"""How Python calls the model: the names and the nesting of its inputs and outputs."""

import inspect
import itertools
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from scons_mlir.frontends.jax.exporter.loading import Example
from scons_mlir.frontends.pytorch.exporter.refusal import Refusal


def is_array(leaf: object) -> bool:
    return isinstance(leaf, jax.Array | np.ndarray | np.generic)


def describe_parameters(example: Example) -> dict[str, Any]:
    """docs/libraries.md has the format."""
    numbers = itertools.count()
    trees = [_tree(argument, numbers) for argument in example.arguments]
    known = _parameter_names(example.function)
    names = [*known, *(f"argument{n}" for n in range(len(known), len(trees)))]
    keywords = [(name, _tree(example.keywords[name], numbers)) for name in sorted(example.keywords)]
    return {
        "format": 1,
        "parameters": [*zip(names, trees, strict=False), *keywords],
        "positional": len(trees),
    }


def describe_result(result: Any) -> dict[str, Any]:
    return {"result": _tree(result, itertools.count())}


def _parameter_names(function: Any) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]


def _tree(value: Any, numbers: Iterator[int]) -> Any:
    """It numbers the arrays in JAX's order."""
    if is_array(value):
        return next(numbers)
    if isinstance(value, bool | int | float | str | None):
        return {"constant": value}
    children, _ = jax.tree_util.tree_flatten_with_path(value, lambda child: child is not value)
    if children and not children[0][0]:
        raise Refusal(
            f"the model takes a {type(value).__name__}. Use arrays, numbers and strings in pytrees."
        )
    trees = {_name_of(path[0]): _tree(child, numbers) for path, child in children}
    if type(value) in (tuple, list):
        return {type(value).__name__: list(trees.values())}
    return {"named" if hasattr(value, "_fields") else "dict": trees}


def _name_of(key: Any) -> str:
    """Of a mapping's item, an object's field, or a position."""
    return str(next((getattr(key, f) for f in ("key", "name", "idx") if hasattr(key, f)), key))
