"""Whether results are PyTorch's."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from .cases import Call, is_elementwise

#: By type: the relative error, and the absolute errors of an elementwise operator and of others.
_TOLERANCES = {
    torch.float64: (1e-7, 1e-9, 1e-7),
    torch.float32: (2e-5, 1e-6, 1e-4),
    torch.float16: (4e-3, 1e-4, 4e-3),
    torch.bfloat16: (3e-2, 1e-3, 3e-2),
}
_UNINITIALISED = re.compile(r"(new_)?empty.*")
#: Which of two equal elements these take differs among PyTorch's own kernels.
_EITHER_ZERO = re.compile(r"f?(max|min)(imum|\.binary)?|clamp.*")
#: Their second result is a running mean, in which an infinity becomes NaN unless it comes last.
_RUNNING_MEANS = re.compile(r"(var|std)_mean.*|native_(group|layer)_norm")
#: These are rounded as PyTorch's kernels do it, so its result in f64 is no alternative.
_ROUNDED_ALIKE = re.compile(r"pow|__rpow__|.*(interpolate|upsample).*(linear|cubic).*")
_EITHER_PLACE = re.compile(r"topk|kthvalue|(nan)?median|mode")


@dataclass
class Trial:
    """Inputs, and what PyTorch computes from them."""

    inputs: list[Any]
    expected: list[Any]
    #: With every float widened to f64. An element may be near either result.
    precise: list[Any]


def prepare(call: Call, values: str) -> Trial:
    """If PyTorch rejects the values, the ordinary ones stand in."""
    try:
        expected = call(*call.inputs(values))
    except (RuntimeError, ValueError, IndexError, AssertionError):
        if values == "ordinary":
            raise
        return prepare(call, "ordinary")
    widens_all = is_elementwise(call.case.operator) and expected[0].is_floating_point()
    wide = (x.double() if widens_all or x.is_floating_point() else x for x in call.inputs(values))
    try:
        precise = call(*wide)
    except (RuntimeError, ValueError):
        precise = expected
    return Trial(call.inputs(values), expected, precise)


def as_array(tensor: Any) -> Any:
    """As an executable reads and writes it."""
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)


def find_fault(operator: str, trial: Trial, results: list[Any]) -> str | None:
    types = [each.dtype for each in (*trial.inputs, *trial.expected) if each.dtype in _TOLERANCES]
    narrowest = max(types, key=lambda dtype: _TOLERANCES[dtype], default=torch.float32)
    relative, *absolute = _TOLERANCES[narrowest]
    tolerance = relative, absolute[not is_elementwise(operator)]
    signed = is_elementwise(operator) and not _EITHER_ZERO.fullmatch(operator)
    for n, (got, own, wide) in enumerate(zip(results, trial.expected, trial.precise, strict=True)):
        expected, precise = as_array(own), as_array(wide.to(own.dtype))
        if (got.dtype, got.shape) != (expected.dtype, expected.shape):
            return f"result {n} is {got.dtype}{got.shape}, not {expected.dtype}{expected.shape}"
        if _UNINITIALISED.fullmatch(operator):
            continue
        if n == 1 and _EITHER_PLACE.fullmatch(operator) and _points_at(trial, got, results[0]):
            continue
        is_right = _agrees(got, expected, tolerance, signed)
        if got.dtype.kind == "f" and not _ROUNDED_ALIKE.fullmatch(operator):
            is_right |= _agrees(got, precise, tolerance, signed)
        if n == 1 and _RUNNING_MEANS.fullmatch(operator):
            is_right |= ~np.isfinite(got) & ~np.isfinite(expected)
        if not is_right.all():
            at = tuple(map(int, np.argwhere(~is_right)[0]))
            alike = [as_array(x)[at].item() for x in trial.inputs if x.shape == got.shape]
            return f"result {n} has {got[at]} at {at}, not {expected[at]}; inputs there: {alike}"
    return None


def _agrees(got: Any, expected: Any, tolerance: tuple[float, float], signed: bool) -> Any:
    if got.dtype.kind != "f":
        return np.asarray(got == expected)
    is_near = np.isclose(got.astype("f8"), expected.astype("f8"), *tolerance, equal_nan=True)
    other_zero = (got == 0) & (expected == 0) & (np.signbit(got) != np.signbit(expected))
    return np.asarray(is_near & ~(other_zero & signed))


def _points_at(trial: Trial, places: Any, values: Any) -> bool:
    """Whether the input has those values at those places, along some dimension."""
    x = as_array(trial.inputs[0])
    for dim in range(x.ndim):
        index = places if places.ndim == x.ndim else np.expand_dims(places, dim)
        fits = np.array_equal(np.delete(index.shape, dim), np.delete(x.shape, dim))
        if fits and ((index >= 0) & (index < x.shape[dim])).all():
            taken = np.take_along_axis(x, index, dim).reshape(values.shape)
            if np.array_equal(taken, values, equal_nan=True):
                return True
    return False
