"""Does a stage's work on each unit of its file: from the cache, or on several cores."""

from __future__ import annotations

import functools
import hashlib
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Protocol

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

#: The characters of the units that one run takes. Less would cost more in starting than it gains.
_BATCH = 60_000


class Made(NamedTuple):
    content: bytes
    notes: Sequence[str] = ()
    #: False if the notes may be about other units.
    is_cacheable: bool = True


class Memory(Protocol):
    def recall(self, key: str) -> tuple[bytes, list[str]] | None: ...
    def keep(self, key: str, content: bytes, notes: list[str]) -> None: ...


@dataclass(frozen=True)
class Units:
    #: Of all that decides the stage's output, but for its input.
    signature: str
    memory: Memory | None
    #: With one, the stage's own thread does the work.
    workers: int
    _new: dict[str, Made] = field(default_factory=dict)

    def keep(self) -> None:
        """For when the stage has ended, and has read nothing that the signature lacks."""
        for key, made in self._new.items():
            if self.memory and made.is_cacheable:
                self.memory.keep(key, made.content, list(made.notes))

    def map(self, work: Callable[[str], bytes], units: Sequence[str]) -> list[bytes]:
        made = self._made(lambda batch: [Made(work(batch[0]))], units, 0)
        return [each.content for each in made]

    def map_batches(
        self, work: Callable[[list[str]], list[Made]], units: Sequence[str]
    ) -> list[Made]:
        """What a unit becomes must not depend on the others in its batch."""
        return self._made(work, units, _BATCH)

    def _made(
        self, work: Callable[[list[str]], list[Made]], units: Sequence[str], size: int
    ) -> list[Made]:
        def make(batch: list[str]) -> None:
            for unit, new in zip(batch, work(batch), strict=True):
                made[unit] = self._new[self._key(unit)] = new

        recalled = {unit: self.memory and self.memory.recall(self._key(unit)) for unit in units}
        made = {unit: Made(*found) for unit, found in recalled.items() if found}
        batches = self._batches([unit for unit in recalled if unit not in made], size)
        _do_all(make, batches, self.workers)
        return [made[unit] for unit in units]

    def _batches(self, units: list[str], size: int) -> list[list[str]]:
        """The longest come first, so that the workers end together."""
        units.sort(key=len, reverse=True)
        if not size:
            return [[unit] for unit in units]
        count = min(len(units), -(-sum(map(len, units)) // size), 2 * self.workers)
        return [list(itertools.islice(units, first, None, count)) for first in range(count)]

    def _key(self, unit: str) -> str:
        return hashlib.sha256(f"unit {self.signature} {unit}".encode()).hexdigest()


def _do_all(work: Callable[[list[str]], None], batches: list[list[str]], workers: int) -> None:
    """After a failure, it waits for those that have begun."""
    if workers == 1:
        for batch in batches:
            work(batch)
        return
    tasks = [_pool(workers).submit(work, batch) for batch in batches]
    try:
        for task in tasks:
            task.result()
    finally:
        for task in [task for task in tasks if not task.cancel()]:
            task.exception()


@functools.cache
def _pool(workers: int) -> ThreadPoolExecutor:
    """All stages share it, so that -j holds."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(workers)
