"""Quantization, and products of integers. torch-mlir has only some of their forms."""

from typing import Any

import torch

from ...decompositions.registry import along, take_along, wide
from ...refusal import Refusal
from .registry import lowers
from .windows import convolution

#: By ONNX's number for it.
DTYPES = {
    **{1: torch.float32, 10: torch.float16, 11: torch.float64, 16: torch.bfloat16},
    **{3: torch.int8, 5: torch.int16, 6: torch.int32, 7: torch.int64, 9: torch.bool},
    **{2: torch.uint8, 4: torch.uint16, 12: torch.uint32, 13: torch.uint64},
}


def _spread(parameter: Any, x: Any, axis: int, block_size: int = 0) -> Any:
    """A scale or a zero point is for the tensor, for each place on an axis, or for each block."""
    if block_size:
        return take_along(parameter, axis, torch.arange(x.shape[axis]) // block_size)
    return parameter.reshape([]) if parameter.numel() == 1 else along(parameter, axis, x.ndim)


def _saturated(steps: Any, zero: Any, dtype: Any) -> Any:
    limits = torch.iinfo(dtype)
    return (
        (wide(steps).round() + zero).clamp(limits.min, limits.max).int().to(dtype)
    )  # vectors lack i64


@lowers("QuantizeLinear")
def _quantize(
    x: Any,
    scale: Any,
    zero: Any = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,  # only for 8-bit floats
) -> Any:
    if output_dtype and output_dtype not in DTYPES:
        raise Refusal("Its results have a type that is not supported. Use 8 or 16-bit integers.")
    dtype = DTYPES.get(output_dtype, torch.uint8) if zero is None else zero.dtype
    exact = DTYPES.get(precision, scale.dtype if scale.is_floating_point() else torch.float32)
    steps = x.to(exact) / _spread(scale, x, axis, block_size).to(exact)
    zero = 0 if zero is None else _spread(zero, x, axis, block_size).float()
    return _saturated(steps, zero, dtype)


@lowers("DequantizeLinear")
def _dequantize(
    x: Any,
    scale: Any,
    zero: Any = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Any:
    steps = x.int() if zero is None else x.int() - _spread(zero, x, axis, block_size).int()
    product = steps.float() * _spread(scale, x, axis, block_size).float()
    return product.to(DTYPES.get(output_dtype, scale.dtype))


@lowers("DynamicQuantizeLinear")
def _quantize_dynamically(x: Any) -> Any:
    least, most = x.amin().clamp_max(0), x.amax().clamp_min(0)
    scale = torch.where(least == most, 1, (most - least) / 255)
    zero = _saturated(-least / scale, 0, torch.uint8)
    return _saturated(x / scale, zero.float(), torch.uint8), scale, zero


def _for_rows(parameter: Any) -> Any:
    if parameter.numel() == 1:
        return parameter.reshape([])
    return parameter[:, None] if parameter.ndim == 1 else parameter


def _for_columns(parameter: Any) -> Any:
    return parameter.reshape([]) if parameter.numel() == 1 else parameter


@lowers("MatMulInteger")
def _product(a: Any, b: Any, a_zero: Any = None, b_zero: Any = None, *, bound: int = 0) -> Any:
    """`bound` is not ONNX's. It shows later stages that `b` is no larger."""
    b = b.clamp(-bound, bound) if bound else b
    left = a.int() if a_zero is None else a.int() - _for_rows(a_zero).int()
    right = b.int() if b_zero is None else b.int() - _for_columns(b_zero).int()
    return left @ right


@lowers("QLinearMatMul")
def _scaled_product(
    a: Any, a_scale: Any, a_zero: Any, b: Any, b_scale: Any, b_zero: Any, scale: Any, zero: Any
) -> Any:
    factor = _for_rows(a_scale).float() * _for_columns(b_scale).float() / _for_rows(scale).float()
    return _saturated(_product(a, b, a_zero, b_zero) * factor, _for_rows(zero).float(), zero.dtype)


@lowers("ConvInteger")
def _convolution(x: Any, w: Any, x_zero: Any = None, w_zero: Any = None, **window: Any) -> Any:
    image = x.int() if x_zero is None else x.int() - x_zero.reshape([]).int()
    filters = w.int() if w_zero is None else w.int() - _spread(w_zero, w, 0).int()
    return convolution(image, filters, **window)


@lowers("QLinearConv")
def _scaled_convolution(
    x: Any,
    x_scale: Any,
    x_zero: Any,
    w: Any,
    w_scale: Any,
    w_zero: Any,
    scale: Any,
    zero: Any,
    bias: Any = None,
    **window: Any,
) -> Any:
    sums = _convolution(x, w, x_zero, w_zero, **window)
    sums = sums if bias is None else sums + along(bias, 1, x.ndim)
    factor = x_scale.reshape([]) * _spread(w_scale, x, 1) / scale.reshape([])
    return _saturated(sums * factor, zero.reshape([]).float(), zero.dtype)
