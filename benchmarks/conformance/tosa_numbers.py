"""TOSA's element types in NumPy. Floats are held as float64, and integers as int64."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

Array = Any

#: The bits of the fraction, and the least and greatest exponents.
FORMATS = {"f16": (10, -14, 15), "bf16": (7, -126, 127), "f32": (23, -126, 127)}


@dataclass(eq=False)
class Tensor:
    """An input, or what the specification says of an op's result."""

    #: A float result is not rounded yet.
    data: Array
    type: str
    #: How far a float may be from `data`. It is 0 where only the nearest float will do.
    error: Array = 0.0
    #: False where the specification calls the result unpredictable.
    defined: Array = True
    #: Whether a zero must have the right sign.
    signed_zeros: bool = True
    is_constant: bool = False
    op: str = ""
    operands: list["Tensor"] = field(default_factory=list)
    attributes: dict[str, Any] = field(default_factory=dict)
    #: Which of the op's results it is.
    position: int = 0

    @property
    def values(self) -> Array:
        return rounded(self.data, self.type) if self.type in FORMATS else self.data


def bits(type: str) -> int:
    return int(type.lstrip("buif"))


def limits(type: str) -> tuple[int, int]:
    count = 2 ** bits(type)
    return (0, count - 1) if type == "i1" or type[0] == "u" else (-count // 2, count // 2 - 1)


def wrapped(numbers: Array, type: str) -> Array:
    """The low bits."""
    low, _ = limits(type)
    return numbers if bits(type) == 64 else (numbers - low) % 2 ** bits(type) + low


def largest(type: str) -> float:
    fraction, _, top = FORMATS[type]
    return float((2 - 2.0**-fraction) * 2.0**top)


def ulp(numbers: Array, type: str) -> Array:
    fraction, bottom, _ = FORMATS[type]
    exponents = np.where(numbers == 0, bottom, np.frexp(numbers)[1] - 1)
    return 2.0 ** (np.maximum(exponents, bottom) - fraction)


def rounded(numbers: Array, type: str) -> Array:
    nearest = np.rint(numbers / ulp(numbers, type)) * ulp(numbers, type)
    return np.where(abs(nearest) > largest(type), np.copysign(np.inf, nearest), nearest)


def stored(tensor: Tensor) -> Array:
    """As an executable reads it."""
    type = tensor.type
    if type in FORMATS:
        return np.asarray(tensor.data, np.float16 if type == "f16" else np.float32)
    return np.asarray(tensor.data, bool if type == "i1" else f"{type[0]}{bits(type) // 8}")


def mistakes(result: Array, expected: Tensor) -> Array:
    """Which elements the specification does not allow."""
    if expected.type not in FORMATS:
        return (result.astype(np.int64) != expected.data) & expected.defined
    result, exact = result.astype(np.float64), expected.data
    error = np.where(np.isfinite(exact), expected.error, 0)
    low, high = (rounded(exact + side * error, expected.type) for side in (-1, 1))
    is_flushed = (result == 0) & (abs(exact) < 2.0 ** FORMATS[expected.type][1])
    right = ((low <= result) & (result <= high)) | is_flushed
    if expected.signed_zeros:
        right &= (exact != 0) | (np.signbit(result) == np.signbit(exact))
    return ~np.where(np.isnan(exact), np.isnan(result), right) & expected.defined
