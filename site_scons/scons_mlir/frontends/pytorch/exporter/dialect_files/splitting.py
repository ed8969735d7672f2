"""Splits of dynamic sizes. Only the users of the list say how many parts there should be."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch_mlir import ir

from ..linalg.scalars import Scalar, where
from ..linalg.tensors import Size, Tensor
from ..refusal import Refusal
from .reading import Call, Input, like_of
from .reshaping import Declared, axis, expect, number, part, squeeze
from .values import from_torch, to_torch

_UNPACK, _ITEM = "torch.prim.ListUnpack", "torch.aten.__getitem__.t"


@dataclass
class Parts:
    count: Size
    #: From the declared sizes and a position that is in range.
    take: Callable[[Declared, Scalar], Tensor]


def _with_sizes(x: Tensor, lengths: list[Size], dim: int) -> Parts:
    dim = axis(dim, x.ndim)
    for length in lengths:
        expect(length >= 0)
    expect(sum(map(number, lengths), number(0)).eq(x.size(dim)))

    def take(declared: Declared, position: Scalar) -> Tensor:
        start = count = number(0)
        for n, length in enumerate(map(number, lengths)):
            start += where(position > n, length, 0)
            count = where(position.eq(n), length, count)
        return part(declared, x, dim, start, count, 1)

    return Parts(len(lengths), take)


def _split(x: Tensor, length: Any, dim: int, if_empty: Size = 1) -> Parts:
    if isinstance(length, list):
        return _with_sizes(x, length, dim)
    dim = axis(dim, x.ndim)
    size, length = number(x.size(dim)), number(length)
    expect((length > 0) | (length.eq(0) & size.eq(0)))

    def take(declared: Declared, position: Scalar) -> Tensor:
        start = position * length
        return part(declared, x, dim, start, length.minimum(size - start), 1)

    return Parts(where(size.eq(0), if_empty, (size - 1) / length.maximum(1) + 1), take)


def _chunk(x: Tensor, count: Size, dim: int) -> Parts:
    expect(count > 0)
    size = number(x.size(axis(dim, x.ndim)))
    return _split(x, (size + count - 1) / number(count).maximum(1), dim, count)


def _unbind(x: Tensor, dim: int) -> Parts:
    dim = axis(dim, x.ndim)

    def take(declared: Declared, position: Scalar) -> Tensor:
        return squeeze(declared, part([None] * x.ndim, x, dim, position, 1, 1), dim)

    return Parts(x.size(dim), take)


#: By the name of an operator. Each takes the op's operands.
SPLITS: dict[str, Callable[..., Parts]] = {
    **dict.fromkeys(("split", "split_with_sizes"), _split),
    "chunk": _chunk,
    "unbind": _unbind,
}


def is_taken_apart(result: Any, call: Call) -> bool:
    """If not, a trace must be able to count the parts."""
    if all(use.owner.operation.name in (_UNPACK, _ITEM) for use in result.uses):
        return True
    sizes, (_, how, *_) = call.inputs[0].sizes or (), call.arguments
    is_open = sizes[axis(call.arguments[-1], len(sizes))] is None or isinstance(how, Input)
    if is_open and not isinstance(how, list):
        raise Refusal("The number of its parts is not fixed. Unpack the list, or use slices.")
    return False


def replace_users(result: Any, parts: Parts) -> None:
    count = number(parts.count)
    for user in [use.owner.operation for use in result.uses]:
        with ir.InsertionPoint(user):
            if user.name == _UNPACK:
                expect(count.eq(len(user.results)))
                positions = list(map(number, range(len(user.results))))
            else:
                given = from_torch(user.operands[1])
                positions = [where(given < 0, given + count, given)]
                expect((positions[0] >= 0) & (positions[0] < count))
            for old, position in zip(user.results, positions, strict=True):
                made = parts.take(like_of(old.type).sizes or (), position)
                old.replace_all_uses_with(to_torch(made, old.type))
        user.erase()
