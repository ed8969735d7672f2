"""Replaces nodes by others."""

from collections.abc import Callable, Mapping
from typing import Any

import onnx_ir as ir


class Nodes:
    """Collects new nodes. `nodes.Add(a, b)` makes one, and gives its output."""

    def __init__(self) -> None:
        self.tape = ir.tape.Tape()

    def __getattr__(self, kind: str) -> Callable[..., Any]:
        return lambda *inputs, **attributes: self.tape.op(kind, inputs, attributes)

    def integers(self, *numbers: int) -> Any:
        return self.Constant(value=ir.tensor(numbers, ir.DataType.INT64))


#: Gives the values that replace a node's outputs, or None to leave it.
Rule = Callable[[Nodes, Any], list[Any] | None]


def replace_nodes(model: Any, domain: str, rules: Mapping[str, Rule]) -> None:
    for node in list(model.graph.all_nodes()):
        if node.domain == domain and (rule := rules.get(node.op_type)):
            nodes = Nodes()
            if made := rule(nodes, node):
                pairs = [pair for pair in zip(node.outputs, made, strict=False) if pair[0].name]
                old, new = zip(*pairs, strict=True)
                ir.convenience.replace_nodes_and_values(
                    node.graph, node, [node], nodes.tape.nodes, old, new
                )


def operands(node: Any, count: int) -> list[Any]:
    """With None for those that it leaves out."""
    return [*node.inputs, *[None] * count][:count]
