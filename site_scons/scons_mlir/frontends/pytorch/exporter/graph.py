"""An exported program as one pure function: its inputs, then the weights that it uses."""

from dataclasses import dataclass
from typing import Any

import torch
from torch._subclasses import FakeTensorMode
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx.experimental.symbolic_shapes import free_symbols, free_unbacked_symbols

from .decompositions import decomposition_table
from .refusal import Refusal, blaming, source_lines

aten = torch.ops.aten
_ONLY_ABOUT_TYPES = (
    aten._assert_tensor_metadata.default,
    aten.sym_constrain_range_for_size.default,
)


@dataclass
class Graph:
    module: Any
    #: By the name that messages use, what each input is like: sizes may be symbols.
    inputs: dict[str, Any]
    weights: dict[str, Any]
    #: By a symbol, or an expression of one: its least and greatest value.
    ranges: dict[Any, Any]

    def blame(self, node_name: str) -> str | None:
        nodes = (node for node in self.module.graph.nodes if node.name == node_name)
        return next(map(describe, nodes), None)


def flatten(exported: Any) -> Graph:
    with blaming("PyTorch could not break the model into its basic operators"):
        program = exported.run_decompositions(decomposition_table())
    graph = program.graph
    _keep_results(graph, program.graph_signature.output_specs)
    for node in list(graph.nodes):
        if node.target in _ONLY_ABOUT_TYPES:
            graph.erase_node(node)
        elif node.target == aten.as_strided.default and free_symbols(node.meta["val"]):
            raise Refusal(
                f"as_strided is not supported on dynamic sizes: {describe(node)}\n"
                "Fix those sizes, or write that line with other operators."
            )
        elif torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ()):
            raise Refusal(
                f"random numbers are not supported: {describe(node)}\n"
                "Pass them as an input. For dropout, export the model after eval()."
            )
        elif torch.is_tensor(value := node.meta.get("val")) and free_unbacked_symbols(value):
            raise Refusal(
                f"a shape that depends on a tensor's values is not supported: {describe(node)}\n"
                "Keep the whole tensor and mask it, with torch.where for example."
            )
    graph.eliminate_dead_code()

    inputs, weights = {}, {}
    stored = {**program.state_dict, **program.constants}
    placeholders = list(graph.find_nodes(op="placeholder"))
    first_operator = placeholders[-1].next
    for node, spec in zip(placeholders, program.graph_signature.input_specs, strict=True):
        is_tensor = isinstance(node.meta["val"], torch.Tensor)
        if spec.kind == InputKind.USER_INPUT and is_tensor:
            inputs[node.name] = node.meta["val"]
        elif not node.users:
            graph.erase_node(node)
        elif is_tensor:
            weights[spec.target] = stored[spec.target]
            first_operator.prepend(node)
        else:
            raise Refusal(f"the input '{node.name}' is dynamic but no tensor. Pass it as one.")
    return Graph(program.graph_module, inputs, weights, program.range_constraints)


def describe(node: Any) -> str:
    """The operator as the user wrote it, as PyTorch broke it down, and where."""
    written = str(node.meta.get("torch_fn", [""])[-1]).rpartition(".")[2]
    name = str(node.target) if hasattr(node.target, "_schema") else node.target.__name__
    if written and written not in name.split(".") and written != "default":
        name += f", from {written}"
    return "\n".join([f"{name}", *source_lines(node.stack_trace or "")])


def _keep_results(graph: Any, specs: list[Any]) -> None:
    """Writes to inputs are dropped, as an entry never overwrites its arguments."""
    output = graph.output_node()
    results = []
    for value, spec in zip(output.args[0], specs, strict=True):
        if spec.kind in (OutputKind.BUFFER_MUTATION, OutputKind.PARAMETER_MUTATION):
            raise Refusal(
                f"the model changes '{spec.target}' as it runs, which is not supported. Export it "
                "after eval(), or take that tensor as an input and return its new value."
            )
        if spec.kind == OutputKind.USER_OUTPUT and isinstance(value, torch.fx.Node):
            results.append(value if torch.is_tensor(value.meta["val"]) else _boxed(graph, value))
    output.args = (tuple(results),)


def _boxed(graph: Any, number: Any) -> Any:
    dtype = {torch.SymInt: torch.int64, torch.SymBool: torch.bool}.get(type(number.meta["val"]))
    with graph.inserting_before(graph.output_node()):
        node = graph.call_function(aten.scalar_tensor.default, (number,), {"dtype": dtype})
    with FakeTensorMode():
        node.meta["val"] = torch.empty((), dtype=dtype)
    return node
