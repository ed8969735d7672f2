"""Operators that read where a tensor of indices says, and the check of such indices."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch_mlir import ir

from .. import primitives
from .registry import ORIGIN, lowers
from .scalars import Scalar, require, where
from .tensors import (
    Size,
    Tensor,
    broadcast,
    broadcast_sizes,
    elementwise,
    generate,
    loop_index,
    loops,
)

aten = torch.ops.aten


def _position(
    index: Scalar, size: Size, wraps: bool, is_checked: bool, clamps: bool = True
) -> Scalar:
    """An unchecked index is one that a decomposition keeps in range."""
    index = index.to(torch.int64)
    if wraps:
        index = where(index < 0, index + size, index)
    if is_checked:
        limit = f" for a dimension of size {size}" if isinstance(size, int) else ""
        require((index >= 0) & (index < size), f"index out of range in {ORIGIN.get()}{limit}")
        # Or the pipeline's own check of the lookup would fail too, and its message may come first.
        index = index.apply("arith.minui", size - 1) if clamps else index
    return index


@lowers(primitives.checked_index)
def _checked_index(
    result: Any, index: Tensor, size: Size, wraps: bool, clamps: bool = True
) -> Tensor:
    return elementwise(torch.int64, lambda each: _position(each, size, wraps, True, clamps), index)


def _look_up(
    wraps: bool, is_checked: bool, result: Any, x: Tensor, indices: Sequence[Tensor | None]
) -> Any:
    """The indices' dimensions replace those that they index, or come first if those are apart."""
    given = {dim: index for dim, index in enumerate(indices) if index is not None}
    first = min(given) if max(given) - min(given) < len(given) else 0
    chosen = broadcast_sizes(list(given.values()))
    whole = [dim for dim in range(x.ndim) if dim not in given]
    sizes = [x.size(dim) for dim in whole]
    sizes[first:first] = chosen
    limits = x.sizes()

    def body(*elements: Scalar) -> Scalar:
        place = {dim: loop_index(n + len(chosen) * (n >= first)) for n, dim in enumerate(whole)}
        for dim, element in zip(given, elements, strict=True):
            place[dim] = _position(element, limits[dim], wraps, is_checked).as_index()
        return x.extract([place[dim] for dim in range(x.ndim)])

    along = loops(len(sizes))[first : first + len(chosen)]
    return generate(sizes, x.dtype, [broadcast(i, chosen, along) for i in given.values()], body)


lowers(aten.index.Tensor)(functools.partial(_look_up, True, True))
lowers(aten._unsafe_index.Tensor)(functools.partial(_look_up, True, False))


@lowers(aten.embedding.default)
def _embedding(result: Any, table: Tensor, ids: Tensor, *_: Any, **__: Any) -> Any:
    return _look_up(False, True, result, table, [ids])


@lowers(aten.index_select.default)
def _index_select(result: Any, x: Tensor, dim: int, index: Tensor) -> Any:
    return _look_up(False, True, result, x, [*[None] * (dim % x.ndim), index])


def _gather(is_checked: bool, result: Any, x: Tensor, dim: int, index: Tensor, **_: Any) -> Tensor:
    dim %= x.ndim
    size = x.size(dim)

    def body(element: Scalar) -> Scalar:
        place = [loop_index(loop) for loop in range(x.ndim)]
        place[dim] = _position(element, size, False, is_checked).as_index()
        found = x.extract(place)
        if not is_checked:  # which spares it the pipeline's check too
            found.value.owner.attributes["scons_mlir.in_bounds"] = ir.UnitAttr.get()
        return found

    return generate(index.sizes(), x.dtype, [(index, loops(x.ndim))], body)


lowers(aten.gather.default)(functools.partial(_gather, True))
lowers(primitives.unchecked_gather)(functools.partial(_gather, False))
