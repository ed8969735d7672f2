"""Shapes need constants folded. PyTorch does that here, as torch-mlir's folds change results.

They take floats in f64 and unsigned bytes as signed, and round a floor division towards zero. No
option turns them off, so while its passes run, operands go through an op that it cannot fold.
"""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch_mlir import ir

from ..building import made_by, make, ops_in
from ..lowering import name_of, run_passes
from .arithmetic import constant_integer, fold_divisions
from .meanings import evaluate
from .reading import read_call
from .values import cast, integer, uncast

_HIDES = "scons_mlir.hides"
_MOST_ELEMENTS = 64
#: On int64 these are folded rightly, and torch-mlir follows dynamic sizes through them.
_RIGHT_FOR_SIZES = {"add", "sub", "mul", "eq", "where", "item", "to", "select", "index_select"}
_FOLDED = {
    *_RIGHT_FOR_SIZES,
    *("rsub", "div", "floor_divide", "remainder", "neg", "pow", "log", "masked_fill", "any"),
    *("ne", "lt", "le", "gt", "ge", "floor", "ceil", "round", "trunc", "convert_element_type"),
    *("Int", "Float", "IntImplicit", "FloatImplicit", "ScalarImplicit"),
}


def simplify(module: Any, pipeline: str) -> None:
    """Runs it until that gives nothing more to fold, and no more ops turn out to be on sizes."""
    _fold(module)
    while True:
        with hiding_constants(module):
            run_passes(module, pipeline)
            hidden = [use.owner for op in _barriers(module) for use in op.result.uses]
            has_freed = any(_is_on_sizes(op) for op in hidden)
        if not _fold(module) and not has_freed:
            return


@contextlib.contextmanager
def hiding_constants(module: Any, of_integers: bool = True) -> Iterator[None]:
    for op in _foldable(module):
        if not _is_on_sizes(op) and not _may_alias(op):
            for position, operand in enumerate(op.operands):
                if _is_tensor(operand):
                    _hide(op, position, "torch.aten.lift_fresh_copy", operand)
    for op in ops_in(module, "torch.aten.floordiv.int") if of_integers else ():
        with ir.InsertionPoint(op), op.location:
            type = ir.Type.parse("!torch.list<int>")
            alone = make("torch.prim.ListConstruct", [op.operands[1]], type)
        _hide(op, 1, "torch.prim.max.self_int", alone)
    yield
    for op in _barriers(module):
        (given,) = op.operands
        with ir.InsertionPoint(op), op.location:
            shown = given if _is_tensor(given) else given.owner.operands[0]
            op.result.replace_all_uses_with(_shown(shown, op.result.type))
        op.erase()


def _shown(value: Any, type: Any) -> Any:
    """torch-mlir may have given a barrier another kind of tensor than its operand."""
    kinds = [str(each).partition("<")[0] for each in (value.type, type)]
    if kinds[0] != kinds[1]:
        converted = ir.Type.parse(str(value.type).replace(kinds[0], kinds[1]))
        value = make(f"torch.copy.to_{kinds[1].removeprefix('!torch.')}", [value], converted)
    return cast(value, type)


def _hide(op: Any, position: int, barrier: str, operand: Any) -> None:
    with ir.InsertionPoint(op), op.location:
        hidden = make(barrier, [operand], op.operands[position].type, **{_HIDES: "unit"})
    op.operands[position] = hidden


def _barriers(module: Any) -> list[Any]:
    ops = ops_in(module, "torch.aten.lift_fresh_copy", "torch.prim.max.self_int")
    return [op for op in ops if _HIDES in op.attributes]


def _foldable(module: Any) -> list[Any]:
    ops = ops_in(module, "torch.aten.", "torch.prims.")
    return [op for op in ops if _kind(op) in _FOLDED and any(map(_is_tensor, op.operands))]


def _kind(op: Any) -> str:
    return [*name_of(op).split("."), ""][1]


def _is_tensor(value: Any) -> bool:
    return str(value.type).startswith(("!torch.vtensor", "!torch.tensor"))


def _may_alias(op: Any) -> bool:
    """A barrier copies, so a write to the result would miss the operand."""
    return _kind(op) in ("select", "to") and str(op.operands[0].type).startswith("!torch.tensor")


def _is_on_sizes(op: Any) -> bool:
    if (kind := _kind(op)) not in _RIGHT_FOR_SIZES:
        return False
    if kind == "select" and (constant_integer(op.operands[2]) or 0) < 0:
        return False
    values = list(op.operands)[kind == "where" :] + list(op.results) * (kind != "eq")
    return all(str(each.type).endswith(",si64>") for each in values if _is_tensor(each))


def _fold(module: Any) -> bool:
    """Whether it found anything."""
    has_folded = fold_divisions(module)
    for op in _foldable(module):
        if (result := _computed(op)) is None:
            continue
        with ir.InsertionPoint(op), op.location:
            op.result.replace_all_uses_with(_constant(result, op.result.type))
        op.erase()
        has_folded = True
    return has_folded


def _computed(op: Any) -> Any:
    """None unless its operands are small constants. An error is left for run time."""
    with contextlib.suppress(Exception):
        call = read_call(op)
        (result,) = evaluate(call, *map(_literal, call.values))
        if not torch.is_tensor(result):
            return result
        return result.numpy().copy() if 0 < result.numel() <= _MOST_ELEMENTS else None
    return None


def _literal(value: Any) -> Any:
    attribute = made_by(uncast(value), "torch.vtensor.literal").attributes["value"]
    if math.prod(attribute.type.shape) > _MOST_ELEMENTS:
        raise ValueError
    if str(attribute.type.element_type) == "i1":
        return torch.tensor(list(attribute)).view(attribute.type.shape)
    return torch.from_numpy(np.array(attribute))


def _constant(result: Any, type: Any) -> Any:
    if not isinstance(result, np.ndarray):
        if isinstance(result, float):
            return make("torch.constant.float", [], type, value=str(ir.FloatAttr.get_f64(result)))
        return integer(result)
    if result.dtype == bool:
        tensor = ir.RankedTensorType.get(result.shape, ir.IntegerType.get_signless(1))
        attribute = ir.DenseElementsAttr.get(
            [ir.BoolAttr.get(bool(n)) for n in result.flat], tensor
        )
    else:
        attribute = ir.DenseElementsAttr.get(result, signless=False)
    own = ir.Type.parse(f"!torch.vtensor<{list(result.shape)},{attribute.type.element_type}>")
    literal = ir.Operation.create("torch.vtensor.literal", [own], [], {"value": attribute})
    return cast(literal.result, type)
