"""RNN, GRU and LSTM as loops. torch-mlir's own need fixed sizes, and lack most options."""

from collections.abc import Callable, Iterator
from typing import Any

import onnx_ir as ir

from ...pytorch.exporter.refusal import Refusal
from .replacing import Nodes, operands

#: By a layer: its gates, and its usual activations.
LAYERS = {
    "RNN": (1, ["Tanh"]),
    "GRU": (3, ["Sigmoid", "Tanh"]),
    "LSTM": (4, ["Sigmoid", "Tanh", "Tanh"]),
}
#: By an activation: the parameters that it takes.
_ACTIVATIONS = {
    **dict.fromkeys(("Relu", "Tanh", "Sigmoid", "Softsign", "Softplus"), ()),
    **dict.fromkeys(("LeakyRelu", "ThresholdedRelu", "Elu"), ("alpha",)),
    "HardSigmoid": ("alpha", "beta"),
}
_Activation = Callable[[Nodes, Any], Any]


def as_loops(nodes: Nodes, node: Any) -> list[Any]:
    options = {name: each.value for name, each in node.attributes.items()}
    if options.get("input_forget"):
        raise Refusal("Its attribute input_forget is not supported. Export it without.")
    backwards = {"reverse": [True], "bidirectional": [False, True]}.get(
        options.get("direction", ""), [False]
    )
    x, w, r, bias, lengths, *starts, peepholes = operands(node, 8)
    starts = starts[: 1 + (node.op_type == "LSTM")]
    if is_batch_first := options.get("layout"):
        x, *starts = (each and nodes.Transpose(each, perm=[1, 0, 2]) for each in (x, *starts))
    usual = LAYERS[node.op_type][1]
    activations = _activations(options.get("activations") or usual * len(backwards), options)
    directions = []
    for number, is_reversed in enumerate(backwards):
        given = (w, r, bias, peepholes, *starts)
        own = [each and nodes.Gather(each, nodes.integer(number)) for each in given]
        cell = _Cell(node.op_type, options, [next(activations) for _ in usual], *own[:4])
        directions.append(cell.run(nodes, x, lengths, own[4:], is_reversed))
    every, *lasts = (
        nodes.Concat(*(nodes.Unsqueeze(each, nodes.integers(axis)) for each in some), axis=axis)
        for axis, some in zip((1, 0, 0), zip(*directions, strict=True), strict=False)
    )
    if not is_batch_first:
        return [every, *lasts]
    return [
        nodes.Transpose(every, perm=[2, 0, 1, 3]),
        *(nodes.Transpose(each, perm=[1, 0, 2]) for each in lasts),
    ]


def _activations(names: list[str], options: dict[str, Any]) -> Iterator[_Activation]:
    parameters = {name: iter(options.get(f"activation_{name}", ())) for name in ("alpha", "beta")}
    for name in names:
        if not (kind := next((k for k in _ACTIVATIONS if k.lower() == name.lower()), "")):
            raise Refusal(f"Its activation {name} is not supported. Use another.")
        given = {
            key: n for key in _ACTIVATIONS[kind] if (n := next(parameters[key], None)) is not None
        }

        def activate(nodes: Nodes, x: Any, kind: str = kind, given: Any = given) -> Any:
            return getattr(nodes, kind)(x, **given)

        yield activate


class _Cell:
    """One direction of a layer."""

    def __init__(
        self, kind: str, options: dict[str, Any], activations: list[_Activation], *weights: Any
    ) -> None:
        self.kind, self.options, self.activations = kind, options, activations
        self.w, self.r, self.bias, self.peepholes = weights

    def run(
        self, nodes: Nodes, x: Any, lengths: Any, starts: list[Any], is_reversed: bool
    ) -> list[Any]:
        """Each step's output, and then the last states."""
        inputs = nodes.MatMul(x, nodes.Transpose(self.w, perm=[1, 0]))
        self.r, self.own_bias = nodes.Transpose(self.r, perm=[1, 0]), None
        if self.bias:
            first, self.own_bias = nodes.parts(self.bias, 2)
            inputs = nodes.Add(inputs, first)
        hidden, zero = nodes.Shape(self.r, end=1), nodes.CastLike(nodes.integer(0), x)
        blank = nodes.Expand(zero, nodes.Concat(nodes.Shape(x, start=1, end=2), hidden, axis=0))
        outputs = nodes.Expand(zero, nodes.Concat(nodes.Shape(x, end=2), hidden, axis=0))
        steps = nodes.Gather(nodes.Shape(x), nodes.integer(0))
        carried = [outputs, *(start or blank for start in starts)]

        body = Nodes()
        turn, goes_on = (
            ir.val("turn", ir.DataType.INT64, []),
            ir.val("goes_on", ir.DataType.BOOL, []),
        )
        so_far, *old = (ir.Value() for _ in carried)
        time = body.Sub(body.Sub(steps, body.integer(1)), turn) if is_reversed else turn
        new = self._step(body, body.Gather(inputs, time), *old)
        output = new[0]
        if lengths:
            column = nodes.Unsqueeze(nodes.Cast(lengths, to=ir.DataType.INT64), nodes.integers(1))
            is_within = body.Less(time, column)
            output = body.Where(is_within, output, zero)
            new = [body.Where(is_within, *pair) for pair in zip(new, old, strict=True)]
        written = body.ScatterND(so_far, body.Unsqueeze(time, body.integers(0)), output)
        results = [body.Identity(goes_on), written, *new]
        graph = ir.Graph([turn, goes_on, so_far, *old], results, nodes=body.tape.nodes, name="step")
        always = nodes.Constant(value=ir.tensor(True, ir.DataType.BOOL))
        return list(
            nodes.tape.op_multi_out(
                "Loop", [steps, always, *carried], {"body": graph}, num_outputs=len(carried)
            )
        )

    def _step(self, nodes: Nodes, x: Any, h: Any, c: Any = None) -> list[Any]:
        def activate(number: int, *terms: Any) -> Any:
            total = nodes.Sum(*filter(None, terms))
            if limit := self.options.get("clip"):
                bounds = (nodes.Constant(value_float=n) for n in (-limit, limit))
                total = nodes.Clip(total, *(nodes.CastLike(bound, x) for bound in bounds))
            return self.activations[number](nodes, total)

        own = nodes.MatMul(h, self.r)
        own = nodes.Add(own, self.own_bias) if self.own_bias else own
        if self.kind == "RNN":
            return [activate(0, x, own)]
        if self.kind == "GRU":
            (x_z, x_r, x_h), (h_z, h_r, h_h) = nodes.parts(x, 3), nodes.parts(own, 3)
            update, reset = activate(0, x_z, h_z), activate(0, x_r, h_r)
            if self.options.get("linear_before_reset"):
                fresh = activate(1, x_h, nodes.Mul(reset, h_h))
            else:
                product = nodes.MatMul(nodes.Mul(reset, h), nodes.parts(self.r, 3)[2])
                fresh = activate(
                    1, x_h, product, self.own_bias and nodes.parts(self.own_bias, 3)[2]
                )
            return [nodes.Add(fresh, nodes.Mul(update, nodes.Sub(h, fresh)))]
        entering, leaving, forgetting, fresh = nodes.parts(nodes.Add(x, own), 4)
        looks = nodes.parts(self.peepholes, 3) if self.peepholes else [None] * 3

        def gate(total: Any, look: Any, state: Any) -> Any:
            return activate(0, total, look and nodes.Mul(look, state))

        kept = nodes.Mul(gate(forgetting, looks[2], c), c)
        c = nodes.Add(kept, nodes.Mul(gate(entering, looks[0], c), activate(1, fresh)))
        return [nodes.Mul(gate(leaving, looks[1], c), self.activations[2](nodes, c)), c]
