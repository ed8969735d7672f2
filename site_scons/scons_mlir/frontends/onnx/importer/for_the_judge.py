"""Changes to a quantized graph, without which ONNX Runtime could not judge it."""

import copy
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from .files import inputs_of

#: By an operator: the positions of each factor and its zero point, and of the result's zero point.
_PRODUCTS: dict[str, tuple[list[tuple[int, int]], int | None]] = {
    **dict.fromkeys(("MatMulInteger", "ConvInteger"), ([(0, 2), (1, 3)], None)),
    **dict.fromkeys(("QLinearMatMul", "QLinearConv"), ([(0, 2), (3, 5)], 7)),
    "QGemm": ([(0, 2), (3, 5)], 8),
}
_numbers = itertools.count()


class _Nodes(list[Any]):
    def add(self, kind: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        output = output or f"scons_mlir.{next(_numbers)}"
        self.append(helper.make_node(kind, inputs, [output], **attributes))
        return output

    def constant(self, number: Any) -> str:
        return self.add("Constant", value=numpy_helper.from_array(np.asarray(number)))

    def shifted(self, name: str, by: int, type: int, output: str = "") -> str:
        wide = self.add("Cast", name, to=TensorProto.INT32)
        return self.add(
            "Cast", self.add("Add", wide, self.constant(np.int32(by))), output=output, to=type
        )


def _rewrite(model: Any, write: Callable[[_Nodes, Any], None]) -> bool:
    """`write` gives each node's replacement. Returns whether any is longer."""
    nodes, count = _Nodes(), len(model.graph.node)
    for node in model.graph.node:
        write(nodes, copy.deepcopy(node))
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    return len(nodes) > count


def make_unsigned(model: Any) -> bool:
    """Without VNNI, ONNX Runtime's products of signed bytes saturate in 16 bits."""
    signed = {each.name for each in model.graph.initializer if each.data_type == TensorProto.INT8}

    def write(nodes: _Nodes, node: Any) -> None:
        factors, result = _PRODUCTS.get(node.op_type, ([], None))
        for pair in factors:
            if signed.intersection(node.input[n] for n in pair if n < len(node.input)):
                node.input.extend([""] * (pair[1] + 1 - len(node.input)))
                for n in pair:
                    given = node.input[n] or nodes.constant(np.int8(0))
                    node.input[n] = nodes.shifted(given, 128, TensorProto.UINT8)
        if not result or not signed.intersection(node.input[result:][:1]):
            return nodes.append(node)
        node.input[result] = nodes.shifted(node.input[result], 128, TensorProto.UINT8)
        wanted, node.output[0] = node.output[0], f"scons_mlir.{next(_numbers)}"
        nodes.append(node)
        nodes.shifted(node.output[0], -128, TensorProto.INT8, wanted)

    return _rewrite(model, write)


def nudge(model: Any) -> bool:
    """Moves what is quantized at run time by up to a thousandth, so that some rounds the other way.

    Sums in another order do that too, and it spreads through all later layers.
    """
    varying = {each.name for each in inputs_of(model)}

    def write(nodes: _Nodes, node: Any) -> None:
        if varying.intersection(node.input):
            varying.update(node.output)
        if node.op_type in ("QuantizeLinear", "DynamicQuantizeLinear") and node.input[0] in varying:
            x = node.input[0]
            noise = nodes.add("Sin", nodes.add("Mul", x, nodes.constant(np.float32(1e4))))
            share = nodes.add("Mul", noise, nodes.constant(np.float32(1e-3)))
            node.input[0] = nodes.add("Add", x, nodes.add("Mul", x, share))
        nodes.append(node)

    return _rewrite(model, write)
