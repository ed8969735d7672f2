"""Forms of operators that torch-mlir lacks, written with those that it has."""

from typing import Any

import onnx_ir as ir

from ...pytorch.exporter.refusal import Refusal
from .origins import Origins
from .recurrent import LAYERS, as_loops
from .replacing import Nodes, Rule, operands, replace_nodes

_NO_END = 2**63 - 1


def fill_gaps(model: Any, origins: Origins) -> None:
    rules: dict[str, Rule] = {"Loop": _loop, "NonMaxSuppression": _suppression}
    replace_nodes(model, "", rules | dict.fromkeys(LAYERS, as_loops), origins)


def _loop(nodes: Nodes, node: Any) -> None:
    """torch-mlir needs a count and a condition, and ignores one that the body only passes on."""
    (count, condition), body = operands(node, 2), node.attributes["body"].value
    if len(body.outputs) >= len(body.inputs):
        raise Refusal("Its scan outputs are not supported. Carry a tensor, and write to it.")
    count = nodes.Reshape(count, nodes.integers()) if count else nodes.integer(_NO_END)
    always = nodes.Constant(value=ir.tensor(True, ir.DataType.BOOL))
    if condition:
        count = nodes.Where(nodes.Reshape(condition, nodes.integers()), count, nodes.integer(0))
    node.prepend(nodes.tape.nodes)
    node.replace_input_with(0, count)
    node.replace_input_with(1, always)


def _suppression(nodes: Nodes, node: Any) -> list[Any] | None:
    """A box suppresses only those with lower scores, so the threshold can come afterwards."""
    *others, threshold = operands(node, 5)
    if not threshold:
        return None
    chosen = nodes.NonMaxSuppression(*others, **node.attributes)
    is_kept = nodes.Greater(nodes.GatherND(others[1], chosen), threshold)
    return [nodes.Compress(chosen, is_kept, axis=0)]
