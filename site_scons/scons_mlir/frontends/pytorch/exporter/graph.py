"""An exported program as one pure function: its inputs, then the stored tensors that it uses."""

import operator
from dataclasses import dataclass
from typing import Any

import sympy
import torch
from torch._subclasses import FakeTensorMode
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx.experimental.symbolic_shapes import (
    free_symbols,
    free_unbacked_symbols,
    statically_known_true,
)
from torch.utils import _pytree as pytree

from . import primitives
from .decompositions import decomposition_table
from .decompositions.views import memory_order
from .dtypes import SPELLINGS
from .refusal import Refusal, blaming, source_lines

aten = torch.ops.aten
_STRIDED = (aten.as_strided.default, aten.as_strided_copy.default)
_REPEATING = (aten.expand.default, aten.repeat.default, aten.clone.default)
ONLY_ABOUT_TYPES = (
    aten._assert_tensor_metadata.default,
    aten.sym_constrain_range_for_size.default,
)


@dataclass
class Graph:
    module: Any
    #: By the name that messages use, what each input is like: sizes may be symbols.
    inputs: dict[str, Any]
    #: Its weights and buffers.
    stored: dict[str, Any]
    #: By a symbol, or an expression of one: its least and greatest value.
    ranges: dict[Any, Any]
    #: The numbers of the inputs that it writes to. Their new values follow its own results.
    updated: list[int]
    #: The names of the buffers that last between calls. Their new values are its last results.
    state: list[str]

    def return_unchanged(self, buffer: str) -> None:
        """For state that only another entry writes."""
        graph = self.module.graph
        position = len(self.inputs) + list(self.stored).index(buffer)
        node = [each for each in graph.nodes if each.op == "placeholder"][position]
        graph.output_node().args = ((*graph.output_node().args[0], node),)
        self.state.append(buffer)

    def blame(self, node_name: str) -> str | None:
        nodes = (node for node in self.module.graph.nodes if node.name == node_name)
        return next(map(describe, nodes), None)


def flatten(exported: Any, has_state: bool) -> Graph:
    _read_strides_from_memory(exported)
    assumed = set(map(_size_other_than_one, exported.graph.nodes)) | {None}
    with blaming("PyTorch could not break the model into its basic operators"):
        program = exported.run_decompositions(decomposition_table(has_state))
    graph = program.graph
    written, state = _keep_results(graph, program.graph_signature.output_specs)
    for node in list(graph.nodes):
        # Breaking operators down asks whether sizes are one, but only to choose strides.
        if node.target in ONLY_ABOUT_TYPES or _size_other_than_one(node) not in assumed:
            graph.erase_node(node)
        elif torch.is_tensor(value := node.meta.get("val")) and free_unbacked_symbols(value):
            raise Refusal(
                f"a shape that depends on a tensor's values is not supported: {describe(node)}\n"
                "Keep the whole tensor and mask it, with torch.where for example."
            )
        else:
            require_supported(node)
    _unexpand_indices(graph)
    graph.eliminate_dead_code()

    inputs, weights = {}, {}
    stored = {**program.state_dict, **program.constants}
    placeholders = list(graph.find_nodes(op="placeholder"))
    first_operator = placeholders[-1].next
    for node, spec in zip(placeholders, program.graph_signature.input_specs, strict=True):
        is_tensor = isinstance(node.meta["val"], torch.Tensor)
        if spec.kind == InputKind.USER_INPUT and is_tensor:
            inputs[node.name] = node.meta["val"]
        elif not node.users and spec.target not in state:
            graph.erase_node(node)
        elif is_tensor:
            weights[spec.target] = stored[spec.target]
            first_operator.prepend(node)
        else:
            raise Refusal(f"the input '{node.name}' is dynamic but no tensor. Pass it as one.")
    updated = [number for number, name in enumerate(inputs) if name in written]
    return Graph(program.graph_module, inputs, weights, program.range_constraints, updated, state)


def require_supported(node: Any) -> None:
    if node.target in (*_STRIDED, aten.as_strided_scatter.default):
        raise Refusal(
            f"cannot tell which elements these strides select: {describe(node)}\n"
            "Write that line with slices, unfold or indices."
        )
    if torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ()):
        origin = f"{node.target} {node.meta.get('torch_fn')}"
        advice = "Pass them as an input."
        if "dropout" in origin or "attention" in origin:
            advice = "Turn dropout off: export the model after eval(), with no training=True."
        raise Refusal(f"random numbers are not supported: {describe(node)}\n{advice}")
    if not torch.is_tensor(value := node.meta.get("val")):
        return
    if value.layout != torch.strided:
        raise Refusal(f"sparse tensors are not supported: {describe(node)}\nUse a dense one.")
    if value.dtype not in SPELLINGS and node.users:
        raise Refusal(f"the type {value.dtype} is not supported: {describe(node)}\nUse another.")


def _size_other_than_one(node: Any) -> Any:
    """If the node asserts that a size is not one, that size."""
    if node.target != aten._assert_scalar.default or not isinstance(node.args[0], torch.fx.Node):
        return None
    claim = getattr(getattr(node.args[0].meta.get("val"), "node", None), "expr", None)
    return claim.lhs if isinstance(claim, sympy.Ne) and claim.rhs == 1 else None


def _unexpand_indices(graph: Any) -> None:
    """A graph network expands its index over the features. Without that, rows move whole."""
    for check in graph.find_nodes(op="call_function", target=primitives.checked_index):
        given, users = check.args[0], check.users
        if any(u.target != primitives.scatter or check in (u.args[0], u.args[3]) for u in users):
            continue
        while given.target in _REPEATING:
            narrow = given.args[0]
            ours, theirs = narrow.meta["val"].shape, check.meta["val"].shape
            if len(ours) != len(theirs):
                break
            changed = {d for d, n in enumerate(ours) if not statically_known_true(n == theirs[d])}
            is_scattered = any(user.args[1] in changed for user in users)
            if is_scattered or not all(statically_known_true(ours[d] == 1) for d in changed):
                break
            given = narrow
            check.update_arg(0, given)
            check.meta["val"] = check.meta["val"].new_empty(ours)
            check.meta.pop("tensor_meta", None)


def _read_strides_from_memory(exported: Any) -> None:
    """as_strided reads the memory behind a view, whose layout is known only in the traced graph."""
    graph = exported.graph
    for node in [node for node in graph.nodes if node.target in _STRIDED]:
        base = view = node.args[0]
        while _is_view(base):
            base = base.args[0]
        if free_symbols(like := base.meta["val"]) or like.dtype != view.meta["val"].dtype:
            continue
        with graph.inserting_before(node):
            ordered = graph.call_function(aten.permute.default, (base, memory_order(like)))
            memory = graph.call_function(aten.reshape.default, (ordered, [-1]))
        offset = [*node.args[3:], node.kwargs.get("storage_offset")][0]
        offset = view.meta["val"].storage_offset() if offset is None else offset
        node.args, node.kwargs = (memory, *node.args[1:3], offset), {}
        exported.graph_module.recompile()


def _is_view(node: Any) -> bool:
    if node.target is operator.getitem:
        return _is_view(node.args[0])
    if not getattr(node.target, "is_view", False):
        return False
    made = pytree.tree_leaves(node.meta["val"])[0]  # some views, such as reshape, may copy
    return bool(made.untyped_storage() is node.args[0].meta["val"].untyped_storage())


def written_name(node: Any) -> str:
    """Of the function that the model called, if PyTorch kept it."""
    return [*str(node.meta.get("torch_fn", [""])[-1]).split("."), ""][1]


def describe(node: Any) -> str:
    """The operator as the user wrote it, as PyTorch broke it down, and where."""
    written = written_name(node)
    name = (
        str(node.target)
        if hasattr(node.target, "_schema")
        else getattr(node.target, "__name__", node.name)
    )
    if written and written not in name.split("."):
        name += f", from {written}"
    return "\n".join([f"{name}", *source_lines(node.stack_trace or "")])


def _keep_results(graph: Any, specs: list[Any]) -> tuple[list[str], list[str]]:
    """The model's own, then the new values of the inputs and the buffers whose names it returns."""
    output = graph.output_node()
    results, written, state = [], {}, {}
    for value, spec in zip(output.args[0], specs, strict=True):
        if spec.kind == OutputKind.PARAMETER_MUTATION:
            raise Refusal(
                f"the model changes the parameter '{spec.target}' as it runs, but only a buffer "
                "can be state. Pass it to register_buffer()."
            )
        if spec.kind == OutputKind.USER_OUTPUT and isinstance(value, torch.fx.Node):
            results.append(value if torch.is_tensor(value.meta["val"]) else _boxed(graph, value))
        elif spec.kind == OutputKind.USER_INPUT_MUTATION:
            written[spec.target] = value
        elif spec.kind == OutputKind.BUFFER_MUTATION:
            state[spec.target] = value
    names = [node.name for node in graph.find_nodes(op="placeholder") if node.name in written]
    output.args = ((*results, *map(written.get, names), *state.values()),)
    return names, list(state)


def _boxed(graph: Any, number: Any) -> Any:
    dtype = {torch.SymInt: torch.int64, torch.SymBool: torch.bool}.get(type(number.meta["val"]))
    with graph.inserting_before(graph.output_node()):
        node = graph.call_function(aten.scalar_tensor.default, (number,), {"dtype": dtype})
    with FakeTensorMode():
        node.meta["val"] = torch.empty((), dtype=dtype)
    return node
