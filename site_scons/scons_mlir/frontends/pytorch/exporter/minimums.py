"""The sizes whose Dim says min=2. A traced program has that bound for other sizes too."""

from typing import Any

import torch
from torch.utils import _pytree as pytree

from .calling import tensors_in
from .loading import Example


def sizes_of_at_least_two(example: Example, arguments: Any, keywords: Any) -> list[list[int]]:
    """For each tensor among the inputs, which must be distinct, its dimensions that do."""
    tensors, shapes = tensors_in((arguments, keywords)), example.dynamic_shapes
    found: dict[int, list[int]] = {}

    def note(_: Any, tensor: Any, shape: Any) -> None:
        if torch.is_tensor(tensor):
            dims = shape.items() if isinstance(shape, dict) else enumerate(shape or ())
            found[id(tensor)] = [dim % tensor.ndim for dim, given in dims if _says_two(given)]

    if any(map(_says_two, pytree.tree_leaves(shapes))):
        from torch.export.dynamic_shapes import _combine_args, _tree_map_with_path

        named = _combine_args(example.model, arguments, keywords)
        inputs = named if isinstance(shapes, dict) else type(shapes)(named.values())
        _tree_map_with_path(note, inputs, shapes, tree_name="inputs")
    return [found.get(id(tensor), []) for tensor in tensors]


def _says_two(dim: Any) -> bool:
    return bool(getattr(dim, "min", None) == 2)
