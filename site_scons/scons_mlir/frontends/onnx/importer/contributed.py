"""The operators that ONNX Runtime's quantizer adds, written with the standard ones."""

from typing import Any

import onnx_ir as ir

from .origins import Origins
from .replacing import Nodes, Rule, operands, replace_nodes


def expand_quantized(model: Any, origins: Origins) -> None:
    replace_nodes(model, "com.microsoft", _RULES, origins)


def _on_floats(nodes: Nodes, node: Any) -> list[Any] | None:
    """Each input is followed by its scale and zero point, and the result's come last or first."""
    kind, attributes = node.op_type.removeprefix("QLinear"), dict(node.attributes)
    given = operands(node, len(node.inputs) + (2 - len(node.inputs)) % 3)
    scale, zero, *parts = given if kind == "Concat" else [*given[-2:], *given[:-2]]
    older = attributes.pop("opset", None)
    if (
        zero is None
        or _is_set(attributes.pop("channels_last", None))
        or (older and older.value < 13)
    ):
        return None
    floats = (nodes.DequantizeLinear(*parts[n : n + 3]) for n in range(0, len(parts), 3))
    return [nodes.QuantizeLinear(getattr(nodes, kind)(*floats, **attributes), scale, zero)]


def _is_set(attribute: Any) -> bool:
    return bool(attribute and attribute.value)


def _product(nodes: Nodes, node: Any) -> list[Any]:
    a, a_scale, a_zero, b, b_scale, b_zero, bias, scale, zero = operands(node, 9)
    a, b = (
        nodes.Transpose(x) if node.attributes.get_int(name) else x
        for x, name in ((a, "transA"), (b, "transB"))
    )
    sums = nodes.MatMulInteger(a, b, a_zero, b_zero)
    sums = nodes.Cast(nodes.Add(sums, bias) if bias else sums, to=ir.DataType.FLOAT)
    alpha = nodes.real(node.attributes.get_float("alpha", 1.0))
    factor = nodes.Mul(nodes.Mul(a_scale, b_scale), alpha)
    if not scale:
        return [nodes.Mul(sums, factor)]
    steps = nodes.Mul(sums, nodes.Div(factor, scale))
    return [nodes.QuantizeLinear(steps, nodes.real(1), zero)]


def _standard(nodes: Nodes, node: Any) -> list[Any]:
    return [getattr(nodes, node.op_type)(*node.inputs, **node.attributes)]


_KINDS = (
    "Add",
    "Mul",
    "Concat",
    "Sigmoid",
    "LeakyRelu",
    "Softmax",
    "AveragePool",
    "GlobalAveragePool",
)
_RULES: dict[str, Rule] = {
    **{f"QLinear{kind}": _on_floats for kind in _KINDS},
    "QGemm": _product,
    "QuantizeLinear": _standard,
    "DequantizeLinear": _standard,
}
