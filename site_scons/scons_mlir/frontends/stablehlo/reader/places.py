"""Where an op comes from: its line in a text, or for bytecode a line of the model's Python."""

import re
from pathlib import Path
from typing import Any


class Places:
    def __init__(self, source: Path, calls: list[Any]) -> None:
        self._source = source
        #: By function: its first call's place, and the function that this call is in.
        self._callers = {
            call.attributes["callee"].value: (self.at(call.location), _function_of(call))
            for call in reversed(calls)
        }

    def of(self, op: Any) -> str:
        """An op in one of JAX's own functions is known by the call of that."""
        place, function = self.at(op.location), _function_of(op)
        for _ in self._callers:  # a function may call itself
            if place or function not in self._callers:
                break
            place, function = self._callers[function]
        return place or str(self._source)

    def at(self, location: Any) -> str | None:
        """Text that was parsed from memory is in the file "-"."""
        for file, line in re.findall(r'"([^"]*)":([1-9]\d*)', str(location)):
            if "-packages/" not in file:
                return f"{self._source if file == '-' else file}:{line}"
        return None


def _function_of(op: Any) -> str | None:
    while op is not None and op.name != "func.func":
        op = op.parent
    return None if op is None else str(op.attributes["sym_name"].value)
