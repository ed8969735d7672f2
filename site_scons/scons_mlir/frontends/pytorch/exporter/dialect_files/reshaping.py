"""Views, slices and broadcasts of dynamic sizes, which are worked out and checked at run time.

A trace cannot keep open what such a size means: it may be -1, a one that broadcasts, or a bound
beyond the end. torch-mlir assumes that dynamic sizes match, and checks nothing.
"""

import json
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch_mlir import ir

from ..building import index_constant, make
from ..linalg.registry import ORIGIN
from ..linalg.scalars import Scalar, element_type, require, where
from ..linalg.tensors import Size, Tensor, broadcast, generate, loop_index, loops, tensor_type
from ..refusal import Refusal

#: The sizes that the file gives a result, with None for a dynamic one.
Declared = Sequence[int | None]
#: An op for ONNX's Reshape, and the attribute by which that says how to merge and split its axes.
REGROUP, GROUPS = "ONNX.Reshape", "scons_mlir_groups"


def number(size: Any) -> Scalar:
    return Scalar.of(size, torch.int64)


def expect(condition: Scalar | bool) -> None:
    if condition is not True:
        require(Scalar.of(condition, torch.bool), f"the sizes do not fit {ORIGIN.get()}")


def axis(dim: Any, rank: int) -> int:
    if not isinstance(dim, int) or not -max(rank, 1) <= dim < max(rank, 1):
        raise Refusal(f"Its dimension must be a constant that a tensor of rank {rank} has.")
    return dim % max(rank, 1)


def _fitted(sizes: Sequence[Size], declared: Declared) -> list[Size]:
    if len(sizes) != len(declared) or any(
        isinstance(size, int) and given not in (None, size)
        for size, given in zip(sizes, declared, strict=True)
    ):
        shape = ",".join(str(size) if isinstance(size, int) else "?" for size in sizes)
        raise Refusal(f"Its result has the shape [{shape}]. Give it that type.")
    for size, given in zip(sizes, declared, strict=True):
        if given is not None and isinstance(size, Scalar):
            expect(size.eq(given))
    return [size if given is None else given for size, given in zip(sizes, declared, strict=True)]


def _cast(x: Tensor, sizes: Sequence[Size]) -> Tensor:
    return Tensor(make("tensor.cast", [x.value], tensor_type(sizes, x.dtype)), x.dtype)


def _inferred(wanted: Sequence[Size], total: Size) -> list[Size]:
    """One size may be -1."""
    others = math.prod((where(n < 0, 1, n) for n in map(number, wanted)), start=number(1))
    missing = sum((number(number(n) < 0) for n in wanted), number(0))
    rest = number(total) / others.maximum(1)
    is_valid = where(missing.eq(0), others.eq(total), (rest * others).eq(total) & (others > 0))
    for size in wanted:
        is_valid &= number(size) >= -1
    expect(is_valid & (missing <= 1))
    return [
        n if isinstance(n, int) and n >= 0 else where(number(n) < 0, rest, number(n))
        for n in wanted
    ]


def _reshaped(declared: Declared, x: Tensor, sizes: Sequence[Size]) -> Tensor:
    sizes = _fitted(sizes, declared)
    if not sizes or not x.ndim:
        return generate(sizes, x.dtype, [], lambda: x.extract([index_constant(0)] * x.ndim))
    if len(sizes) == 1:
        return flatten(declared, x, 0, -1)
    list_type = ir.RankedTensorType.get([len(sizes)], element_type(torch.int64))
    shape = make("tensor.from_elements", [number(size).value for size in sizes], list_type)
    return Tensor(make("tensor.reshape", [x.value, shape], tensor_type(sizes, x.dtype)), x.dtype)


def view(declared: Declared, x: Tensor, wanted: Sequence[Size] | Tensor, *_: Any) -> Tensor:
    wanted = wanted.sizes() if isinstance(wanted, Tensor) else wanted
    return _reshaped(declared, x, _inferred(wanted, _product(x.sizes())))


def _regroup(
    declared: Declared, x: Tensor, wanted: Sequence[Size], groups: str, allows_zero: int
) -> Tensor:
    """As a collapse and an expansion, if the groups of axes turn out to have equal sizes."""
    own, wanted, (merged, split) = x.sizes(), list(wanted), json.loads(groups)
    for dim, size in enumerate(() if allows_zero else wanted[: x.ndim]):
        is_open = isinstance(size, Scalar)
        copied = where(number(size).eq(0), number(own[dim]), size) if is_open else size or own[dim]
        wanted[dim] = copied
    sizes = _fitted(_inferred(wanted, _product(own)), declared)
    sizes = [number(n) if fixed is None else n for n, fixed in zip(sizes, declared, strict=True)]
    wholes = [_product([sizes[dim] for dim in group]) for group in split]
    x = _collapsed([n if isinstance(n, int) else None for n in wholes], x, merged)
    for whole, group, given in zip(wholes, split, x.sizes(), strict=True):
        expect(number(given).eq(whole))
        if len(free := [dim for dim in group if declared[dim] is None]) == 1:
            # From the operand, so that later passes see where it comes from.
            rest = _product([sizes[dim] for dim in group if dim not in free])
            sizes[free[0]] = number(given) / rest
    if len(split) == len(sizes):
        return x
    value = make(
        "tensor.expand_shape",
        [x.value, *(size.as_index() for size in sizes if isinstance(size, Scalar))],
        tensor_type(declared, x.dtype),
        reassociation=str(split),
        static_output_shape=_spelled(sizes),
    )
    return Tensor(value, x.dtype)


def _spelled(numbers: Sequence[Size]) -> str:
    dynamic = ir.ShapedType.get_dynamic_size()
    return f"array<i64: {', '.join(str(n if isinstance(n, int) else dynamic) for n in numbers)}>"


def unflatten(declared: Declared, x: Tensor, dim: int, wanted: Sequence[Size]) -> Tensor:
    sizes, dim = x.sizes(), axis(dim, x.ndim)
    sizes[dim : dim + 1] = _inferred(wanted, sizes[dim])
    return _reshaped(declared, x, sizes)


def _product(sizes: Sequence[Any]) -> Size:
    product: Size = math.prod(sizes)
    return product


def _collapsed(declared: Declared, x: Tensor, groups: list[list[int]]) -> Tensor:
    sizes = [_product([x.size(dim) for dim in group]) for group in groups]
    if len(groups) < x.ndim:
        type = tensor_type(sizes, x.dtype)
        merged = make("tensor.collapse_shape", [x.value], type, reassociation=str(groups))
        x = Tensor(merged, x.dtype)
    return _cast(x, _fitted(sizes, declared))


def flatten(declared: Declared, x: Tensor, start: int, end: int) -> Tensor:
    first, last = axis(start, x.ndim), axis(end, x.ndim)
    groups = [[dim] for dim in range(x.ndim)]
    groups[first : last + 1] = [list(range(first, last + 1))]
    return _collapsed(declared, x, groups)


def squeeze(declared: Declared, x: Tensor, dims: Any = None) -> Tensor:
    """The declared rank says how many of the dynamic sizes are one."""
    dims = range(x.ndim) if dims is None else dims if isinstance(dims, list) else [dims]
    sizes = x.sizes()
    chosen = {axis(dim, x.ndim) for dim in dims} & set(range(x.ndim))
    chosen = {dim for dim in chosen if isinstance(sizes[dim], Scalar) or sizes[dim] == 1}
    kept = [number(1) if d not in chosen else number(number(n).ne(1)) for d, n in enumerate(sizes)]
    expect(sum(kept, number(0)).eq(len(declared)))
    if len(declared) == x.ndim:
        return _cast(x, _fitted(sizes, declared))
    if len(declared) == x.ndim - len(chosen):
        starts = [dim for dim in range(x.ndim) if dim not in chosen]
        bounds = zip([0, *starts[1:]], [*starts[1:], x.ndim], strict=True)
        groups = [list(range(*pair)) for pair in bounds] if starts else []
        ones = _cast(x, [1 if dim in chosen else size for dim, size in enumerate(sizes)])
        return _collapsed(declared, ones, groups)
    left, position = [number(1)] * len(declared), number(0)
    for size, is_kept in zip(sizes, kept, strict=True):
        left = [where(position.eq(n), number(size), old) for n, old in enumerate(left)]
        position += is_kept
    return _reshaped(declared, x, left)


def expand(declared: Declared, x: Tensor, wanted: Sequence[Size] | Tensor, *_: Any) -> Tensor:
    sizes = wanted.sizes() if isinstance(wanted, Tensor) else list(wanted)
    if (added := len(sizes) - x.ndim) < 0:
        raise Refusal(f"It needs a size for each of the {x.ndim} dimensions of its input.")
    own, is_open = x.sizes(), False
    for dim, size in enumerate(own, added):
        if isinstance(sizes[dim], int) and sizes[dim] == -1:
            sizes[dim] = size
            continue
        given = where(number(sizes[dim]).eq(-1), number(size), number(sizes[dim]))
        expect(given.eq(size) | number(size).eq(1))
        is_open |= isinstance(size, Scalar)
        if isinstance(size, int) and size != 1:
            sizes[dim] = size
        elif isinstance(sizes[dim], Scalar):
            sizes[dim] = given
    for size in sizes:
        expect(size >= 0)
    sizes = _fitted(sizes, declared)
    if not is_open:
        return generate(sizes, x.dtype, [broadcast(x, sizes, loops(len(sizes)))], lambda e: e)

    def read() -> Scalar:
        places = (Scalar.of_index(loop_index(added + dim)) for dim in range(x.ndim))
        pairs = zip(own, places, strict=True)
        return x.extract([where(number(n).eq(1), 0, place).as_index() for n, place in pairs])

    return generate(sizes, x.dtype, [], read)


def part(declared: Declared, x: Tensor, dim: int, start: Size, count: Size, step: Size) -> Tensor:
    """It must lie inside the tensor."""
    sizes = _fitted([count if d == dim else n for d, n in enumerate(x.sizes())], declared)
    if isinstance(step, Scalar) or step < 0:

        def read() -> Scalar:
            place = [loop_index(loop) for loop in range(x.ndim)]
            place[dim] = (Scalar.of_index(place[dim]) * step + start).as_index()
            return x.extract(place)

        return generate(sizes, x.dtype, [], read)

    offset = number(start)
    open_sizes = [size.as_index() for size in sizes if isinstance(size, Scalar)]
    value = make(
        "tensor.extract_slice",
        [x.value, offset.as_index(), *open_sizes],
        tensor_type(sizes, x.dtype),
        static_offsets=_spelled([offset if d == dim else 0 for d in range(x.ndim)]),
        static_sizes=_spelled(sizes),
        static_strides=_spelled([step if d == dim else 1 for d in range(x.ndim)]),
        operandSegmentSizes=f"array<i32: 1, 1, {len(open_sizes)}, 0>",
    )
    return Tensor(value, x.dtype)


def _slice(declared: Declared, x: Tensor, dim: int, start: Any, end: Any, step: Size) -> Tensor:
    """Only ONNX has negative steps."""
    dim = axis(dim, x.ndim)
    size, stride = number(x.size(dim)), number(step)
    backwards = number(stride < 0)

    def bound(given: Any, least: Any) -> Scalar:
        place = where(number(given) < 0, size + given, number(given))
        return place.maximum(least).minimum(size - backwards)

    expect(stride.ne(0))
    first = bound(0 if start is None else start, 0)
    last = bound(size if end is None else end, -backwards)
    span = where(stride < 0, first - last, last - first)
    count = where(span > 0, (span - 1) / abs(stride).maximum(1) + 1, 0)
    return part(declared, x, dim, where(span > 0, first, 0), count, step)


def _narrow(declared: Declared, x: Tensor, dim: int, start: Any, length: Size) -> Tensor:
    dim = axis(dim, x.ndim)
    size, first = x.size(dim), number(start.extract([]) if isinstance(start, Tensor) else start)
    first = where(first < 0, first + size, first)
    expect((first >= 0) & (number(length) >= 0) & (number(length) <= size - first))
    return part(declared, x, dim, first, length, 1)


#: By the name of an operator. Each takes the declared sizes, and then the op's operands.
RESHAPINGS: dict[str, Callable[..., Tensor]] = {
    **dict.fromkeys(("view", "_unsafe_view", "view_as"), view),
    **dict.fromkeys(("reshape", "_reshape_alias", "reshape_as"), view),
    **dict.fromkeys(("expand", "expand_as", "broadcast_to"), expand),
    "Reshape": _regroup,
    "flatten": flatten,
    "unflatten": unflatten,
    "split_dim": lambda declared, x, dim, outer: unflatten(declared, x, dim, [outer, -1]),
    "squeeze": squeeze,
    "slice": _slice,
    "narrow": _narrow,
}
