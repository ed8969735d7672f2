"""Gives a lowered entry the names of its weights and state, its way of being called, and checks."""

from typing import Any

import torch
from torch_mlir import ir

from .building import make, ops_in
from .graph import Graph
from .loading import ENTRY
from .size_checks import check_sizes
from .tracing import Entry

WEIGHT, STATE = "scons_mlir.weight", "scons_mlir.state"


def finish_signature(module: Any, graph: Graph, traced: Entry, names: dict[str, str]) -> None:
    """`names`: what the whole model calls each of the graph's stored tensors."""
    (function,) = (
        f for f in ops_in(module, "func.func") if f.attributes["sym_name"].value == ENTRY
    )
    body = function.regions[0].blocks[0]
    with module.context, ir.Location.unknown():
        stored = [
            {STATE if own in graph.state else WEIGHT: ir.StringAttr.get(names[own])}
            for own in graph.stored
        ]
        attributes = map(ir.DictAttr.get, [{}] * len(graph.inputs) + stored)
        function.attributes["arg_attrs"] = ir.ArrayAttr.get(list(attributes))
        function.attributes["scons_mlir.call"] = ir.StringAttr.get(traced.call)
        mark_updated(function, graph.updated)
        with ir.InsertionPoint.at_block_begin(body):
            check_sizes(graph, traced, list(body.arguments))
        results = [node.meta["val"] for node in graph.module.graph.output_node().args[0]]
        if states := [state_result(names[own]) for own in graph.state]:
            attributes = map(ir.DictAttr.get, [{}] * (len(results) - len(states)) + states)
            function.attributes["res_attrs"] = ir.ArrayAttr.get(list(attributes))
        likes = [*graph.inputs.values(), *graph.stored.values(), *results]
        restore_unsigned(function, [not x.dtype.is_signed and x.dtype != torch.bool for x in likes])


def state_result(name: str) -> dict[str, Any]:
    """PyTorch allows any write to a buffer, and some cannot be done in place."""
    return {STATE: ir.StringAttr.get(name), "scons_mlir.may_copy": ir.UnitAttr.get()}


def restore_unsigned(function: Any, are_unsigned: list[bool]) -> None:
    """torch-mlir drops the sign, and files of uint8 would not fit the entry.

    The list runs over the arguments and then the results.
    """
    body = function.regions[0].blocks[0]
    end = list(body)[-1]

    def unsigned(value: Any) -> Any:
        element = ir.IntegerType.get_unsigned(value.type.element_type.width)
        return ir.RankedTensorType.get(value.type.shape, element)

    for argument, is_unsigned in zip(body.arguments, are_unsigned, strict=False):
        if is_unsigned:
            with ir.InsertionPoint.at_block_begin(body):
                signless = make("tensor.bitcast", [argument])
            argument.replace_all_uses_except(signless, signless.owner.operation)
            argument.set_type(unsigned(argument))
    for position, is_unsigned in enumerate(are_unsigned[len(body.arguments) :]):
        if is_unsigned:
            with ir.InsertionPoint(end):
                result = end.operands[position]
                end.operands[position] = make("tensor.bitcast", [result], unsigned(result))
    match_type_to_body(function)


def mark_updated(function: Any, positions: list[int]) -> None:
    """The last results are the new values of these arguments."""
    if not positions:
        return
    given: list[dict[str, Any]] = [{} for _ in function.regions[0].blocks[0].arguments]
    if "arg_attrs" in function.attributes:
        given = [{a.name: a.attr for a in each} for each in function.attributes["arg_attrs"]]
    for position in positions:
        given[position]["scons_mlir.updated"] = ir.UnitAttr.get()
    function.attributes["arg_attrs"] = ir.ArrayAttr.get(list(map(ir.DictAttr.get, given)))


def match_type_to_body(function: Any) -> None:
    body = function.regions[0].blocks[0]
    types = ([value.type for value in each] for each in (body.arguments, list(body)[-1].operands))
    function.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(*types))
