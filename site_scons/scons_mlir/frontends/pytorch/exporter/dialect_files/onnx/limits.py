"""Refuses the ONNX ops whose conversion by torch-mlir would ignore a part of them."""

from typing import Any

from ...lowering import name_of
from ..reading import OpRefusal, like_of

_RECURRENT = {"activation_alpha": None, "activation_beta": None, "clip": None}
_SCAN = ("scan_input_axes", "scan_input_directions", "scan_output_axes", "scan_output_directions")
#: By an op and an attribute that torch-mlir does not read: the value that it assumes, if any.
_ASSUMED: dict[str, dict[str, Any]] = {
    **dict.fromkeys(("GRU", "LSTM", "RNN"), _RECURRENT),
    "MeanVarianceNormalization": {"epsilon": None},
    "Scan": dict.fromkeys(_SCAN, 0),
    "SpaceToDepth": {"mode": "DCR"},
}
#: HammingWindow has other coefficients from this opset on.
_NEW_HAMMING = 29


def require_convertible(op: Any) -> None:
    if unsupported := _unsupported(op):
        raise OpRefusal(op, f"torch-mlir does not support {unsupported}. Use other operators.")


def attribute(op: Any, name: str) -> list[Any]:
    """Its values: none if the op lacks it."""
    if (key := f"torch.onnx.{name}") not in op.attributes:
        return []
    given = op.attributes[key]
    return [given.value] if hasattr(given, "value") else [each.value for each in given]


def is_given(op: Any, position: int) -> bool:
    return position < len(op.operands) and str(op.operands[position].type) != "!torch.none"


def _unsupported(op: Any) -> str | None:
    kind = name_of(op).removeprefix("onnx.")
    for name, assumed in _ASSUMED.get(kind, {}).items():
        if any(value != assumed for value in attribute(op, name)):
            return f"its attribute {name}"
    match kind:
        case "LSTM" if is_given(op, 7):
            return "peepholes"
        case "NonMaxSuppression" if is_given(op, 4):
            return "its score_threshold"
        case "NonMaxSuppression" if (like_of(op.operands[1].type).sizes or ())[:2] != (1, 1):
            return "it for more than one image or class"
        case "Scan" if any("?" in str(result.type) for result in op.results):
            return "it with dynamic sizes"
        case "HammingWindow" if _opset(op) >= _NEW_HAMMING:
            return f"it from opset {_NEW_HAMMING} on"
    return None


def _opset(op: Any) -> int:
    while op.name != "func.func":
        op = op.parent
    key = "torch.onnx_meta.opset_version"
    return int(op.attributes[key].value) if key in op.attributes else 0
