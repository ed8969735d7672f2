"""The table of our own rules, and what they share."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from ..linalg.registry import Function, overloads
from ..linalg.scalars import widened

#: A rule that returns NotImplemented leaves the operator to PyTorch's rule, or else whole.
RULES: dict[Any, Callable[..., Any]] = {}
#: Only these of ours also apply to complex numbers, and to other types that `linalg` lacks.
RULES_FOR_ANY_TYPE: dict[Any, Callable[..., Any]] = {}


class Unsupported(Exception):
    """Says which arguments a rule cannot take, and what to write in their place."""


def decomposes(*operators: Any, any_type: bool = False) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        RULES.update(dict.fromkeys(overloads(*operators), function))
        if any_type:
            RULES_FOR_ANY_TYPE.update(dict.fromkeys(overloads(*operators), function))
        return function

    return register


def wide(x: Any) -> Any:
    """16-bit floats are widened to f32 inside an operator, as PyTorch's kernels do."""
    return x.to(widened(x.dtype))


def signed(x: Any) -> Any:
    """For an operator of torch-mlir, which misreads narrow and unsigned integers."""
    if x.dtype == torch.uint32:
        return x.long()
    return x if x.is_floating_point() or x.dtype.itemsize > 2 else x.int()


def along(vector: Any, dim: int, ndim: int) -> Any:
    """Shaped to broadcast along that dimension."""
    return vector.view([vector.shape[0] if d == dim % ndim else 1 for d in range(ndim)])


def positions(x: Any, dim: int) -> Any:
    return along(torch.arange(x.shape[dim]), dim, x.ndim)


def take_along(x: Any, dim: int, index: Any) -> Any:
    """The index's dimensions replace that one. It must be in range."""
    return torch.ops.aten._unsafe_index(x, [*[None] * (dim % x.ndim), index])


def for_each(given: Any, count: int) -> list[Any]:
    """One number may stand for that of every dimension."""
    numbers = list(given) if isinstance(given, Sequence) else [given]
    return numbers * count if len(numbers) == 1 else numbers
