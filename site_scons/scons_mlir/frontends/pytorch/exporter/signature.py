"""Gives the lowered entry its weights' names, its way of being called, and checks of its sizes."""

from typing import Any

import sympy
import torch
from torch_mlir import ir

from .building import index_constant, make, ops_in
from .graph import Graph
from .importing import ENTRY

_EQUAL, _AT_MOST, _AT_LEAST = (f"{predicate} : i64" for predicate in (0, 3, 5))


def finish_signature(module: Any, graph: Graph, call: str, at_least_two: list[list[int]]) -> None:
    (function,) = (
        f for f in ops_in(module, "func.func") if f.attributes["sym_name"].value == ENTRY
    )
    body = function.regions[0].blocks[0]
    with module.context, ir.Location.unknown():
        weights = [{"scons_mlir.weight": ir.StringAttr.get(name)} for name in graph.weights]
        attributes = map(ir.DictAttr.get, [{}] * len(graph.inputs) + weights)
        function.attributes["arg_attrs"] = ir.ArrayAttr.get(list(attributes))
        function.attributes["scons_mlir.call"] = ir.StringAttr.get(call)
        with ir.InsertionPoint.at_block_begin(body):
            _check_sizes(graph, list(body.arguments), at_least_two)
        results = [node.meta["val"] for node in graph.module.graph.output_node().args[0]]
        likes = [*graph.inputs.values(), *graph.weights.values(), *results]
        restore_unsigned(function, [not x.dtype.is_signed and x.dtype != torch.bool for x in likes])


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
    types = ([value.type for value in values] for values in (body.arguments, end.operands))
    function.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(*types))


def _check_sizes(graph: Graph, arguments: list[Any], at_least_two: list[list[int]]) -> None:
    """The graph is right only for the sizes that it was traced for."""
    known: dict[Any, tuple[Any, str]] = {}
    inputs = zip(graph.inputs.items(), arguments, at_least_two, strict=False)
    for (name, like), argument, dims in inputs:
        for dim, traced in enumerate(like.shape):
            if not isinstance(traced, torch.SymInt) or traced.node.expr.is_Integer:
                continue
            what, expression = f"dimension {dim} of {name}", traced.node.expr
            size = make("tensor.dim", [argument, index_constant(dim)], ir.IndexType.get())
            if (bounds := graph.ranges.get(expression)) is not None:
                check_range(size, bounds.lower, bounds.upper, what, dim in dims)
            check_relation(size, expression, what, known)


def check_range(size: Any, least: Any, most: Any, what: str, means_two: bool = False) -> None:
    least = (
        max(2, int(least)) if means_two else 1 if least == 2 else int(least)
    )  # 2 is for any size
    if least > 0:
        _require(size, _AT_LEAST, index_constant(least), f"{what} must be at least {least}")
    if isinstance(most, sympy.Integer):
        _require(size, _AT_MOST, index_constant(most), f"{what} must be at most {most}")


def check_relation(size: Any, expression: Any, what: str, known: dict[Any, Any]) -> None:
    """torch.export lets a size be a symbol times a number, plus a number."""
    if len(expression.free_symbols) != 1:
        return
    (symbol,) = expression.free_symbols
    factor, offset = expression.coeff(symbol), expression.subs(symbol, 0)
    if expression != factor * symbol + offset:
        return
    formula = str(expression.subs(symbol, sympy.Symbol("n")))
    if symbol not in known and expression == symbol:
        known[symbol] = size, what
        return
    if symbol in known:
        root, origin = known[symbol]
        rule = f"equal {origin}" if expression == symbol else f"be {formula}, where n is {origin}"
    else:
        shifted = make("arith.subi", [size, index_constant(offset)])
        root, rule = (
            make("arith.divsi", [shifted, index_constant(factor)]),
            f"be {formula} for some n",
        )
        known[symbol] = root, f"such that {what} is {formula}"
    scaled = make("arith.muli", [root, index_constant(factor)])
    expected = make("arith.addi", [scaled, index_constant(offset)])
    _require(size, _EQUAL, root if expression == symbol else expected, f"{what} must {rule}")


def _require(left: Any, predicate: str, right: Any, message: str) -> None:
    holds = make("arith.cmpi", [left, right], ir.IntegerType.get_signless(1), predicate=predicate)
    ir.Operation.create("cf.assert", [], [holds], {"msg": ir.StringAttr.get(message)})
