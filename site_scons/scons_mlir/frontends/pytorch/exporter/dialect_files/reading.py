"""Reads an op of the torch dialect as a call of PyTorch's operator."""

import functools
import re
from dataclasses import dataclass, field
from typing import Any

import torch
from torch_mlir import ir

from ..building import made_by
from ..dtypes import SPELLINGS
from ..lowering import name_of
from ..refusal import Refusal

_TENSOR = re.compile(r"!torch\.vtensor<\[([\d?,]*)\],(.+)>")
_DTYPES = {spelled: dtype for dtype, spelled in SPELLINGS.items()}
_NUMBERS = {"!torch.int": torch.int64, "!torch.float": torch.float64, "!torch.bool": torch.bool}
#: On an op whose first operand is stored so.
CHANNELS_LAST = "scons_mlir.channels_last"


class OpRefusal(Refusal):
    """Its message lacks the op's name and place, which `lower_file` adds."""

    def __init__(self, op: Any, reason: str) -> None:
        super().__init__(reason)
        self.name, self.location = name_of(op), op.location


@dataclass(frozen=True)
class Like:
    """What a type says of a value."""

    dtype: Any
    #: With None for a dynamic size. A number has none at all.
    sizes: tuple[int | None, ...] | None


@dataclass(frozen=True)
class Input:
    """Stands for the argument that is the call's input of this number."""

    position: int


@dataclass
class Call:
    """Ops that differ only in their values have calls with the same repr."""

    name: str
    arguments: list[Any] = field(default_factory=list)
    inputs: list[Like] = field(default_factory=list)
    #: With None for a list.
    results: list[Like | None] = field(default_factory=list)
    is_channels_last: bool = False
    values: list[Any] = field(default_factory=list, repr=False)

    @property
    def is_static(self) -> bool:
        return all(like.sizes is not None and None not in like.sizes for like in self.inputs)


def read_call(op: Any) -> Call:
    call = Call(name_of(op), is_channels_last=CHANNELS_LAST in op.attributes)
    call.arguments = [_argument(operand, call) for operand in op.operands]
    if torch._C._should_allow_numbers_as_tensors(call.name.split(".")[1]) and op.operands[1:]:
        _unbox(op.operands[1], call)
    types = (result.type for result in op.results)
    call.results = [
        None if str(type).startswith("!torch.list") else like_of(type) for type in types
    ]
    return call


def find_operator(name: str) -> Any:
    """None if PyTorch has none of that name."""
    path = [*name.split("."), "default"][:3]
    try:
        return functools.reduce(getattr, path, torch.ops)
    except AttributeError:
        return None


def _argument(value: Any, call: Call) -> Any:
    maker = "" if isinstance(value.owner, ir.Block) else value.owner.operation.name
    if maker == "torch.constant.none":
        return None
    if maker == "torch.constant.device":
        return torch.device("cpu")
    if maker.startswith("torch.constant."):
        return value.owner.attributes["value"].value
    if maker == "torch.derefine":
        return _argument(value.owner.operands[0], call)
    if maker == "torch.prim.ListConstruct":
        return [_argument(element, call) for element in value.owner.operands]
    if value not in call.values:
        call.inputs.append(like_of(value.type))
        call.values.append(value)
    return Input(call.values.index(value))


def _unbox(value: Any, call: Call) -> None:
    """The FX importer wraps a Python float in an f32, which would round it beside an f64."""
    if (box := made_by(value, "torch.prim.NumToTensor.Scalar")) and str(value.type).endswith(
        "f32>"
    ):
        call.arguments[1] = _argument(box.operands[0], call)


def like_of(type: Any) -> Like:
    if dtype := _NUMBERS.get(str(type)):
        return Like(dtype, None)
    if not (found := _TENSOR.fullmatch(str(type))):
        raise Refusal(
            f"It takes or gives a {type}.\nEach tensor must be a !torch.vtensor with a rank and an "
            "element type, and each other argument a number, a constant or a list of those."
        )
    if found[2] not in _DTYPES:
        raise Refusal(f"The type {found[2]} is not supported. Use another.")
    sizes = (None if size == "?" else int(size) for size in found[1].split(",") if size)
    return Like(_DTYPES[found[2]], tuple(sizes))
