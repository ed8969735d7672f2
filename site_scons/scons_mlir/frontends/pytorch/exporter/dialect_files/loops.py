"""Loops that torch-mlir would lower wrongly, as scf.while.

It ignores the condition of a loop that starts with a constant one, and the count of any other.
And MLIR fixes the size of what an scf.for carries at its first, if that is known.
"""

from typing import Any

import torch
from torch_mlir import ir

from ..building import made_by, make, ops_in
from ..linalg.scalars import Scalar
from ..linalg.tensors import Tensor
from .reading import like_of
from .values import from_torch, to_torch, uncast


def replace_loops(module: Any) -> None:
    for loop in ops_in(module, "torch.prim.Loop"):
        if loop.name == "torch.prim.Loop" and not _only_counts(loop):
            with ir.InsertionPoint(loop), loop.location:
                _as_while(loop)


def _only_counts(loop: Any) -> bool:
    _, first, *starts = loop.operands
    conditions = first, list(loop.regions[0].blocks[0])[-1].operands[0]
    constants = (made_by(each, "torch.constant.bool") for each in conditions)
    are_true = all(each is not None and each.attributes["value"].value for each in constants)
    return are_true and all(uncast(start).type == start.type for start in starts)


def _as_while(loop: Any) -> None:
    """It carries the condition, the turn and then the loop's own values."""
    count, *starts = map(from_torch, loop.operands)
    starts.insert(1, Scalar.of(0, torch.int64))
    types = [each.value.type for each in starts]
    new = ir.Operation.create("scf.while", types, [each.value for each in starts], regions=2)
    test, body = (region.blocks.append(*types) for region in new.regions)
    with ir.InsertionPoint(test):
        goes_on = make(
            "arith.andi",
            [test.arguments[0], (Scalar(test.arguments[1], torch.int64) < count).value],
        )
        ir.Operation.create("scf.condition", [], [goes_on, *test.arguments])
    old = loop.regions[0].blocks[0]
    *ops, end = old
    with ir.InsertionPoint(body):
        for argument, value in zip(old.arguments, list(body.arguments)[1:], strict=True):
            argument.replace_all_uses_with(_as_torch(value, argument.type))
        turn = Scalar(body.arguments[1], torch.int64) + 1
        for op in ops:
            body.append(op)
        condition, *carried = (from_torch(each).value for each in end.operands)
        ir.Operation.create("scf.yield", [], [condition, turn.value, *carried])
    for result, value in zip(loop.results, list(new.results)[2:], strict=True):
        result.replace_all_uses_with(_as_torch(value, result.type))
    loop.erase()


def _as_torch(value: Any, type: Any) -> Any:
    like = like_of(type)
    return to_torch((Scalar if like.sizes is None else Tensor)(value, like.dtype), type)
