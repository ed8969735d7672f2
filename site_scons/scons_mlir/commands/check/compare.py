"""When two arrays count as the same."""

from typing import Any

import numpy as np

#: The error that an element may have, as a share of its scale. Sums are taken in other orders, and
#: fused ops skip roundings. Integers must be equal.
TOLERANCES = {"f64": 1e-9, "f32": 1e-3, "f16": 1e-2, "bf16": 5e-2}

#: Models mask with -10,000 or more.
_SMALLEST_MASK = 5000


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


def _usual_size(sizes: Any) -> float:
    """A sum that cancels is small, but has the errors of its neighbours' size."""
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    if not sizes.size:
        return 0.0
    unmasked = sizes[sizes < max(sizes.max() / 3, _SMALLEST_MASK)]  # two masks may add up
    median = np.quantile(unmasked if unmasked.size else sizes, 0.5, method="lower")
    return float(min(4 * median, sizes.max()))
