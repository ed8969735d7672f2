"""Operators that make a tensor from numbers."""

from collections.abc import Sequence
from typing import Any

import torch

from .registry import lowers
from .scalars import Scalar, where, widened
from .tensors import Size, Tensor, filled, generate, loop_index

aten = torch.ops.aten


@lowers(aten.full.default)
def _full(result: Any, sizes: Sequence[Size], value: Any, **_: Any) -> Tensor:
    return filled(sizes, Scalar.of(value, result.dtype))


@lowers(aten.full_like.default)
def _full_like(result: Any, x: Tensor, value: Any, **_: Any) -> Tensor:
    return _full(result, x.sizes(), value)


@lowers(aten.scalar_tensor.default)
def _scalar_tensor(result: Any, value: Any, **_: Any) -> Tensor:
    return _full(result, [], value)


@lowers(aten.empty.memory_format, aten.empty_strided.default, aten.empty_permuted.default)
def _empty(result: Any, sizes: Sequence[Size], *_: Any, **__: Any) -> Tensor:
    return _full(result, sizes, 0)


def _is_integer(n: Any) -> bool:
    if isinstance(n, Scalar):
        return not n.is_float
    return isinstance(n, int) or (n.is_integer() and abs(n) < 2**53)


@lowers(aten.arange.start_step)
def _arange(result: Any, start: Any, end: Any, step: Any = 1, **_: Any) -> Tensor:
    """Whole numbers are counted exactly, and others in f64, as PyTorch does."""
    dtype = torch.int64 if all(map(_is_integer, (start, end, step))) else torch.float64
    count = result.shape[0]
    if not isinstance(count, int):
        span, stride = Scalar.of(end, dtype) - start, Scalar.of(step, dtype)
        if span.is_float:
            count = (span / stride).apply("math.ceil").to(torch.int64)
        else:
            count = (span + stride - where(stride < 0, -1, stride.like(1))) / stride

    def body() -> Any:
        position = Scalar.of_index(loop_index(0))
        return position.to(dtype if result.is_floating_point() else torch.int64) * step + start

    return generate([count], result.dtype, [], body)


@lowers(aten.linspace)
def _linspace(result: Any, start: Any, end: Any, steps: Size, **_: Any) -> Tensor:
    """Rounded as PyTorch's kernel does it, because the points are often truncated to indices."""
    dtype = widened(result.dtype) if result.is_floating_point() else torch.float64
    reads = [(bound, ()) for bound in (start, end) if isinstance(bound, Tensor)]

    def body(*elements: Scalar) -> Scalar:
        taken = iter(elements)
        bounds = (next(taken) if isinstance(bound, Tensor) else bound for bound in (start, end))
        first, last = (Scalar.of(bound, result.dtype).to(dtype) for bound in bounds)
        position, count = Scalar.of_index(loop_index(0)), Scalar.of(steps, torch.int64)
        step = (last - first) / (count - 1)
        is_early = position < count / 2
        offset = where(is_early, position, position - (count - 1))
        point = step.apply("math.fma", offset, where(is_early, first, last))
        return where(count.eq(1), first, point)

    return generate([steps], result.dtype, reads, body)
