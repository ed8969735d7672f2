"""Takes cases to their verdicts. They go in groups, and a group that fails is taken apart."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from harness.children import Failed, in_child
from harness.functions import Function
from harness.running import Program

from . import load
from .cases import find_fault, second_opinions

_exporting, _files, _shapes, _simplifying = (
    load(f"onnx.importer.{name}") for name in ("exporting", "files", "shapes", "simplifying")
)
RIGHT, DISPUTED, REFUSED, WRONG = KINDS = "right", "disputed", "refused", "wrong"


@dataclass
class Verdict:
    name: str
    kind: str
    reason: str = ""
    #: The inputs that the build had to know.
    fixed: tuple[str, ...] = ()


@dataclass
class Lowered:
    name: str
    function: Function
    fixed: tuple[str, ...]


def lower(name: str, case: Any) -> Lowered | Verdict:
    """As a user would: it fixes the inputs that an error asks for, and tries again."""
    names = [each.name for each in _files.inputs_of(case.model)]
    given, fixed = dict(zip(names, case.data_sets[0][0], strict=True)), dict[str, Any]()
    try:
        while True:
            try:
                simple = _simplifying.simplify(case.model, Path(name), fixed)
                break
            except _shapes.NeedsValues as refusal:
                if not refusal.inputs:
                    raise
                fixed |= {each: np.asarray(given[each]).tolist() for each in refusal.inputs}
        module = _exporting.lower(simple, Path(name))
    except Exception as error:  # the build reports any as a refusal
        kind = "" if isinstance(error, _exporting.Refusal) else f"{type(error).__name__}: "
        return Verdict(name, REFUSED, f"{kind}{error}")
    return Lowered(name, Function.of(module, simple.weights), tuple(fixed))


@dataclass
class Sweep:
    program: Program
    cases: dict[str, Any]

    def judge(self, names: list[str]) -> Iterator[Verdict]:
        """These share a build."""
        outcomes = self._lower(names)
        yield from (each for each in outcomes if isinstance(each, Verdict))
        if lowered := [each for each in outcomes if isinstance(each, Lowered)]:
            yield from self._build_and_run(lowered)

    def _lower(self, names: list[str]) -> list[Lowered | Verdict]:
        try:
            return list(in_child(lambda: [lower(name, self.cases[name]) for name in names]))
        except Failed as failure:
            if half := len(names) // 2:
                return self._lower(names[:half]) + self._lower(names[half:])
            return [Verdict(names[0], REFUSED, str(failure))]

    def _build_and_run(self, lowered: list[Lowered]) -> Iterator[Verdict]:
        try:
            self.program.build([each.function.text for each in lowered])
        except Failed as failure:
            if half := len(lowered) // 2:
                yield from self._build_and_run(lowered[:half])
                yield from self._build_and_run(lowered[half:])
            else:
                yield Verdict(lowered[0].name, REFUSED, str(failure))
            return
        for entry, each in enumerate(lowered):
            yield Verdict(each.name, *self._run(entry, each), each.fixed)

    def _run(self, entry: int, lowered: Lowered) -> tuple[str, str]:
        case = self.cases[lowered.name]
        are_free = [each.name not in lowered.fixed for each in _files.inputs_of(case.model)]
        for inputs, expected in case.data_sets:
            free = [x for x, is_free in zip(inputs, are_free, strict=True) if is_free]
            try:
                results = self.program.call(entry, [*free, *lowered.function.constants])
            except Failed as failure:  # ONNX takes these inputs, so to stop is wrong
                return WRONG, str(failure)
            if fault := find_fault(case, results, expected):
                return _appeal(case, inputs, expected, results, fault)
        return RIGHT, ""


def _appeal(case: Any, inputs: Any, expected: Any, results: Any, fault: str) -> tuple[str, str]:
    """Some tests expect NumPy's rounding errors, or more digits than their own graph keeps."""
    for judge, theirs in second_opinions(case, inputs):
        typed = [np.asarray(x, np.asarray(y).dtype) for x, y in zip(theirs, expected, strict=True)]
        if not find_fault(case, results, typed):
            return DISPUTED, f"{fault}, but it agrees with {judge}"
    return WRONG, fault
