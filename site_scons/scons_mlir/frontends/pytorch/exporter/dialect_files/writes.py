"""Writes to an entry's arguments, which torch-mlir would make to a copy and then drop."""

import re
from typing import Any

from torch_mlir import ir

from ..building import made_by, make, ops_in
from ..lowering import name_of
from ..signature import mark_updated, match_type_to_body
from .reading import OpRefusal
from .values import cast, integer, uncast

_THROUGH_A_VIEW = (
    "torch-mlir cannot follow this write to the other views of its tensor.\n"
    "Build the model's .py or .pt2 file, or import it with torch-mlir's FX importer."
)


def return_mutable_arguments(function: Any) -> list[int]:
    """Appends the final value of each to the results, and gives their positions."""
    body = function.regions[0].blocks[0]
    mutable = [each for each in body.arguments if str(each.type).startswith("!torch.tensor")]
    end = list(body)[-1]
    with ir.InsertionPoint(end):
        finals = [make("torch.copy.to_vtensor", [each], _by_value(each.type)) for each in mutable]
    _return(function, [*end.operands, *finals])
    return [each.arg_number for each in mutable]


def take_by_value(function: Any, positions: list[int]) -> None:
    """TorchScript's own passes do this for an argument that has a type bound."""
    body = function.regions[0].blocks[0]
    for argument in (body.arguments[position] for position in positions):
        with ir.InsertionPoint.at_block_begin(body):
            copy = make("torch.copy.to_tensor", [argument])
        argument.replace_all_uses_except(copy, copy.owner.operation)
        argument.set_type(_by_value(argument.type))
    match_type_to_body(function)


def expose_aliases(module: Any) -> None:
    """PyTorch returns the operand or a view, but torch-mlir would send a later write to a copy."""
    for op in ops_in(module, "torch.aten.type_as", "torch.aten.dropout", "torch.aten.atleast_"):
        if not str(op.results[0].type).startswith("!torch.tensor"):
            continue
        with ir.InsertionPoint(op), op.location:
            if (alias := _alias(op)) is not None:
                op.result.replace_all_uses_with(cast(alias, op.result.type))
                op.erase()


def _alias(op: Any) -> Any:
    """None if the result may be a copy."""
    x = op.operands[0]
    if op.name == "torch.aten.type_as":
        own, other = (re.search(r",(?!unk)(\w+)>$", str(uncast(each).type)) for each in op.operands)
        return x if own and other and own[1] == other[1] else None
    if op.name == "torch.aten.dropout":
        training = made_by(op.operands[2], "torch.constant.bool")
        return x if training and not training.attributes["value"].value else None
    if not (sizes := re.search(r"<\[(.*)\]", str(uncast(x).type))):
        return None
    least_rank = int(op.name.removesuffix("d")[-1])
    for _ in range(len(re.findall(r"[^,]+", sizes[1])), least_rank):
        x = make("torch.aten.unsqueeze", [x, integer(0)], ir.Type.parse("!torch.tensor"))
    return x


def refusals_of_writes(module: Any) -> dict[str, OpRefusal]:
    """By location, for each op that works in place."""
    in_place = (op for op in ops_in(module, "torch.aten.") if name_of(op).split(".")[1][-1] == "_")
    return {str(op.location): OpRefusal(op, _THROUGH_A_VIEW) for op in in_place}


def keep_changed(function: Any, positions: list[int]) -> None:
    """Drops the final values that have turned out to be the arguments themselves."""
    body = function.regions[0].blocks[0]
    results = list(list(body)[-1].operands)
    own = len(results) - len(positions)
    changed = {
        position: final
        for position, final in zip(positions, results[own:], strict=True)
        if uncast(final) != body.arguments[position]
    }
    _return(function, [*results[:own], *changed.values()])
    mark_updated(function, list(changed))


def _return(function: Any, results: list[Any]) -> None:
    end = list(function.regions[0].blocks[0])[-1]
    if len(results) != len(end.operands):
        ir.Operation.create("func.return", [], results, ip=ir.InsertionPoint(end))
        end.erase()
        match_type_to_body(function)


def _by_value(type: Any) -> Any:
    return ir.Type.parse(str(type).replace("!torch.tensor", "!torch.vtensor"))
