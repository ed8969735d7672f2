"""ONNX's node tests, and when a result counts as theirs."""

from typing import Any

import numpy as np
from onnx.backend.test.case.node import collect_testcases
from onnx.reference import ReferenceEvaluator


def plain_cases() -> dict[str, Any]:
    """By name: those whose inputs and results are arrays of NumPy's own numbers."""
    return {
        case.name.removeprefix("test_"): case
        for case in collect_testcases(None)
        if all(_is_plain(x) for inputs, outputs in case.data_sets for x in (*inputs, *outputs))
    }


def _is_plain(x: Any) -> bool:
    is_array = isinstance(x, np.ndarray | np.generic)
    return is_array and x.dtype.kind in "biufc" and x.dtype.isbuiltin == 1


def evaluated(case: Any, inputs: list[Any], expected: list[Any], floats: Any) -> list[Any]:
    """By ONNX's reference evaluator, with that type in place of the inputs' f32."""
    given = [x.astype(floats) if x.dtype == np.float32 else x for x in map(np.asarray, inputs)]
    evaluator = ReferenceEvaluator(case.model)
    results = evaluator.run(None, dict(zip(evaluator.input_names, given, strict=False)))
    return [
        np.asarray(x, np.asarray(like).dtype) for x, like in zip(results, expected, strict=True)
    ]


def find_fault(case: Any, results: list[Any], expected: list[Any]) -> str | None:
    if len(results) != len(expected):
        return f"it has {len(results)} results, not {len(expected)}"
    for position, (got, wanted) in enumerate(zip(results, map(np.asarray, expected), strict=True)):
        if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
            return f"result {position} is {got.dtype}{got.shape}, not {wanted.dtype}{wanted.shape}"
        agrees = got == wanted
        if wanted.dtype.kind == "f":
            got, wanted = got.astype(float), wanted.astype(float)
            agrees = np.isclose(got, wanted, case.rtol, case.atol, equal_nan=True)
        if not agrees.all():
            at = tuple(np.argwhere(~agrees)[0].tolist())
            return f"result {position} has {got[at]} at {list(at)}, not {wanted[at]}"
    return None
