"""The table from operators to their lowerings."""

from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

#: Each takes a fake tensor like its result, then the operator's arguments, and gives the result,
#: or NotImplemented. Tensors are Tensor, and numbers that are known only at run time are Scalar.
LOWERINGS: dict[Any, Callable[..., Any]] = {}
#: For messages: the operator in the model that led to the one being lowered.
ORIGIN: ContextVar[str] = ContextVar("origin")


def lowers(*operators: Any) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        LOWERINGS.update(dict.fromkeys(overloads(*operators), function))
        return function

    return register


def overloads(*operators: Any) -> Iterator[Any]:
    """An overload stands for itself, and a name for those that make tensors and write to none."""
    for operator in operators:
        if hasattr(operator, "_schema"):
            yield operator
            continue
        for overload in (getattr(operator, name) for name in operator.overloads()):
            schema = overload._schema
            if not schema.is_mutable and all("Tensor" in str(r.type) for r in schema.returns):
                yield overload
