"""Operators on single elements, and along one axis."""

from typing import Any

import torch

from ...decompositions.registry import positions, wide
from ...refusal import Refusal
from .quantization import DTYPES
from .registry import lowers

lowers("Expm1")(lambda x: x.expm1())
lowers("Log1p")(lambda x: x.log1p())


@lowers("Cast", to=[4, 12, 13])  # the unsigned types of 16 bits and more
def _cast(x: Any, *, to: int, **_: Any) -> Any:
    return x.to(DTYPES[to])


@lowers("BitCast")
def _bit_cast(x: Any, *, to: int) -> Any:
    if torch.bool in (x.dtype, DTYPES[to]):  # which takes one bit here
        return x.to(DTYPES[to])
    return x.view(DTYPES[to])


@lowers("CumProd", known=[1])
def _running_product(x: Any, axis: Any, **options: int) -> Any:
    return _scan(torch.cumprod, 1, x, axis, **options)


@lowers("CumSum", known=[1])
def _running_sum(x: Any, axis: Any, **options: int) -> Any:
    return _scan(torch.cumsum, 0, x, axis, **options)


def _scan(scan: Any, neutral: int, x: Any, axis: Any, exclusive: int = 0, reverse: int = 0) -> Any:
    axis = axis[0] if isinstance(axis, list) else axis
    x = x.flip(axis) if reverse else x
    if exclusive:
        x = torch.where(positions(x, axis) > 0, x.roll(1, axis), neutral)
    totals = scan(x, axis, dtype=x.dtype)
    return totals.flip(axis) if reverse else totals


@lowers("LogCumSumExp")
def _running_log_sum(x: Any, *, axis: int = 0) -> Any:
    return x.logcumsumexp(axis)


@lowers("Dropout", known=[2])
def _dropout(x: Any, ratio: Any = None, is_training: Any = None, *, seed: int = 0) -> Any:
    if is_training:
        raise Refusal("Random numbers are not supported. Export the model for inference.")
    return x.clone(), lambda: torch.ones_like(x, dtype=torch.bool)


def _less_greatest(x: Any, axis: int) -> Any:
    return wide(x) - wide(x).amax(axis, keepdim=True)


@lowers("Softmax")
def _softmax(x: Any, *, axis: int = -1) -> Any:
    """PyTorch's pads a dynamic axis in case it is empty, which hides an attention."""
    powers = _less_greatest(x, axis).exp()
    return (powers / powers.sum(axis, keepdim=True)).to(x.dtype)


@lowers("LogSoftmax")
def _log_softmax(x: Any, *, axis: int = -1) -> Any:
    """The greatest term is left out of the sum, so that the others keep their digits."""
    gaps = _less_greatest(x, axis)
    others = gaps.exp().where(gaps != 0, 0).sum(axis, keepdim=True)
    ties = (gaps == 0).to(gaps.dtype).sum(axis, keepdim=True) - 1
    return (gaps - (others + ties).log1p()).to(x.dtype)
