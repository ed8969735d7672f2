"""Takes cases to their verdicts. They go in groups, and a group that fails is taken apart."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from harness.children import Failed, in_child
from harness.functions import Function
from harness.running import Program

from .cases import VALUES, Call, Case, OutOfScope, draw, excluded_kind, needs_factorisation
from .exporting import NotImported
from .judging import Trial, as_array, find_fault, prepare

RIGHT, REFUSED, WRONG, OUT_OF_SCOPE = KINDS = "right", "refused", "wrong", "out of scope"
_Export = Callable[[list[Call]], Function]


@dataclass
class Verdict:
    case: Case
    kind: str
    reason: str = ""


@dataclass
class Subject:
    case: Case
    description: str
    trials: dict[str, Trial]

    def verdict(self, kind: str, reason: str) -> Verdict:
        return Verdict(self.case, kind, f"{self.description}\n{reason}")


@dataclass
class Group:
    subjects: list[Subject]
    function: Function


@dataclass
class Sweep:
    program: Program
    samples: int
    seed: int
    export: _Export

    def judge(self, operators: list[str], dtypes: list[str]) -> Iterator[Verdict]:
        """These operators share a build."""
        groups: list[Group] = []
        for operator in operators:
            calls = [c for dtype in dtypes for c in draw(operator, dtype, self.samples, self.seed)]
            if kind := excluded_kind(operator):
                yield from (Verdict(call.case, OUT_OF_SCOPE, kind) for call in calls)
            else:
                yield from self._export(calls, groups)
        while groups:
            failed: list[Group] = []
            yield from self._build_and_run(groups, failed)
            groups = []
            for case in (subject.case for group in failed for subject in group.subjects):
                calls = draw(case.operator, case.dtype, self.samples, self.seed)
                yield from self._export([call for call in calls if call.case == case], groups)

    def _export(self, calls: list[Call], groups: list[Group]) -> Iterator[Verdict]:
        try:
            outcomes = (
                in_child(lambda: list(_export_those_in_scope(calls, self.export))) if calls else []
            )
        except Failed as failure:
            outcomes = [Verdict(calls[0].case, REFUSED, str(failure))] if len(calls) == 1 else []
            for call in calls if len(calls) > 1 else ():
                yield from self._export([call], groups)
        groups += (outcome for outcome in outcomes if isinstance(outcome, Group))
        yield from (outcome for outcome in outcomes if isinstance(outcome, Verdict))

    def _build_and_run(self, groups: list[Group], failed: list[Group]) -> Iterator[Verdict]:
        def give_up(group: Group, kind: str, failure: Failed) -> Iterator[Verdict]:
            if len(group.subjects) == 1:
                yield group.subjects[0].verdict(kind, str(failure))
            else:
                failed.append(group)

        try:
            self.program.build([group.function.text for group in groups])
        except Failed as failure:
            if half := len(groups) // 2:
                yield from self._build_and_run(groups[:half], failed)
                yield from self._build_and_run(groups[half:], failed)
            else:
                yield from give_up(groups[0], REFUSED, failure)
            return
        for entry, group in enumerate(groups):
            try:
                yield from self._run(entry, group)
            except Failed as failure:  # PyTorch took these inputs, so to stop is wrong
                yield from give_up(group, WRONG, failure)

    def _run(self, entry: int, group: Group) -> list[Verdict]:
        verdicts = {subject.case: Verdict(subject.case, RIGHT) for subject in group.subjects}
        for values in reversed(VALUES):
            trials = [subject.trials[values] for subject in group.subjects]
            inputs = [*(x for trial in trials for x in trial.inputs), *group.function.constants]
            results = iter(self.program.call(entry, list(map(as_array, inputs))))
            for subject, trial in zip(group.subjects, trials, strict=True):
                own = [next(results) for _ in trial.expected]
                if fault := find_fault(subject.case.operator, trial, own):
                    verdicts[subject.case] = subject.verdict(WRONG, f"{values} values: {fault}")
        return list(verdicts.values())


def _export_those_in_scope(calls: list[Call], export: _Export) -> Iterator[Verdict | Group]:
    subjects = {}
    for call in calls:
        try:
            call.require_scope()
        except OutOfScope as reason:
            yield Verdict(call.case, OUT_OF_SCOPE, str(reason))
        else:
            trials = {values: prepare(call, values) for values in VALUES}
            subjects[call] = Subject(call.case, call.describe(), trials)
    waiting = [list(subjects)] if subjects else []
    for together in waiting:
        try:
            yield Group([subjects[call] for call in together], export(together))
        except Failed as failure:
            if len(together) > 1:
                waiting += ([call] for call in together)
            elif isinstance(failure, NotImported):
                yield Verdict(together[0].case, OUT_OF_SCOPE, "torch-mlir cannot import it")
            elif needs_factorisation(str(failure)):
                yield Verdict(together[0].case, OUT_OF_SCOPE, "matrix factorisation")
            else:
                yield subjects[together[0]].verdict(REFUSED, str(failure))
