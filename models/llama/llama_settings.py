"""Reads config.json, and notes each place that it read: other checkpoints must agree there."""

import math
from collections.abc import Collection
from typing import Any

from scons_mlir import UserError

_FAMILYS: Any = object()


class Settings:
    """A setting is at the first of its dotted places that is not null."""

    def __init__(self, config: dict[str, Any]) -> None:
        self._config = config
        #: For a setting that is nowhere, by its last place.
        self.defaults: dict[str, Any] = {}
        #: What comes before each place.
        self.section = ""
        self.read: dict[tuple[str, ...], Any] = {}

    def peek(self, place: str) -> Any:
        """Notes nothing."""
        found: Any = self._config
        for key in (self.section + place).split("."):
            if isinstance(found, list):
                found = {str(position): item for position, item in enumerate(found)}
            found = found.get(key) if isinstance(found, dict) else None
        return found

    def is_written(self, key: str) -> bool:
        """Even as null."""
        section = self._config.get(self.section[:-1]) if self.section else self._config
        return isinstance(section, dict) and key in section

    def get(self, *places: str, default: Any = _FAMILYS) -> Any:
        default = self.defaults.get(places[-1]) if default is _FAMILYS else default
        self.read[tuple(self.section + place for place in places)] = default
        return next((found for found in map(self.peek, places) if found is not None), default)

    def choice(self, covered: Collection[object], *places: str, default: Any = _FAMILYS) -> Any:
        value = self.get(*places, default=default)
        if value not in list(covered):
            *others, last = map(repr, covered)
            listed = f"{', '.join(others)} and {last}" if others else last
            raise UserError(
                f"this checkpoint has {_name(places)} = {value!r}, and models/llama covers only "
                f"{listed}. Choose another checkpoint."
            )
        return value

    def flag(self, *places: str, default: Any = _FAMILYS) -> bool:
        value = self.get(*places, default=default)
        _require(type(value) is bool, places, "true or false", value)
        return bool(value)

    def size(self, *places: str, default: Any = _FAMILYS, least: int = 1) -> int:
        value = self.get(*places, default=default)
        wanted = "a positive integer" if least else "a whole number"
        _require(type(value) is int and value >= least, places, wanted, value)
        return int(value)

    def number(self, *places: str, default: Any = _FAMILYS) -> float:
        value = self.get(*places, default=default)
        is_positive = type(value) in (int, float) and 0 < value < math.inf
        _require(is_positive, places, "a positive number", value)
        return float(value)

    def optional_number(self, *places: str) -> float | None:
        return self.number(*places, default=None) if self.get(*places, default=None) else None

    def length(self, count: int, *places: str) -> None:
        """Requires a list of that many items."""
        value = next((found for found in map(self.peek, places) if found is not None), None)
        _require(type(value) is list and len(value) == count, places, f"a list of {count}", value)


def _name(places: tuple[str, ...]) -> str:
    return next(key for key in reversed(places[0].split(".")) if not key.isdigit())


def _require(holds: bool, places: tuple[str, ...], wanted: str, value: Any) -> None:
    if not holds:
        raise UserError(f"{_name(places)} in config.json must be {wanted}, not {value!r:.80}")
