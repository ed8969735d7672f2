"""Runs users' schedules on their own, to report a failure at its line in the user's file.

In the build itself, the script has been printed again by then, `transform.alternatives` hides
why a step failed, and a match that finds nothing silently turns the later steps off.
"""

import re
from collections.abc import Sequence
from pathlib import Path

from scons_mlir.backends.schedule import LINE_MARK, Renderer, Schedule, shortened
from scons_mlir.errors import UserError
from scons_mlir.ir import Op
from scons_mlir.ir.writer import write
from scons_mlir.job import Job, ToolFailure
from scons_mlir.program.kernel import Kernel

#: In a comment on the first line of a match: it is allowed to find no op.
MAY_BE_EMPTY = "may match nothing"

_ANY = "!transform.any_op"
_COUNT = "!transform.param<i64>"
_MATCH = re.compile(
    r'^ *(%\w+) = "transform\.structured\.match".* -> (.*) (loc\("<stdin>":(\d+):\d+\))$', re.M
)
_FAULT = re.compile(r":(\d+):\d+: error: (.*)")
_EMPTY = "expected parameter to be greater than 0, got 0"


def try_scripts(job: Job, scripts: Sequence[tuple[Op, Schedule]]) -> None:
    """Takes each kernel's function with its schedule. Raises UserError if one fails."""
    renderer = Renderer(marked=[schedule.template for _, schedule in scripts])
    trials = [_Trial(function, schedule, renderer) for function, schedule in scripts]
    try:
        _run(job, "".join(trial.text for trial in trials))
    except ToolFailure:
        for trial in trials:
            trial.blame(job)
        raise


class _Trial:
    def __init__(self, function: Op, schedule: Schedule, renderer: Renderer) -> None:
        self.kernel = function.symbol
        self.file = schedule.template
        self.text = (
            f"module attributes {{transform.with_named_sequence}} {{\n{write(function)}"
            f"transform.named_sequence @__transform_main(%.all: {_ANY}) {{\n"
            f'%kernel = transform.structured.match ops{{["func.func"]}} in %.all'
            f" : ({_ANY}) -> {_ANY}\n"
            f"{renderer.text(schedule, Kernel(function))}\ntransform.yield\n}}\n}}\n"
        )

    def blame(self, job: Job) -> None:
        try:
            _run(job, self.text)
        except ToolFailure as failure:
            raise UserError(self._describe(failure.diagnostic)) from None

    def _describe(self, diagnostic: str) -> str:
        lines = self.text.split("\n")
        first = next(n for n, line in enumerate(lines, 1) if line.startswith("%kernel = "))
        faults = [(int(line), said) for line, said in _FAULT.findall(diagnostic)]
        # A step may first complain at the op that it works on.
        place = next((line for line, _ in faults if line > first), None)
        if place is None:
            return f"{shortened(self.file)} fails on {self.kernel}:\n{diagnostic}"
        source = _lines_of(self.file)
        marks = re.findall(rf"{LINE_MARK}(\d+)$", "\n".join(lines[place - 1 :]), re.M)
        number = int(marks[0]) if marks else len(source)
        said = "; ".join(dict.fromkeys(said for _, said in faults))
        if said == _EMPTY:
            said = f"this matches nothing. If that is meant, end the line with // {MAY_BE_EMPTY}"
        return (
            f"{shortened(self.file)}:{number}: {said}\n  {source[number - 1].strip()}\n"
            f"It is the schedule of {self.kernel}."
        )


def _lines_of(file: Path) -> list[str]:
    return file.read_text("utf-8-sig").removesuffix("\n").split("\n")


def _run(job: Job, text: str) -> None:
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
    job.run("mlir-opt", *flags, passes, stdin=_MATCH.sub(require_ops, generic).encode())
