"""Other schedules of one kernel: compiled alone, then checked and timed inside the model.

There a kernel meets its real sizes, and caches as the rest of the model leaves them.
"""

import io
import itertools
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from scons_mlir.analysis.buffers import buffers_of, members_of
from scons_mlir.analysis.kernel import Kernel
from scons_mlir.backends.scheduling import SCHEDULE, Choose, add_script
from scons_mlir.commands.bench.profiler import Profiler, seconds_of
from scons_mlir.commands.check.compare import TOLERANCES, difference
from scons_mlir.commands.check.runs import read_trace
from scons_mlir.engine.perform import perform
from scons_mlir.errors import UserError
from scons_mlir.ir import Module, Op
from scons_mlir.ir.syntax import quote
from scons_mlir.job import Job
from scons_mlir.kernels.scripts import as_module, beside_kernel
from scons_mlir.kernels.templates import Renderer, Schedule
from scons_mlir.stage import Stage

#: As many as profiler.cpp has names for.
MOST_CANDIDATES = 4
_RACE_SECONDS = 0.4
_NUMBERS = itertools.count()


@dataclass(frozen=True)
class Workshop:
    """What the build lends: its steps, to run on other files."""

    profiler: Profiler
    #: From the output of 'choose' to an object file.
    stages: Sequence[Stage]
    job_for: Callable[[Stage, Sequence[Path], Path], Job]
    #: Links the profiler again, with these objects too, as this file.
    link: Callable[[Sequence[Path], Path], None]
    kernels: Mapping[str, Op]

    @property
    def narrowest(self) -> str:
        """The least exact float that a kernel writes. The results may pass through it."""
        buffers = (each for k in self.kernels.values() for each in buffers_of(k).values())
        written = {buffer.shaped.element for buffer in buffers if buffer.is_written}
        return max(TOLERANCES.keys() & written, key=TOLERANCES.__getitem__, default="f32")


class Subject(NamedTuple):
    """A kernel to tune."""

    #: Of the entry's time.
    share: float
    kernel: str
    #: What is timed: the kernel, or a launch that holds it among others.
    launch: str
    entry: str
    #: For open sizes. It is timed at the first, and checked at all.
    sizes: list[int]


@dataclass(frozen=True)
class _Outcome:
    """What the kernel wrote in its first calls, then the model's results, each with its type."""

    arrays: list[tuple[Any, str]]
    seconds: float


class Candidates:
    def __init__(self, workshop: Workshop, subject: Subject, choose: Choose, folder: Path) -> None:
        """`folder` is for its files."""
        self._workshop = workshop
        self._subject, self._choose = subject, choose
        # Every launch that holds the kernel must still compile.
        kernels = workshop.kernels
        holders = [name for name in kernels if subject.kernel in members_of(kernels[name])]
        members = {subject.kernel}.union(*(members_of(kernels[name]) for name in holders))
        self._functions = [kernels[name] for name in sorted([*members, *holders])]
        others = [Kernel.of(kernels[name]) for name in members - {subject.kernel}]
        schedules = zip(others, choose.schedules(others, Renderer(), []), strict=True)
        self._others = {kernel.name: schedule for kernel, schedule in schedules}
        self._narrowest = workshop.narrowest
        self._runs = [
            ["--kernel", subject.launch, "--entry", subject.entry, "--size", str(size)]
            for size in subject.sizes
        ]
        self._folder = folder
        # Beside the profiler are the libraries and the weights that it needs.
        program = workshop.profiler.program
        program = program._replace(path=program.path.with_name("candidates"))
        self._profiler = replace(workshop.profiler, program=program)
        self._expected: list[_Outcome] = []

    def compile(self, schedule: Schedule) -> Path:
        renderer = Renderer()
        functions = {function.symbol: function.clone() for function in self._functions}
        module = Module.of(functions.values())
        number = next(_NUMBERS)
        file = self._folder / f"{number}.mlir"
        job = self._workshop.job_for(Stage("choose", tool="mlir-opt"), [], file)
        scripts, own = [], []
        for name, each in {**self._others, self._subject.kernel: schedule}.items():
            functions[name].attributes[SCHEDULE] = quote(each.template.stem)
            text = renderer.text(each, Kernel.of(functions[name]))
            if self._choose.is_own(each):
                own.append(beside_kernel(functions[name], text, as_module(job, text)))
            else:
                scripts.append((name, text, None))
        add_script(module, scripts, renderer, own)
        file.write_text(str(module))
        chosen, outputs = file, dict[str, Path]()
        for stage in self._workshop.stages:
            sources = [outputs.get(name, chosen) for name in stage.reads] or [file]
            file = outputs[stage.name] = self._folder / f"{number}-{stage.name}{stage.suffix}"
            perform(stage, self._workshop.job_for(stage, sources, file))
        return file

    def link(self, objects: Sequence[Path]) -> None:
        """From now on, the candidates are numbered in this order."""
        renamed = [self._folder / f"candidate{number}.o" for number in range(len(objects))]
        for number, (source, target) in enumerate(zip(objects, renamed, strict=True)):
            name = f"sconsMlirCandidate{number}"
            flags = [
                f"--redefine-sym={self._subject.launch}={name}",
                f"--keep-global-symbol={self._subject.launch}",
            ]
            job = self._workshop.job_for(Stage("rename", tool="llvm-objcopy"), [source], target)
            job.run("llvm-objcopy", *flags, "--remove-section=.group", source, target)
        self._workshop.link(renamed, self._profiler.program.path)

    def expect_numbers_of(self, number: int) -> None:
        self._expected = [self._outcome(number, options, None) for options in self._runs]
        written = self._expected[0].arrays[:1]
        if not any((np.isfinite(array) & (array != 0)).any() for array, _ in written):
            raise UserError("on these inputs it gives no number to check others against")

    def fault_of(self, number: int, *, may_be_slow: bool = False) -> str | None:
        for options, expected in zip(self._runs, self._expected, strict=True):
            timeout = None if may_be_slow else 5 + 5 * expected.seconds
            try:
                got = self._outcome(number, options, timeout).arrays
            except UserError:
                return "crashed or took too long"
            if len(got) != len(expected.arrays) or any(
                difference(array, wanted, type, type if type in TOLERANCES else "f32")
                for (array, type), (wanted, _) in zip(got, expected.arrays, strict=True)
            ):
                return "gave wrong numbers"
        return None

    def race(self, numbers: Sequence[int]) -> Mapping[int, float]:
        """Each candidate's time as a share of the first one's, in the same turn."""
        options = [f"--candidate={number}" for number in numbers]
        runs = self._profiler.report(*self._runs[0], *options, f"--seconds={_RACE_SECONDS}")
        seconds = {
            n: np.array(seconds_of(self._subject.launch, runs["candidates"][str(n)]))
            for n in numbers
        }
        return {n: float(np.median(seconds[n] / seconds[numbers[0]])) for n in numbers}

    def _outcome(self, number: int, options: Sequence[str], timeout: float | None) -> _Outcome:
        started = time.monotonic()
        with self._profiler.machine.scratch() as results:
            options = [*options, f"--candidate={number}", "--output", results]
            trace = io.BytesIO(self._profiler.run(*options, timeout=timeout))
            arrays = [(written.array, written.element) for written in read_trace(trace)]
            for array in map(np.load, sorted(Path(results).iterdir())):
                arrays.append((array, self._narrowest if array.dtype.kind in "fc" else "i"))
        return _Outcome(arrays, time.monotonic() - started)
