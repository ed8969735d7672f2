"""torch.export traces a dynamic size as if it were at least 2, and then accepts 1 all the same."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils import _pytree as pytree

from .calling import tensors_in

#: Of a result's largest element. The two may sum in other orders.
_TOLERANCE = 2e-2


def dims_that_branch_at_one(model: Any, program: Any, given: Any) -> Iterator[tuple[int, int]]:
    """Each input and dimension where the model, cut to a size of 1, disagrees with its graph."""
    names = program.graph_signature.user_inputs
    likes = (
        n.meta.get("val") for n in program.graph.find_nodes(op="placeholder") if n.name in names
    )
    sizes = {
        (number, dim): size.node.expr
        for number, like in enumerate(filter(torch.is_tensor, likes))
        for dim, size in enumerate(like.shape)
        if isinstance(size, torch.SymInt)
    }
    symbols = dict.fromkeys(size for size in sizes.values() if size.is_Symbol)
    traced = program.module() if symbols else None
    for symbol in symbols:
        cut = {at: size.subs(symbol, 1) for at, size in sizes.items() if size.has(symbol)}
        with contextlib.suppress(Exception):  # what is left of the example may not suit the model
            results = (tensors_in(_call(each, given, cut)) for each in (model, traced))
            if not all(map(_agree, *results)):
                yield from (at for at, size in sizes.items() if size == symbol)


def _call(model: Any, given: Any, sizes: dict[tuple[int, int], Any]) -> Any:
    tensors = [tensor.clone() for tensor in tensors_in(given)]
    for (number, dim), size in sizes.items():
        tensors[number] = tensors[number].narrow(dim, 0, int(size)).contiguous()
    cut = iter(tensors)
    arguments, keywords = pytree.tree_map_only(torch.Tensor, lambda _: next(cut), given)
    return model(*arguments, **keywords)


def _agree(expected: Any, got: Any) -> bool:
    if expected.shape != got.shape or not expected.is_floating_point() or not expected.numel():
        return bool(torch.equal(expected, got))
    scale = float(expected.nan_to_num(0, 0, 0).abs().max())
    return bool(torch.allclose(got, expected, 0, _TOLERANCE * scale, equal_nan=True))
