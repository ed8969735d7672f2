"""What an op computes. Most are PyTorch's operator, but torch-mlir stretches some."""

import functools
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch.utils import _pytree as pytree

from ..decompositions.registry import RULES
from ..dtypes import NUMBERS
from ..refusal import Refusal
from . import quantized
from .onnx import registry, stretched
from .reading import Call, Input, Like, find_operator
from .reshaping import REGROUP

_DTYPES = {number: dtype for dtype, number in NUMBERS.items()}
_DTYPES |= {12: torch.int8, 13: torch.uint8, 14: torch.int32}  # ONNX casts to the quantised ones
_FORMATS = (
    torch.contiguous_format,
    torch.preserve_format,
    torch.channels_last,
    torch.channels_last_3d,
)
_AVERAGE_POOLS = ("aten.avg_pool1d", "aten.avg_pool2d", "aten.avg_pool3d")
_RESIZING = ("nearest", "nearest-exact", "linear", "bilinear", "bicubic", "trilinear", "area")


def _item(like: Like, x: Any) -> Any:
    return x.to(like.dtype).item()


def _box(like: Like, number: Any, *_: Any) -> Any:
    return torch.scalar_tensor(number, dtype=like.dtype)


def _from_list(like: Like, given: Any, *_: Any) -> Any:
    if not isinstance(given, list):
        return _box(like, given)
    parts = [_from_list(like, each) for each in given]
    return torch.stack(parts) if parts else torch.zeros(0, dtype=like.dtype)


def _divide(like: Like, a: Any, b: Any) -> Any:
    """ONNX divides integers with this op."""
    is_whole = not (like.dtype.is_floating_point or like.dtype.is_complex)
    return torch.div(a, b, rounding_mode="trunc" if is_whole else None)


def _interpolate(like: Like, x: Any, size: Any, factors: Any, mode: str, *options: Any) -> Any:
    aligned, recomputes, antialias = options
    if mode not in _RESIZING:
        return stretched.resize(like, x, size, factors, mode, aligned)
    return F.interpolate(x, size, factors, mode, aligned or None, recomputes or None, antialias)


def _average_pool(name: str, _: Like, x: Any, *arguments: Any) -> Any:
    """ONNX's has more strides or pads than PyTorch's."""
    rank, (strides, pads) = int(name[-2]), arguments[1:3]
    if len(strides) > rank or len(pads) > rank:
        return stretched.average_pool(x, *arguments)
    return find_operator(name)(x, *arguments)


def _dropout(_: Like, x: Any, rate: Any, is_training: bool) -> Any:
    """ONNX's rate is no constant."""
    return torch.dropout(x, rate, True) if is_training else x


def _one_hot(_: Like, x: Any, count: Any) -> Any:
    """PyTorch's own takes only a constant count."""
    return (F.one_hot if isinstance(count, int) else RULES[torch.ops.aten.one_hot.default])(
        x, count
    )


def _strided(*_: Any) -> Any:
    raise Refusal(
        "The dialect does not say how its input is stored. Use slices, unfold or indices."
    )


#: Each takes what its result is like, and then the op's operands.
_SPECIAL: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("aten.item", "aten.IntImplicit", "aten.FloatImplicit"), _item),
    **dict.fromkeys(("aten.Int.Tensor", "aten.Float.Tensor", "aten.Bool.Tensor"), _item),
    **dict.fromkeys(("aten.div.Tensor", "aten.div.Scalar"), _divide),
    **dict.fromkeys(("aten.as_strided", "aten.as_strided_copy"), _strided),
    **{name: functools.partial(_average_pool, name) for name in _AVERAGE_POOLS},
    "aten.dropout": _dropout,
    "aten._index_put_impl": lambda _, *given: torch.ops.aten.index_put(*given[:4]),
    "aten.one_hot": _one_hot,
    "aten.tensor": _from_list,
    "prim.NumToTensor.Scalar": _box,
    **dict.fromkeys(("aten.tensor.int", "aten.tensor.float", "aten.tensor.bool"), _box),
    stretched.RESIZE: _interpolate,
    **quantized.OPERATORS,
    **{registry.OWN + kind: registry.evaluate for kind in registry.LOWERINGS},
    REGROUP: lambda like, x, *_: x.reshape([-1 if n is None else n for n in like.sizes]),
}


def is_known(name: str) -> bool:
    return name in _SPECIAL or find_operator(name) is not None


def is_special(name: str) -> bool:
    return name in _SPECIAL


def evaluate(call: Call, *inputs: Any) -> list[Any]:
    """The results, with those in a list one by one."""
    if call.is_channels_last:
        inputs = (inputs[0].movedim(1, -1).contiguous().movedim(-1, 1), *inputs[1:])
    results, first = apply(call, inputs), call.results[0]
    if first is None or first.sizes is None:
        return results
    own = results[0].dtype
    promotes = first.dtype.is_signed or first.dtype == torch.uint8
    if promotes and own != first.dtype == torch.promote_types(own, first.dtype):  # an accumulator
        wider = (x.to(first.dtype) if getattr(x, "dtype", None) == own else x for x in inputs)
        results = apply(call, tuple(wider))
    return [_fitted(*pair) for pair in zip(results, call.results, strict=True)]


def apply(call: Call, inputs: tuple[Any, ...]) -> list[Any]:
    given = pytree.tree_map_only(Input, lambda each: inputs[each.position], call.arguments)
    if special := _SPECIAL.get(call.name):
        return list(pytree.tree_leaves(special(call.results[0], *given)))
    operator, arguments, options = find_operator(call.name), [], {}
    for parameter, value in zip(operator._schema.arguments, given, strict=False):
        is_dtype = "ScalarType" in str(parameter.real_type) and value is not None
        argument = _DTYPES[value] if is_dtype else value
        if "MemoryFormat" in str(parameter.real_type) and value is not None:
            argument = _FORMATS[value]
        if parameter.kwarg_only:
            options[parameter.name] = argument
        else:
            arguments.append(argument)
    if operator.namespace == "prims":  # PyTorch cannot trace their views
        operator = RULES.get(operator, operator)
    return list(pytree.tree_leaves(operator(*arguments, **options)))


def _fitted(result: Any, like: Like | None) -> Any:
    if like is None or like.sizes is None:
        return result
    if result.ndim != len(like.sizes):  # the conversion from ONNX is loose with sizes of one
        result = result.reshape([-1 if size is None else size for size in like.sizes])
    for size, declared in zip(result.shape, like.sizes, strict=True):
        if declared is not None:
            torch._check(size == declared, lambda: f"Its result has the shape {list(result.shape)}")
    return result.to(like.dtype)
