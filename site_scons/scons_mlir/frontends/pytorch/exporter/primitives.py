"""Operators of our own, for what PyTorch has no basic one. `linalg` lowers them.

Where one takes `combine`, that is a key of `linalg.reductions.COMBINERS`.
"""

from collections.abc import Callable
from typing import Any

import torch

_LIBRARY = torch.library.Library("scons_mlir", "DEF")


def _operator(schema: str) -> Callable[[Callable[..., Any]], Any]:
    """The decorated function gives an empty tensor like the result."""

    def define(like_result: Callable[..., Any]) -> Any:
        name = like_result.__name__
        _LIBRARY.define(f"{name}({schema}) -> Tensor")
        _LIBRARY.impl(name, like_result, "Meta")
        return getattr(torch.ops.scons_mlir, name).default

    return define


@_operator("Tensor index, SymInt size, bool wraps, bool clamps=True")
def checked_index(index: Any, size: Any, wraps: bool, clamps: bool = True) -> Any:
    """Stops the program unless each index is in range. If `wraps`, -1 becomes the last.

    A scatter skips a bad index itself, and without `clamps` it can read the indices where they are.
    """
    return index.new_empty(index.shape, dtype=torch.int64)


@_operator("Tensor a, Tensor b, Tensor c")
def fma(a: Any, b: Any, c: Any) -> Any:
    """a * b + c, rounded once."""
    return a.new_empty(torch.broadcast_shapes(a.shape, b.shape, c.shape))


@_operator("Tensor x, int[] kernel, int[] stride, int[] dilation, str combine")
def pool(x: Any, kernel: list[int], stride: list[int], dilation: list[int], combine: str) -> Any:
    """Reduces each whole window of the last dimensions."""
    windows = zip(x.shape[-len(kernel) :], kernel, stride, dilation, strict=True)
    counts = [(size - gap * (taps - 1) - 1) // step + 1 for size, taps, step, gap in windows]
    return x.new_empty([*x.shape[: -len(kernel)], *counts])


@_operator("Tensor x, int dim, str combine")
def scan(x: Any, dim: int, combine: str) -> Any:
    """Combines each element with all those before it."""
    return x.new_empty(x.shape)


@_operator("Tensor x, int dim, Tensor index, Tensor source, str combine")
def scatter(x: Any, dim: int, index: Any, source: Any, combine: str) -> Any:
    """As PyTorch's, but sizes of 1 are broadcast, and a bad index is skipped."""
    return x.new_empty(x.shape)


@_operator("Tensor x, int dim, SymInt count, bool descending")
def first_in_order(x: Any, dim: int, count: Any, descending: bool) -> Any:
    """The places of the first elements of a stable sort. NaN is the greatest."""
    return x.new_empty([*x.shape[:dim], count, *x.shape[dim + 1 :]], dtype=torch.int64)


@_operator("Tensor x, int dim, Tensor index")
def unchecked_gather(x: Any, dim: int, index: Any) -> Any:
    """For an index that is sure to be in range."""
    return x.new_empty(index.shape)
