"""When two arrays count as the same."""

from typing import Any

import numpy as np

#: The error that an element may have, as a share of its scale. Sums are taken in other orders, and
#: fused ops skip roundings. Integers must be equal.
TOLERANCES = {"f64": 1e-9, "f32": 1e-3, "f16": 1e-2, "bf16": 5e-2}

#: Two runs with different roundings are about equally far from a third.
_NOISE = 2

#: A mask is large, and many times as large as any value below it.
_SMALLEST_MASK, _MASK_GAP = 900, 16


def errors_of(got: Any, expected: Any) -> Any:
    """Each as a share of the element's scale. A misplaced NaN or infinity is infinite."""
    same = (got == expected) | ((got != got) & (expected != expected))
    if expected.dtype.kind not in "fc":
        return np.where(same, 0.0, np.inf)
    got, expected = (array.astype(np.result_type(array, float)) for array in (got, expected))
    sizes = np.abs(expected)
    with np.errstate(all="ignore"):
        errors = np.abs(got - expected) / np.maximum(sizes, _usual_size(sizes))
    return np.where(same, 0.0, np.nan_to_num(errors, nan=np.inf, posinf=np.inf))


def error_of(got: Any, expected: Any) -> float:
    return float(errors_of(got, expected).max(initial=0))


def difference(got: Any, expected: Any, element: str, narrowest: str) -> str | None:
    """None if they agree. `narrowest` is the least exact float type on the way to the result."""
    if got.shape != expected.shape:
        return f"has shape {got.shape}, not {expected.shape}"
    errors = errors_of(got, expected)
    if errors.max(initial=0) <= (TOLERANCES[narrowest] if "f" in element else 0):
        return None
    worst = np.unravel_index(errors.argmax(), got.shape)
    return f"has {got[worst]} at {list(map(int, worst))}, where {expected[worst]} is expected"


def is_like_noise(got: Any, expected: Any, nudged: Any) -> bool:
    """Whether it is about as near as the reference is to itself, once its roundings are nudged."""
    if got.shape != expected.shape or nudged.shape != expected.shape or not expected.size:
        return False
    ours, theirs = (np.abs(x.astype(float) - expected).ravel() for x in (got, nudged))
    return all(np.linalg.norm(ours, n) <= _NOISE * np.linalg.norm(theirs, n) for n in (2, np.inf))


def _usual_size(sizes: Any) -> float:
    """A sum that cancels is small, but has the errors of its neighbours' size."""
    sizes = np.sort(sizes[np.isfinite(sizes)])
    has_zeros, sizes = not sizes.all(), sizes[sizes > 0]
    while sizes.size and sizes[-1] >= _SMALLEST_MASK:
        rest = sizes[sizes < sizes[-1] / 3]  # two masks may add up
        if not rest.size and has_zeros:
            return 1.0
        if not rest.size or sizes[len(rest)] < _MASK_GAP * rest[-1]:
            break
        sizes = rest
    return float(min(4 * sizes[(sizes.size - 1) // 2], sizes[-1])) if sizes.size else 0.0
