"""ONNX's node tests, and when a result counts as theirs."""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np
from onnx.backend.test.case.node import collect_testcases
from onnx.reference import ReferenceEvaluator

_FATAL = 4  # ONNX Runtime's level of logging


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


def second_opinions(case: Any, inputs: list[Any]) -> Iterator[tuple[str, list[Any]]]:
    """What others compute from the test's graph, if they can."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.set_default_logger_severity(_FATAL)
    feeds = {
        each.name: np.asarray(x) for each, x in zip(case.model.graph.input, inputs, strict=False)
    }
    wide = {name: x.astype(float) if x.dtype.kind == "f" else x for name, x in feeds.items()}
    judges = {
        "ONNX Runtime": (lambda m: onnxruntime.InferenceSession(m.SerializeToString()), feeds),
        "the reference evaluator": (ReferenceEvaluator, feeds),
        "the reference evaluator in f64": (ReferenceEvaluator, wide),
    }
    for name, (load, given) in judges.items():
        try:
            results = load(case.model).run(None, given)
        except Exception:  # it lacks the opset, or insists on the types
            continue
        yield name, results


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
