"""The order in which `tune` tries a kernel's schedules."""

import itertools
from collections.abc import Callable, Iterator

from scons_mlir.errors import UserError
from scons_mlir.kernels.templates import Schedule


class Search:
    """First each alternative as it stands. Then one parameter changes at a time, from the fastest
    schedule so far, and when that has no more neighbours, from the fastest of each other kind.
    """

    def __init__(
        self, current: Schedule, untuned: Schedule, text_of: Callable[[Schedule], str]
    ) -> None:
        self._kinds = list(untuned.family())
        self._text_of = text_of
        self._seen = {text_of(current)}
        #: By template: its fastest schedule, and that one's time as a share of `current`'s.
        self._fastest = {current.template: (1.0, current)}

    def propose(self, count: int) -> list[Schedule]:
        """None of them has the text of an earlier one."""
        return list(itertools.islice(filter(self._is_new, self._candidates()), count))

    def record(self, schedule: Schedule, time: float) -> None:
        if time < self._fastest.get(schedule.template, (float("inf"),))[0]:
            self._fastest[schedule.template] = time, schedule

    def _candidates(self) -> Iterator[Schedule]:
        yield from self._kinds
        for _, schedule in sorted(self._fastest.values(), key=lambda fastest: fastest[0]):
            changes = (
                [schedule.change({name: value}) for value in values]
                for name, values in schedule.choices.items()
            )
            yield from filter(None, itertools.chain(*itertools.zip_longest(*changes)))

    def _is_new(self, schedule: Schedule) -> bool:
        try:
            text = self._text_of(schedule)
        except UserError:  # a value that its template cannot take
            return False
        is_new = text not in self._seen
        self._seen.add(text)
        return is_new
