"""Follows strides from the ops that set them, as PyTorch's nearest resizing depends on them."""

import contextlib
from typing import Any

import torch
from torch._prims_common import is_channels_last_contiguous
from torch._subclasses import FakeTensorMode
from torch_mlir import ir

from ..building import make, ops_in
from ..lowering import name_of
from .arithmetic import constant_integer
from .meanings import apply
from .reading import CHANNELS_LAST, Like, read_call

_RESIZINGS = ("torch.aten.upsample_nearest", "torch.aten._upsample_nearest", "torch.aten.__interp")
_PRESERVE_FORMAT = 1
#: Stands for every dynamic size and number.
_TYPICAL = 8


def keep_memory_formats(module: Any) -> None:
    """torch-mlir folds a clone away whatever format it asks for."""
    for op in ops_in(module, "torch.aten.clone") if _resizes(module) else ():
        if constant_integer(op.operands[1]) not in (None, _PRESERVE_FORMAT):
            with ir.InsertionPoint(op), op.location:
                op.operands[0] = make("torch.aten.contiguous", list(op.operands), op.result.type)


def mark_channels_last(module: Any) -> None:
    """On each resizing of such a tensor. Arguments and literals are contiguous."""
    if not (resizings := _resizes(module)):
        return
    strided: dict[Any, Any] = {}
    with FakeTensorMode(allow_non_fake_inputs=True):
        for op in ops_in(module, "torch.aten.", "torch.operator", "torch.tensor_static_info_cast"):
            strided |= zip(op.results, _results(op, strided), strict=False)
    for op in resizings:
        if (x := strided.get(op.operands[0])) is not None and is_channels_last_contiguous(x):
            op.attributes[CHANNELS_LAST] = ir.UnitAttr.get()


def _resizes(module: Any) -> list[Any]:
    ops = ops_in(module, "torch.aten.", "torch.operator")
    return [op for op in ops if f"torch.{name_of(op)}".startswith(_RESIZINGS)]


def _results(op: Any, strided: dict[Any, Any]) -> list[Any]:
    if op.name == "torch.tensor_static_info_cast":
        return [strided.get(op.operands[0])]
    with contextlib.suppress(Exception):  # the op may be unknown, or not suit the typical sizes
        call = read_call(op)
        given = zip(map(strided.get, call.values), call.inputs, strict=True)
        results = apply(call, tuple(_stand_in(like) if x is None else x for x, like in given))
        return [x if torch.is_tensor(x) else None for x in results]
    return []


def _stand_in(like: Like) -> Any:
    if like.sizes is None:
        return {torch.int64: int, torch.float64: float, torch.bool: bool}[like.dtype](_TYPICAL)
    return torch.empty([_TYPICAL if n is None else n for n in like.sizes], dtype=like.dtype)
