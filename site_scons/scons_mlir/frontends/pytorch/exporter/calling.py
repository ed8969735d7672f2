"""How Python calls the model: the names and the nesting of its inputs and outputs."""

import collections
import inspect
import itertools
import json
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils import _pytree as pytree

from .loading import Example
from .refusal import Refusal

FORMAT = 1


def describe_call(example: Example, program: Any, result: Any, computed: list[bool]) -> str:
    """`computed`: for each leaf of the result, whether the graph gives it or it is a constant."""
    leaves = pytree.tree_leaves((example.arguments, example.keywords))
    inputs = _numbers([isinstance(leaf, torch.Tensor) for leaf in leaves])
    order = parameter_names(example, program)
    names = itertools.chain(order, (f"argument{n}" for n in itertools.count(len(order))))
    given = [*zip(names, example.arguments, strict=False), *example.keywords.items()]
    trees = {name: _tree(value, inputs) for name, value in given}
    # A keyword of the example may come by position too, if no parameter before it was left out.
    positional = list(trees)[: len(example.arguments)]
    positional += itertools.takewhile(trees.__contains__, order[len(positional) :])
    ordered = [*positional, *(name for name in trees if name not in positional)]
    call = {
        "format": FORMAT,
        "parameters": [[name, trees[name]] for name in ordered],
        "positional": len(positional),
        "result": _tree(result, _numbers(computed)),
    }
    if example.defaults:
        call["defaults"] = _defaults(example, trees, program)
    if example.batched:
        call["batched"] = True
    if least := [
        int(bounds.lower)
        for bounds in program.range_constraints.values()
        if bounds.lower.is_Integer and bounds.lower > 2
    ]:
        call["least_size"] = max(least)  # PyTorch writes 2 for any size
    return json.dumps(call)


def tensors_in(nested: Any) -> list[Any]:
    return [leaf for leaf in pytree.tree_leaves(nested) if isinstance(leaf, torch.Tensor)]


def traced_inputs(program: Any) -> list[Any]:
    """What each tensor that the caller gives is like. Sizes may be symbols."""
    given = set(program.graph_signature.user_inputs)
    nodes = (node for node in program.graph.find_nodes(op="placeholder") if node.name in given)
    return tensors_in([node.meta.get("val") for node in nodes])


def _defaults(example: Example, trees: dict[str, Any], program: Any) -> list[int | None]:
    """For each input. One that is left out takes its open sizes from the first."""
    inputs = traced_inputs(program)
    open_sizes = [sum(not isinstance(size, int) for size in each.shape) for each in inputs]
    defaults: list[int | None] = [None] * len(inputs)
    for name, value in example.defaults.items():
        position = trees.get(name)
        if not isinstance(position, int) or position == 0:
            raise Refusal(f"defaults names '{name}'. It must name tensors after the first input.")
        dtype = inputs[position].dtype
        is_whole = isinstance(value, int) and not (dtype.is_floating_point or dtype.is_complex)
        if not is_whole or abs(value) >= 2**31 or torch.tensor(value).to(dtype).item() != value:
            raise Refusal(
                f"'{name}' is {dtype} and cannot default to {value!r}. Only inputs of integers or "
                "bools have defaults, which must fit their type and 32 bits."
            )
        if open_sizes[position] > open_sizes[0]:
            raise Refusal(
                f"'{name}' has more dynamic sizes than the first input, so it cannot take its "
                "sizes from that. Remove its default."
            )
        defaults[position] = int(value)
    return defaults


def _numbers(are_passed: list[bool]) -> Iterator[int | None]:
    positions = itertools.count()
    return (next(positions) if is_passed else None for is_passed in are_passed)


def parameter_names(example: Example, program: Any) -> list[str]:
    """Of those that can be given by position."""
    if not example.is_module:
        return list(program.module_call_graph[0].signature.forward_arg_names or ())
    parameters = inspect.signature(example.model.forward).parameters.values()
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]


def _tree(value: Any, numbers: Iterator[int | None]) -> Any:
    """It takes the leaves in PyTorch's order, which is that of the graph."""
    if pytree.tree_is_leaf(value):
        if (number := next(numbers)) is not None:
            return number
        if not isinstance(value, bool | int | float | str | None):
            raise Refusal(
                f"the model takes or returns a {type(value).__name__}. Use tensors, numbers and "
                "strings, in tuples, lists and dicts."
            )
        return {"constant": value}
    children, _ = pytree.tree_flatten_with_path(value, is_leaf=lambda child: child is not value)
    trees = {path[0]: _tree(child, numbers) for path, child in children}
    if type(value) in (tuple, list, collections.deque):
        return {"tuple" if type(value) is tuple else "list": list(trees.values())}
    if isinstance(value, tuple) and len(fields := getattr(value, "__match_args__", ())):
        return {"named": dict(zip(fields, trees.values(), strict=True))}
    return {"dict": {_name_of(key): tree for key, tree in trees.items()}}


def _name_of(key: Any) -> str:
    """Of a mapping's item, an object's field, or a position."""
    return str(next(getattr(key, field) for field in ("key", "name", "idx") if hasattr(key, field)))
