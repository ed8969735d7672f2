"""`tune`: shares a time budget between the slowest kernels, and saves the schedules that win."""

import json
import os
import statistics
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from scons_mlir.analysis.buffers import members_of
from scons_mlir.analysis.kernel import Kernel
from scons_mlir.analysis.scheduled import has_own_loops
from scons_mlir.backends.scheduling import Choose
from scons_mlir.commands.tune.candidates import MOST_CANDIDATES, Candidates, Subject, Workshop
from scons_mlir.commands.tune.search import Search
from scons_mlir.errors import UserError
from scons_mlir.kernels.templates import Renderer, Schedule, shortened
from scons_mlir.kernels.tuning_file import read_winners, write_winners

_LEAST_SHARE = 0.01
#: A candidate must take less than this share of the time, twice. Less of a gain is often noise.
_CLEARLY_FASTER = 0.97
#: Open sizes are also checked at this one, which leaves a remainder for any tile.
_AWKWARD_SIZE = 13


@dataclass(frozen=True)
class Tuner:
    workshop: Workshop
    choose: Choose
    file: Path
    target: str

    def run(self, budget: float, entry: str | None, size: int) -> Iterator[str]:
        """Yields lines for the user. Each winner is saved at once, so it may be stopped."""
        deadline = time.monotonic() + budget
        slowest = self._slowest(entry, size)
        for position, slow in enumerate(slowest):
            left = deadline - time.monotonic()
            if position and left <= 0:
                yield f"the budget ended before the last {len(slowest) - position} kernel(s)"
                break
            allowed = left * slow.share / sum(later.share for later in slowest[position:])
            with tempfile.TemporaryDirectory() as folder:
                try:
                    said = self._tune(slow, time.monotonic() + allowed, Path(folder))
                except UserError as error:
                    said = f"not tuned: {error}"
            yield f"{slow.kernel} ({slow.share:.0%} of '{slow.entry}'): {said}"
        if read_winners(self.file).get(self.target):
            yield f"The winners are in {shortened(self.file)}. Commit it; the next build uses it."
        else:
            yield "No schedule was clearly faster, so there is nothing to save."

    def _slowest(self, only: str | None, size: int) -> list[Subject]:
        found: list[Subject] = []
        for entry in self.workshop.profiler.entries(only):
            options = ["--size", str(size), "--seconds", "0.3"]
            profile = self.workshop.profiler.profile(entry["name"], *options)
            seconds = {k: statistics.median(runs) for k, runs in profile.kernel_seconds.items()}
            is_open = any(-1 in argument["shape"] for argument in entry["arguments"])
            has_inputs = any(
                word.startswith("--input") for word in self.workshop.profiler.arguments
            )
            sizes = [size, min(size, _AWKWARD_SIZE)] if is_open and not has_inputs else [size]
            total = sum(seconds.values()) or 1
            for launch, took in seconds.items():
                members = members_of(self.workshop.kernels[launch]) or [launch]
                share = took / total / len(members)  # a launch's members cannot be timed apart
                found += [Subject(share, each, launch, entry["name"], sizes) for each in members]
        kernels = self.workshop.kernels
        found = [slow for slow in found if not has_own_loops(kernels[slow.kernel])]
        largest = {slow.kernel: slow for slow in sorted(found)}
        return sorted((s for s in largest.values() if s.share >= _LEAST_SHARE), reverse=True)

    def _tune(self, slow: Subject, deadline: float, folder: Path) -> str:
        kernel, renderer = Kernel.of(self.workshop.kernels[slow.kernel]), Renderer()
        untuned = self.choose.untuned(kernel, renderer)
        (current,) = self.choose.schedules([kernel], renderer, [])
        search = Search(current, untuned, lambda schedule: renderer.text(schedule, kernel))
        if not (proposed := search.propose(MOST_CANDIDATES - 1)):
            self._save(kernel, current, untuned)
            return "it has no other schedule to try"
        candidates = Candidates(self.workshop, slow, self.choose, folder)
        contest = _Contest(candidates, search, current, self.choose.pick(kernel))
        while proposed:
            started = time.monotonic()
            contest.hold_round(proposed)
            self._save(kernel, contest.best, untuned)
            has_time = 2 * time.monotonic() - started < deadline  # for a round as long as that
            proposed = search.propose(MOST_CANDIDATES - 1) if has_time else []
        return contest.summary()

    def _save(self, kernel: Kernel, best: Schedule, untuned: Schedule) -> None:
        """Lines of other kernels stay: they may be those of another checkpoint's shapes."""
        winners = read_winners(self.file)
        before = winners.get(self.target, {})
        after = {name: winner for name, winner in before.items() if name != kernel.name}
        if (best.template, best.parameters) != (untuned.template, untuned.parameters):
            after[kernel.name] = self.choose.as_winner(kernel, best)
        if after != before:
            write_winners(self.file, winners | {self.target: after})


class _Contest:
    """The best schedule of one kernel so far. It is always candidate 0."""

    def __init__(
        self, candidates: Candidates, search: Search, current: Schedule, default: Schedule
    ) -> None:
        self._candidates, self._search = candidates, search
        self._counts: Counter[str] = Counter()
        self._first = self.best = current
        self._object = candidates.compile(current)
        #: The best one's time, as a share of the first's.
        self._time = 1.0
        self._first_fault = None
        if current == default:
            candidates.link([self._object])
            candidates.expect_numbers_of(0)
            return
        trusted = candidates.compile(default)
        candidates.link([self._object, trusted])
        candidates.expect_numbers_of(1)
        self._first_fault = candidates.fault_of(0, may_be_slow=True)
        if self._first_fault:
            self.best, self._object = default, trusted

    def hold_round(self, schedules: list[Schedule]) -> None:
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            compiled = list(pool.map(self._try_to_compile, schedules))
        entrants = [(self.best, self._object)]
        entrants += [(s, object) for s, object in zip(schedules, compiled, strict=True) if object]
        self._candidates.link([object for _, object in entrants])
        faults = {number: self._candidates.fault_of(number) for number in range(1, len(entrants))}
        right = [number for number, fault in faults.items() if not fault]
        self._counts["tried"] += len(schedules)
        self._counts["did not compile"] += compiled.count(None)
        self._counts.update(filter(None, faults.values()))
        if not right:
            return
        times = dict(self._candidates.race([0, *right]))
        fastest = min(right, key=times.__getitem__)
        if times[fastest] < _CLEARLY_FASTER:
            times[fastest] = max(times[fastest], self._candidates.race([0, fastest])[fastest])
        wins = times[fastest] < _CLEARLY_FASTER
        for number in right:  # only a winner may count as faster than the best
            share = times[number] if wins and number == fastest else max(times[number], 1)
            self._search.record(entrants[number][0], self._time * share)
        if wins:
            self.best, self._object = entrants[fastest]
            self._time *= times[fastest]

    def summary(self) -> str:
        tried = ", ".join(f"{count} {what}" for what, count in self._counts.items() if count)
        if self.best is self._first:
            return f"it stays as it is ({tried})"
        gain = f"{1 / self._time:.2f} times as fast"
        if self._first_fault:
            gain = f"its schedule {self._first_fault}"
        best = f"'{self.best.template.stem}' {json.dumps(self.best.parameters)}"
        return f"{gain}; now {best} ({tried})"

    def _try_to_compile(self, schedule: Schedule) -> Path | None:
        try:
            return self._candidates.compile(schedule)
        except Exception:  # a back end's rewrite may trip over parameters that do not go together
            return None
