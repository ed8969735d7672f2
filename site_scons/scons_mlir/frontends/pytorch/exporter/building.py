"""Short ways to make and find ops with MLIR's bindings, at the current location and place."""

from collections.abc import Sequence
from typing import Any

from torch_mlir import ir


def make(name: str, operands: Sequence[Any], type: Any = None, **attributes: str) -> Any:
    """An op with one result, by default of its first operand's type. Attributes are text."""
    parsed = {key: ir.Attribute.parse(text) for key, text in attributes.items()}
    return ir.Operation.create(name, [type or operands[0].type], list(operands), parsed).result


def index_constant(number: int) -> Any:
    return make("arith.constant", [], ir.IndexType.get(), value=f"{number} : index")


def ops_in(root: Any, *prefixes: str) -> list[Any]:
    """Those whose name starts with any of these, inner ones first."""
    found = []

    def visit(op: Any) -> Any:
        if op.name.startswith(prefixes):
            found.append(op)
        return ir.WalkResult.ADVANCE

    root.operation.walk(visit)
    return found


def made_by(value: Any, name: str) -> Any:
    """The op that gives this value, if it is of that kind."""
    op = None if isinstance(value.owner, ir.Block) else value.owner.operation
    return op if op is not None and op.name == name else None
