"""What a row of the table measures."""

from collections.abc import Callable
from typing import NamedTuple


class Figure(NamedTuple):
    what: str
    ours: float
    against: str
    theirs: float
    unit: str
    goal: float = 1
    #: Whether the goal is the most that ours may be, as a share of theirs.
    is_limit: bool = False

    @property
    def ratio(self) -> float:
        """Of speeds, unless it is a limit."""
        is_time = self.unit == "ms" and not self.is_limit
        return self.theirs / self.ours if is_time else self.ours / self.theirs


Round = Callable[[], list[Figure]]
