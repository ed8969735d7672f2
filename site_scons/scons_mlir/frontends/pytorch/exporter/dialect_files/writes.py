"""Writes to an entry's arguments, which torch-mlir would make to a copy and then drop."""

from typing import Any

from torch_mlir import ir

from ..building import make
from ..signature import mark_updated, match_type_to_body
from .values import uncast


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
