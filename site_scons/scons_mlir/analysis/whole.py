"""Work that no linalg op can express, such as a sort. It stays whole, as a marked function's call.

The call takes its inputs and then its destinations, and returns the destinations' new values.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NoReturn

from scons_mlir.errors import UserError
from scons_mlir.ir import Op, Value, attributes

#: On the function, and on the kernel that is made of it: the name of its kind.
KIND = "scons_mlir.kind"
#: Beside that: a dictionary of integers and truths.
OPTIONS = "scons_mlir.options"
#: Beside that, for some kinds: the symbol of a function that computes one element.
BODY = "scons_mlir.body"
#: On the parameters of such a kernel that are buffers of its inputs.
READ_ONLY = "llvm.readonly"


def operands_of(call: Op) -> tuple[list[Value], list[Value]]:
    """Its inputs and its destinations. From 'prepare' to 'split', every call is to a marked one."""
    count = len(call.operands) - len(call.results)
    return call.operands[:count], call.operands[count:]


class _Options(dict[str, Any]):
    def __missing__(self, name: str) -> NoReturn:
        raise UserError(f"a function with {KIND} lacks '{name}' in its {OPTIONS}")


def options_of(function: Op) -> dict[str, Any]:
    return _Options(attributes.read(function.attributes.get(OPTIONS) or "{}"))


@dataclass(frozen=True)
class Whole:
    """The view of a call on tensors, or of its kernel on buffers."""

    inputs: list[Value]
    outputs: list[Value]
    options: dict[str, Any]
    #: The function that computes one element.
    body: Op | None = None
