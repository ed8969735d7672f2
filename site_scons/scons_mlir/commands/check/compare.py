"""When two arrays count as the same."""

from typing import Any

import numpy as np

#: The largest error, as a share of the largest expected value. Sums are taken in other orders, and
#: fused ops skip roundings. Integers must be equal.
TOLERANCES = {"f64": 1e-9, "f32": 1e-3, "f16": 1e-2, "bf16": 5e-2}


def error_of(got: Any, expected: Any) -> float:
    """As a share of the largest finite expected value. A misplaced NaN or infinity is infinite."""
    if expected.dtype.kind not in "fc":
        return 0.0 if np.array_equal(got, expected) else np.inf
    finite = np.isfinite(expected)
    if not np.array_equal(got[~finite], expected[~finite], equal_nan=True):
        return np.inf
    got, expected = (
        array[finite].astype(np.result_type(array, float)) for array in (got, expected)
    )
    error = np.abs(got - expected).max(initial=0)
    if not error or not np.isfinite(error):
        return np.inf if error else 0.0
    largest = np.abs(expected).max()
    return float(error / largest) if largest else np.inf


def difference(got: Any, expected: Any, element: str, narrowest: str) -> str | None:
    """None if they agree. `narrowest` is the least exact float type on the way to the result."""
    if got.shape != expected.shape:
        return f"has shape {got.shape}, not {expected.shape}"
    tolerance = TOLERANCES[narrowest] if "f" in element else 0
    if error_of(got, expected) <= tolerance:
        return None
    with np.errstate(all="ignore"):
        gaps = np.abs(got.astype(complex) - expected.astype(complex))
    same = (got == expected) | ((got != got) & (expected != expected))
    worst = np.unravel_index(
        np.where(same, -1, np.nan_to_num(gaps, nan=np.inf)).argmax(), got.shape
    )
    return f"has {got[worst]} at {list(map(int, worst))}, where {expected[worst]} is expected"
