"""Our own lowerings of ONNX's ops, as functions of PyTorch's tensors that are traced later.

Each takes the op's inputs by position and its attributes by name, and returns its outputs.
An optional one may be a function, which is called only if the op has that output.
"""

import json
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from torch.utils import _pytree as pytree
from torch_mlir import ir

from ...building import made_by, make
from ...linalg.registry import Function
from ..reading import OpRefusal, like_of
from ..values import integer

#: Begins the name of the op that stands for one of these until it is traced.
OWN = "ONNX."
_ATTRIBUTE = "torch.onnx."


@dataclass(frozen=True)
class Lowering:
    function: Callable[..., Any]
    #: The positions of the inputs that it takes as Python's numbers, or lists of them.
    known: Sequence[int]
    #: Those that it takes as lists of integers, which may be dynamic.
    sizes: Sequence[int]
    #: By an attribute: the values for which it is used. torch-mlir lowers the op for any other.
    only: Mapping[str, Collection[Any]]


LOWERINGS: dict[str, Lowering] = {}


def lowers(
    *kinds: str, known: Sequence[int] = (), sizes: Sequence[int] = (), **only: Collection[Any]
) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        LOWERINGS.update(dict.fromkeys(kinds, Lowering(function, known, sizes, only)))
        return function

    return register


def takes(op: Any, kind: str) -> bool:
    if kind not in LOWERINGS or (kind == "Gather" and _may_be_size(op.result)):
        return False
    given = _attributes(op)
    return all(given.get(name) in values for name, values in LOWERINGS[kind].only.items())


def _may_be_size(value: Any) -> bool:
    """torch-mlir keeps arithmetic on sizes on the host, if it is written with its own ops."""
    return bool(re.fullmatch(r"!torch.vtensor<\[\d?\],si64>", str(value.type)))


def take_over(op: Any, kind: str) -> None:
    """Hides the op from torch-mlir's conversion."""
    lowering, operands, known = LOWERINGS[kind], list(op.operands), {}
    for position, operand in enumerate(operands):
        if _is_none(operand):
            continue
        if position in lowering.known:
            known[position], operands[position] = _constant(op, position), _none()
        elif position in lowering.sizes:
            operands[position] = sizes_in(operand)
    wanted = [n for n, result in enumerate(op.results) if not _is_none(result)]
    settings = ir.StringAttr.get(json.dumps([kind, _attributes(op), list(known.items()), wanted]))
    first = make("torch.constant.str", [], ir.Type.parse("!torch.str"), value=str(settings))
    types, name = [op.results[n].type for n in wanted], {"name": ir.StringAttr.get(OWN + kind)}
    own = ir.Operation.create("torch.operator", types, [first, *operands], name)
    for position, old in enumerate(op.results):
        old.replace_all_uses_with(
            own.results[wanted.index(position)] if position in wanted else _none()
        )
    op.erase()


def evaluate(_: Any, settings: str, *operands: Any) -> list[Any]:
    kind, attributes, known, wanted = json.loads(settings)
    given = [dict(known).get(position, operand) for position, operand in enumerate(operands)]
    results = pytree.tree_leaves(LOWERINGS[kind].function(*given, **attributes))
    return [results[n]() if callable(results[n]) else results[n] for n in wanted]


def sizes_in(tensor: Any) -> Any:
    """As a list of numbers, which torch-mlir follows back to sizes and constants."""
    like, number = like_of(tensor.type), ir.Type.parse("!torch.int")
    alone = ir.Type.parse(f"!torch.vtensor<[],{str(tensor.type).rpartition(',')[2]}")
    elements = (
        [tensor]
        if not like.sizes
        else [
            make("torch.aten.select.int", [tensor, integer(0), integer(n)], alone)
            for n in range(like.sizes[0] or 0)
        ]
    )
    numbers = [make("torch.aten.item", [element], number) for element in elements]
    return make("torch.prim.ListConstruct", numbers, ir.Type.parse("!torch.list<int>"))


def _attributes(op: Any) -> dict[str, Any]:
    names = (name for name in op.attributes if name.startswith(_ATTRIBUTE))
    return {name.removeprefix(_ATTRIBUTE): _plain(op.attributes[name]) for name in names}


def _plain(attribute: Any) -> Any:
    return attribute.value if hasattr(attribute, "value") else list(map(_plain, attribute))


def _constant(op: Any, position: int) -> Any:
    operand = op.operands[position]
    maker = made_by(operand, "torch.operator") or made_by(operand, "torch.vtensor.literal")
    sizes = like_of(operand.type).sizes
    if sizes and 0 in sizes:
        return []
    for name in (f"{_ATTRIBUTE}value", "value"):
        given = maker.attributes[name] if maker and name in maker.attributes else None
        if isinstance(given, ir.DenseElementsAttr) and not maker.operands:
            return list(given) if sizes else given[0]
    raise OpRefusal(op, f"Its input {position} must be a constant, with its values in place.")


def _is_none(value: Any) -> bool:
    return str(value.type) == "!torch.none"


def _none() -> Any:
    return make("torch.constant.none", [], ir.Type.parse("!torch.none"))
