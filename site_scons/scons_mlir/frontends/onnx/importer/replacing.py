"""Replaces nodes by others."""

from collections.abc import Callable, Mapping
from typing import Any

import onnx_ir as ir

from ...pytorch.exporter.refusal import Refusal
from .origins import Origins


class Nodes:
    """Collects new nodes. `nodes.Add(a, b)` makes one, and gives its output."""

    def __init__(self) -> None:
        self.tape = ir.tape.Tape()

    def __getattr__(self, kind: str) -> Callable[..., Any]:
        return lambda *inputs, **attributes: self.tape.op(kind, inputs, attributes)

    def parts(self, x: Any, count: int) -> list[Any]:
        """Of its last axis."""
        options = {"axis": -1, "num_outputs": count}
        return list(self.tape.op_multi_out("Split", [x], options, num_outputs=count))

    def real(self, number: float) -> Any:
        return self.Constant(value=ir.tensor(number, ir.DataType.FLOAT))

    def integer(self, number: int) -> Any:
        return self.Constant(value_int=number)

    def integers(self, *numbers: int) -> Any:
        return self.Constant(value=ir.tensor(numbers, ir.DataType.INT64))


#: Gives the values that replace a node's outputs, or None to leave it.
Rule = Callable[[Nodes, Any], list[Any] | None]


def replace_nodes(model: Any, domain: str, rules: Mapping[str, Rule], origins: Origins) -> None:
    for node in list(model.graph.all_nodes()):
        if node.domain == domain and (rule := rules.get(node.op_type)):
            nodes = Nodes()
            try:
                made = rule(nodes, node)
            except Refusal as refusal:
                raise origins.refuse(node, str(refusal)) from None
            if made:
                pairs = [pair for pair in zip(node.outputs, made, strict=False) if pair[0].name]
                old, new = zip(*pairs, strict=True)
                ir.convenience.replace_nodes_and_values(
                    node.graph, node, [node], nodes.tape.nodes, old, new
                )
    make_names_unique(model)
    origins.follow(model)


def make_names_unique(model: Any) -> None:
    """Across all graphs, as ONNX's passes mix up the values of a body and of what follows it."""
    graphs, taken = [model.graph, *model.graph.subgraphs()], set[str]()
    values = [value for graph in graphs for value in (*graph.inputs, *graph.initializers.values())]
    values += (value for graph in graphs for node in graph for value in node.outputs)
    for value in dict.fromkeys(values):
        while value.name is None or value.name in taken:
            value.name = f"{value.name}.{len(taken)}"
        taken |= {value.name} - {""}


def operands(node: Any, count: int) -> list[Any]:
    """With None for those that it leaves out."""
    return [*node.inputs, *[None] * count][:count]
