"""Operators on single elements."""

from typing import Any

import torch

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


@lowers("Dropout", known=[2])
def _dropout(x: Any, ratio: Any = None, is_training: Any = None, *, seed: int = 0) -> Any:
    if is_training:
        raise Refusal("Random numbers are not supported. Export the model for inference.")
    return x.clone(), lambda: torch.ones_like(x, dtype=torch.bool)
