"""Runs users' and tuned schedules on their own, to report a failure at its line in the user's file.

In the build itself, the script has been printed again by then, `transform.alternatives` hides
why a step failed, and a match that finds nothing silently turns the later steps off.
"""

import enum
import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from scons_mlir.analysis.kernel import Kernel
from scons_mlir.analysis.parallel import for_gpu
from scons_mlir.errors import UserError
from scons_mlir.ir import Op
from scons_mlir.job import Job, ToolFailure
from scons_mlir.kernels.named import Wishes
from scons_mlir.kernels.scripts import APPLY_OWN, LABEL, as_module, beside_kernel, scheduled_in
from scons_mlir.kernels.templates import LINE_MARK, Renderer, Schedule, shortened

#: In a comment on the first line of a match: it is allowed to find no op.
MAY_BE_EMPTY = "may match nothing"
ONLY_FOR_NVIDIA = "which only sm_NN targets can obey"

_COUNT = "!transform.param<i64>"
_MATCH = re.compile(
    rf'^ *(%\w+) = "transform\.structured\.match".* -> (.*) (loc\("{LABEL}":(\d+):\d+\))$', re.M
)
_FAULT = re.compile(r"(?m)^(.*?):(\d+):\d+: error: (.*)")
_EMPTY = "expected parameter to be greater than 0, got 0"


class Takes(enum.IntEnum):
    """What a back end can lower, of all that a script may leave in a kernel."""

    #: Scalar work in at most one scf.forall.
    GRID = 0
    #: Any loops, vectors and temporaries.
    LOOPS = 1
    #: Also a GPU's mappings, memory spaces and ops.
    MAPPINGS = 2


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


def try_scripts(
    job: Job, scripts: Sequence[Script], annotations: Sequence[Annotation], takes: Takes
) -> Mapping[str, str]:
    """Raises UserError if one fails. Returns each beside its kernel, by the kernel's name."""
    job = replace(job, notes=[])  # what they print is shown when the build runs them
    renderer = Renderer(marked=[script.schedule.template for script in scripts])
    modules: dict[str, str] = {}
    trials = [_Trial(job, script, renderer, modules) for script in scripts]
    try:
        scheduled = _run(job, trials)
    except ToolFailure:
        for trial in trials:
            trial.blame(job)
        raise
    for trial, (_, ops) in zip(trials, scheduled, strict=True):
        trial.check(ops, annotations, takes)
    return {trial.kernel: trial.pair for trial in trials}


class _Trial:
    def __init__(
        self, job: Job, script: Script, renderer: Renderer, modules: dict[str, str]
    ) -> None:
        function, schedule, self.tuned_in = script
        self.kernel, self.signature = function.symbol, function.signature
        self.file = schedule.template
        self.text = renderer.text(schedule, Kernel.of(function))
        try:
            if self.text not in modules:
                modules[self.text] = as_module(job, self.text)
        except ToolFailure as failure:
            raise self._blamed(failure, lambda _: True) from None
        self.pair = beside_kernel(function, self.text, modules[self.text])

    @property
    def checked(self) -> str:
        """With a test after each match. A whole module may look for ops that only some have."""
        lines, is_module = self.text.split("\n"), Wishes(self.text).is_module

        def require_ops(match: re.Match[str]) -> str:
            handle, type, place, line = match.groups()
            if MAY_BE_EMPTY in lines[int(line) - 1] or (is_module and "op_attrs" not in match[0]):
                return match[0]
            name = f"%.{handle[1:]}"
            return (
                f"{match[0]}\n{name}.none = transform.param.constant 0 : i64 -> {_COUNT}\n"
                f"{name}.count = transform.num_associations {handle} : ({type}) -> {_COUNT}\n"
                f"transform.match.param.cmpi gt {name}.count, {name}.none : {_COUNT} {place}"
            )

        return _MATCH.sub(require_ops, self.pair)

    def blame(self, job: Job) -> None:
        try:
            _run(job, [self])
        except ToolFailure as failure:
            # A step may first complain at the op that it works on.
            raise self._blamed(failure, lambda file: file == LABEL) from None

    def check(self, ops: Sequence[Op], annotations: Sequence[Annotation], takes: Takes) -> None:
        if not any(op.symbol == self.kernel and op.signature == self.signature for op in ops):
            raise self._fault(None, "it must leave the kernel's function, with its name and type")
        if takes < Takes.MAPPINGS and (found := next(filter(None, map(for_gpu, ops)), None)):
            raise self._fault(
                self._line_of(r"^[^/\n]*(gpu\.|memory_space)"),
                f"it leaves {found}, {ONLY_FOR_NVIDIA}. Remove that, or start the script's "
                'pattern with a target, as in "sm_80:matmul*".',
            )
        inner = (each for op in ops for each in op.walk())
        for op, annotation in itertools.product(inner, annotations):
            try:
                if annotation.name in op.attributes:
                    annotation.check(op)
            except UserError as fault:
                use = rf'^[^/\n]*"{re.escape(annotation.name)}"(?:\s*=\s*(%\w+))?'
                found_use = re.search(use, self.text, re.M)
                value = rf"^\s*{found_use[1]} *=" if found_use and found_use[1] else use
                raise self._fault(self._line_of(value), str(fault)) from None

    def _blamed(self, failure: ToolFailure, is_script: Callable[[str], bool]) -> UserError:
        faults = _FAULT.findall(failure.diagnostic)
        place = next((int(line) for file, line, _ in faults if is_script(file)), None)
        said = "; ".join(dict.fromkeys(said for _, _, said in faults))
        if said == _EMPTY:
            said = f"this matches nothing. If that is meant, end the line with // {MAY_BE_EMPTY}"
        fault = self._fault(place, said or failure.diagnostic)
        return UserError(f"{failure.printed}{fault}")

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


def _run(job: Job, trials: Sequence[_Trial]) -> list[tuple[str, list[Op]]]:
    text = "".join(trial.checked for trial in trials)
    return scheduled_in(job.read(f"module {{ module {{\n{text}}} }}", [APPLY_OWN]).ops[0])
