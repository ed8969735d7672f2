"""Which of the file's own nodes each later one came from, for messages."""

from typing import Any

from ...pytorch.exporter.refusal import Refusal


class Origins:
    """Nodes are known by their outputs' names, which ONNX's passes keep."""

    def __init__(self, model: Any) -> None:
        self._by_output = {
            output.name: _describe(node)
            for node in model.graph.all_nodes()
            for output in node.outputs
        }

    def follow(self, model: Any) -> None:
        """A new node belongs to the one that it serves."""
        for node in reversed(list(model.graph.all_nodes())):
            served = (each for output in node.outputs for each in output.consumers())
            origin = next(filter(None, map(self._known, (node, *served))), None)
            self._by_output |= {each.name: origin for each in node.outputs if origin and each.name}

    def of(self, node: Any) -> str:
        origin = self._known(node) or _describe(node)
        is_part = not origin.startswith(f"{_kind(node)},")
        return origin + f", which takes a {node.op_type}" * is_part

    def refuse(self, node: Any, reason: str) -> Refusal:
        return Refusal(f"cannot lower the operator {self.of(node)}\n{reason}")

    def _known(self, node: Any) -> str | None:
        return next(
            filter(None, (self._by_output.get(o.name) for o in node.outputs if o.name)), None
        )


def _kind(node: Any) -> str:
    return f"{node.domain}.{node.op_type}".removeprefix(".")


def _describe(node: Any) -> str:
    made = next((output.name for output in node.outputs if output.name), "")
    place = f"the node '{node.name}'" if node.name else f"the node that makes '{made}'"
    return f"{_kind(node)}, in {place}"
