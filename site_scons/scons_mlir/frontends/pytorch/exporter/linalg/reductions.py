"""Operators that combine many elements into one: over dimensions, windows, prefixes or indices."""

import functools
import json
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch_mlir import ir

from .. import primitives
from ..building import make
from .pointwise import log_add_exp
from .registry import lowers
from .scalars import Scalar, element_type, widened
from .tensors import (
    Access,
    Size,
    Tensor,
    elementwise,
    empty,
    filled,
    generic,
    loops,
)

aten = torch.ops.aten
#: It takes any operands and attributes. `leftovers` makes a marked call of it.
STAND_IN = "builtin.unrealized_conversion_cast"
#: Each takes a new element and the result so far.
COMBINERS: dict[str, Callable[[Scalar, Scalar], Scalar]] = {
    "sum": operator.add,
    "prod": operator.mul,
    "amax": Scalar.maximum,
    "amin": Scalar.minimum,
    "logsumexp": log_add_exp,
    "replace": lambda new, _: new,
}


def _identity(combine: str, dtype: Any) -> Scalar:
    least, most = -math.inf, math.inf
    if dtype == torch.bool:
        least, most = False, True
    elif not dtype.is_floating_point:
        least, most = torch.iinfo(dtype).min, torch.iinfo(dtype).max
    return Scalar.of({"sum": 0, "prod": 1, "amax": least, "amin": most}[combine], dtype)


def _converted(x: Tensor, dtype: Any) -> Tensor:
    return x if x.dtype == dtype else elementwise(dtype, lambda element: element, x)


def _fold(
    combine: str,
    dtype: Any,
    reads: Sequence[Access],
    sizes: Sequence[Size],
    written: Sequence[str],
    reductions: Sequence[int],
) -> Tensor:
    """Combines the elements of the first tensor. 16-bit floats are rounded once, at the end."""
    wide = widened(dtype)

    def body(element: Scalar, *others: Scalar) -> Scalar:
        return COMBINERS[combine](element.to(dtype).to(wide), others[-1])

    start = filled(sizes, _identity(combine, wide))
    return _converted(generic(reads, (start, written), body, reductions), dtype)


def _reduce(
    combine: str, result: Any, x: Tensor, dim: Any = None, keepdim: bool = False, **_: Any
) -> Tensor:
    """No dimensions at all stands for every one."""
    given = [dim] if isinstance(dim, int) else dim or range(x.ndim)
    dims = sorted(d % x.ndim for d in given) if x.ndim else []
    if not dims:
        return _converted(x, result.dtype)
    kept = [d for d in range(x.ndim) if keepdim or d not in dims]
    sizes = [1 if d in dims else x.size(d) for d in kept]
    written = ["0" if d in dims else f"d{d}" for d in kept]
    return _fold(combine, result.dtype, [(x, loops(x.ndim))], sizes, written, dims)


lowers(aten.sum.default, aten.sum.dim_IntList)(functools.partial(_reduce, "sum"))
lowers(aten.prod.default, aten.prod.dim_int)(functools.partial(_reduce, "prod"))
lowers(aten.amax.default, aten.max.default)(functools.partial(_reduce, "amax"))
lowers(aten.amin.default, aten.min.default)(functools.partial(_reduce, "amin"))


@lowers(primitives.pool)
def _pool(
    result: Any, x: Tensor, kernel: list[int], stride: list[int], dilation: list[int], combine: str
) -> Tensor:
    first = x.ndim - len(kernel)
    sizes, read = x.sizes(), loops(x.ndim)
    for dim, (taps, step, gap) in enumerate(zip(kernel, stride, dilation, strict=True), first):
        span = sizes[dim] - (gap * (taps - 1) + 1)
        sizes[dim] = (span // step if isinstance(span, int) else span / step) + 1
        read[dim] = f"d{dim} * {step} + d{dim + len(kernel)} * {gap}"
    taps_loops = range(x.ndim, x.ndim + len(kernel))
    window = empty(kernel, x.dtype), [f"d{loop}" for loop in taps_loops]  # only for its sizes
    return _fold(combine, x.dtype, [(x, read), window], sizes, loops(x.ndim), taps_loops)


def _stand_in(kind: str, *operands: Tensor, **options: object) -> Tensor:
    """The last operand is the destination."""
    attributes = {name: json.dumps(value) for name, value in {"kind": kind, **options}.items()}
    values, result = [operand.value for operand in operands], operands[-1]
    return Tensor(make(STAND_IN, values, result.value.type, **attributes), result.dtype)


def write_combiner(stand_in: Any, function: Any) -> None:
    """Gives the function its body, which takes the result so far and then a new element."""
    dtype = getattr(torch, stand_in.attributes["dtype"].value.removeprefix("torch."))
    block = function.regions[0].blocks.append(*[element_type(dtype)] * 2)
    with ir.InsertionPoint(block):
        old, new = (Scalar(argument, dtype) for argument in block.arguments)
        combined = COMBINERS[stand_in.attributes["combine"].value](new, old)
        ir.Operation.create("func.return", [], [combined.value])


@lowers(primitives.scan)
def _scan(result: Any, x: Tensor, dim: int, combine: str) -> Tensor:
    wide = _converted(x, widened(x.dtype))
    room, options = empty(x.sizes(), wide.dtype), {"combine": combine, "dtype": str(wide.dtype)}
    return _converted(_stand_in("scan", wide, room, axis=dim, **options), x.dtype)


@lowers(primitives.scatter)
def _scatter(
    result: Any, x: Tensor, dim: int, index: Tensor, source: Tensor, combine: str
) -> Tensor:
    start = x if combine == "replace" else _converted(x, widened(x.dtype))
    operands = index, _converted(source, start.dtype), start
    options = {"axis": dim, "combine": combine, "dtype": str(start.dtype)}
    return _converted(_stand_in("scatter", *operands, **options), x.dtype)


@lowers(primitives.first_in_order)
def _first_in_order(result: Any, x: Tensor, dim: int, count: Size, descending: bool) -> Tensor:
    sizes = x.sizes()
    sizes[dim] = count
    options = {"axis": dim, "unsigned": not x.dtype.is_signed, "descending": bool(descending)}
    return _stand_in("sort", x, empty(sizes, torch.int64), **options)
