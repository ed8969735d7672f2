"""Runs users' and tuned schedules on their own, to report a failure at its line in the user's file.

In the build itself, the script has been printed again by then, `transform.alternatives` hides
why a step failed, and a match that finds nothing silently turns the later steps off.
"""

import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from scons_mlir import ir
from scons_mlir.analysis.kernel import Kernel
from scons_mlir.errors import UserError
from scons_mlir.ir import Op
from scons_mlir.ir.writer import write
from scons_mlir.job import Job, ToolFailure
from scons_mlir.kernels.templates import LINE_MARK, Renderer, Schedule, shortened

#: In a comment on the first line of a match: it is allowed to find no op.
MAY_BE_EMPTY = "may match nothing"

_ANY = "!transform.any_op"
_COUNT = "!transform.param<i64>"
_MATCH = re.compile(
    r'^ *(%\w+) = "transform\.structured\.match".* -> (.*) (loc\("<stdin>":(\d+):\d+\))$', re.M
)
_FAULT = re.compile(r":(\d+):\d+: error: (.*)")
_EMPTY = "expected parameter to be greater than 0, got 0"


@dataclass(frozen=True)
class Annotation:
    """An attribute that a schedule leaves for a later stage of its back end."""

    name: str
    #: Takes the op that has it, and raises UserError if that stage could not use it.
    check: Callable[[Op], object]


class Script(NamedTuple):
    function: Op
    schedule: Schedule
    #: The tuning file, if the template is a built-in one and the parameters are from there.
    tuned_in: Path | None = None


def try_scripts(job: Job, scripts: Sequence[Script], annotations: Sequence[Annotation]) -> None:
    """Raises UserError if one fails."""
    renderer = Renderer(marked=[script.schedule.template for script in scripts])
    trials = [_Trial(script, renderer) for script in scripts]
    try:
        scheduled = _run(job, "".join(trial.text for trial in trials))
    except ToolFailure:
        for trial in trials:
            trial.blame(job)
        raise
    for trial, module in zip(trials, ir.parse(scheduled).ops, strict=True):
        trial.check_annotations(module, annotations)


class _Trial:
    def __init__(self, script: Script, renderer: Renderer) -> None:
        function, schedule, self.tuned_in = script
        self.kernel = function.symbol
        self.file = schedule.template
        self.text = (
            f"module attributes {{transform.with_named_sequence}} {{\n{write(function)}"
            f"transform.named_sequence @__transform_main(%.all: {_ANY}) {{\n"
            f'%kernel = transform.structured.match ops{{["func.func"]}} in %.all'
            f" : ({_ANY}) -> {_ANY}\n"
            f"{renderer.text(schedule, Kernel.of(function))}\ntransform.yield\n}}\n}}\n"
        )

    def blame(self, job: Job) -> None:
        try:
            _run(job, self.text)
        except ToolFailure as failure:
            first = self._line_of("^%kernel = ") or 0
            faults = [(int(line), said) for line, said in _FAULT.findall(failure.diagnostic)]
            # A step may first complain at the op that it works on.
            place = next((line for line, _ in faults if line > first), None)
            said = "; ".join(dict.fromkeys(said for _, said in faults))
            if said == _EMPTY:
                said = (
                    f"this matches nothing. If that is meant, end the line with // {MAY_BE_EMPTY}"
                )
            raise self._fault(place, said if place else failure.diagnostic) from None

    def check_annotations(self, scheduled: Op, annotations: Sequence[Annotation]) -> None:
        for op, annotation in itertools.product(scheduled.walk(), annotations):
            try:
                if annotation.name in op.attributes:
                    annotation.check(op)
            except UserError as fault:
                use = rf'^[^/\n]*"{re.escape(annotation.name)}"(?:\s*=\s*(%\w+))?'
                found = re.search(use, self.text, re.M)
                value = rf"^\s*{found[1]} *=" if found and found[1] else use
                raise self._fault(self._line_of(value), str(fault)) from None

    def _line_of(self, pattern: str) -> int | None:
        found = re.search(pattern, self.text, re.M)
        return self.text.count("\n", 0, found.end()) + 1 if found else None

    def _fault(self, place: int | None, said: str) -> UserError:
        """`place` is a line of the rendered text."""
        if self.tuned_in:
            return UserError(
                f"{shortened(self.tuned_in)}: the parameters of {self.kernel} do not work: {said}\n"
                "Delete that kernel's line, and run `tune` again."
            )
        if place is None:
            return UserError(f"{shortened(self.file)} fails on {self.kernel}:\n{said}")
        source, rest = _lines_of(self.file), "\n".join(self.text.split("\n")[place - 1 :])
        marks = re.findall(rf"{LINE_MARK}(\d+)$", rest, re.M)
        number = int(marks[0]) if marks else len(source)
        return UserError(
            f"{shortened(self.file)}:{number}: {said}\n  {source[number - 1].strip()}\n"
            f"It is the schedule of {self.kernel}."
        )


def _lines_of(file: Path) -> list[str]:
    return file.read_text("utf-8-sig").removesuffix("\n").split("\n")


def _run(job: Job, text: str) -> str:
    """The generic form has each op on one line, and keeps the place that it came from."""
    flags = ["--no-implicit-module", "--mlir-print-op-on-diagnostic=false"]
    shown = ["--mlir-print-op-generic", "--mlir-print-debuginfo", "--mlir-print-local-scope"]
    lines = text.split("\n")

    def require_ops(match: re.Match[str]) -> str:
        handle, type, place, line = match.groups()
        if MAY_BE_EMPTY in lines[int(line) - 1]:
            return match[0]
        name = f"%.{handle[1:]}"
        return (
            f"{match[0]}\n{name}.none = transform.param.constant 0 : i64 -> {_COUNT}\n"
            f"{name}.count = transform.num_associations {handle} : ({type}) -> {_COUNT}\n"
            f"transform.match.param.cmpi gt {name}.count, {name}.none : {_COUNT} {place}"
        )

    generic = job.run("mlir-opt", *flags, *shown, stdin=f"module {{ {text}}}".encode()).decode()
    passes = "--pass-pipeline=builtin.module(builtin.module(transform-interpreter))"
    checked = _MATCH.sub(require_ops, generic).encode()
    return job.run("mlir-opt", *flags, passes, "--mlir-print-op-generic", stdin=checked).decode()
