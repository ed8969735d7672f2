"""Replaces each quantized tensor by its integers, and gives its scale to the ops that use it."""

import functools
import re
from collections.abc import Callable
from typing import Any

import torch
from torch_mlir import ir

from .. import primitives
from ..building import make, ops_in
from ..decompositions.registry import along, wide
from ..lowering import name_of
from .reading import Like, OpRefusal
from .values import integer

#: On an op that quantizes as ONNX does.
DIVIDES = "scons_mlir.divides"
_QUANTIZED = re.compile(r"!torch\.q(u?)int(\d+)")
_DEQUANTIZE = ("aten.dequantize.self", "aten.dequantize.tensor")
#: ONNX's quantized products come as these, and mean them of the integers less their zero points.
_ON_CENTRED = ("aten.mm", "aten.bmm", "aten.matmul", "aten.convolution", "aten.pad")


def remove_quantized_types(module: Any) -> None:
    #: By a value that now holds integers: its scale, its zero point and their axis.
    parameters: dict[Any, list[Any]] = {}
    for op in ops_in(module, "torch.", "func.return"):
        types = (str(each.type) for each in (*op.operands, *op.results))
        if any(each in parameters for each in op.operands) or any(map(_QUANTIZED.search, types)):
            with ir.InsertionPoint(op), op.location:
                _replace(op, parameters)


def _replace(op: Any, parameters: dict[Any, list[Any]]) -> None:
    name, (first, *others) = name_of(op), op.operands or [None]
    if name.startswith(("aten.quantize_per_", "aten._make_per_")):
        axis = others[2] if "per_channel" in name else integer(0)
        if name.startswith("aten._make"):
            made = _operator("same", [first], _plain(op.result.type))
        else:
            how = "quantize_by_division" if DIVIDES in op.attributes else "quantize"
            made = _operator(how, [first, *others[:2], axis], _plain(op.result.type))
        parameters[made] = [*others[:2], axis]
    elif name == "tensor_static_info_cast":
        made = make(op.name, [first], _plain(op.result.type))
        if first in parameters:
            parameters[made] = parameters[first]
    elif name == "aten.int_repr" and first in parameters:
        made = _operator("same", [first], op.result.type)
    elif name in _DEQUANTIZE and first in parameters:
        made = _operator("dequantize", [first, *parameters[first]], op.result.type)
    elif name == "aten.size.int" and first in parameters:
        return
    elif name in _ON_CENTRED and _is_from_onnx(op):
        for position, given in enumerate(op.operands):
            if given in parameters:
                operands = [given, integer(1), *parameters[given][1:]]
                op.operands[position] = _operator("dequantize", operands, _in_32_bits(given.type))
        op.result.set_type(_in_32_bits(op.result.type))
        return
    else:
        raise OpRefusal(
            op, "It takes or gives a quantized tensor. Use dequantize or int_repr before it."
        )
    op.result.replace_all_uses_with(made)
    op.erase()


def _is_from_onnx(op: Any) -> bool:
    """PyTorch's own pad keeps the scale, and its products take no quantized tensors."""
    if name_of(op) == "aten.pad":
        return all(use.owner.name == "torch.aten.convolution" for use in op.result.uses)
    return str(op.result.type).endswith(("si32>", "qint32>"))


def _operator(name: str, operands: list[Any], type: Any) -> Any:
    attributes = {"name": ir.StringAttr.get(f"scons_mlir.{name}")}
    return ir.Operation.create("torch.operator", [type], operands, attributes).result


def _plain(type: Any) -> Any:
    return ir.Type.parse(_QUANTIZED.sub(lambda found: f"{found[1] or 's'}i{found[2]}", str(type)))


def _in_32_bits(type: Any) -> Any:
    return ir.Type.parse(f"{str(type).rpartition(',')[0]},si32>")


def _for_axis(parameter: Any, axis: int, x: Any) -> Any:
    """A scale or a zero point is one number, or one for each channel."""
    is_for_channels = torch.is_tensor(parameter) and parameter.ndim
    return along(parameter, axis, x.ndim) if is_for_channels else parameter


def _quantize(divides: bool, like: Like, x: Any, scale: Any, zero: Any, axis: int) -> Any:
    """Each of the three ways rounds ties differently."""
    x, given = wide(x), (_for_axis(each, axis, x) for each in (scale, zero))
    scale, zero = (n.to(x.dtype) if torch.is_tensor(n) else x.new_full([], n) for n in given)
    if divides:
        steps = (x / scale).round() + zero
    elif scale.ndim or like.dtype.itemsize > 1:
        steps = (x * (1 / scale) + zero).round()
    else:
        steps = primitives.fma(x, 1 / scale, zero).round()
    steps = steps.double() if like.dtype.itemsize > 2 else steps  # f32 cannot hold the limits
    limits = torch.iinfo(like.dtype)
    return steps.clamp(limits.min, limits.max).to(like.dtype)


def _dequantize(like: Like, x: Any, scale: Any, zero: Any, axis: int) -> Any:
    centred = (x.long() if x.dtype.itemsize > 2 else x.int()) - _for_axis(zero, axis, x)
    return (centred * _for_axis(scale, axis, x)).to(like.dtype)


#: What the ops that replace the quantized ones compute.
OPERATORS: dict[str, Callable[..., Any]] = {
    "scons_mlir.same": lambda _, x: x.clone(),
    "scons_mlir.quantize": functools.partial(_quantize, False),
    "scons_mlir.quantize_by_division": functools.partial(_quantize, True),
    "scons_mlir.dequantize": _dequantize,
}
