"""Steps that give a model other kernels, and are left out where the user has stored the former.

A kernel's name holds a hash of its code, so only building it tells whether it is still there.
"""

import fnmatch
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

from scons_mlir.engine.passes import apply_passes, run_steps
from scons_mlir.engine.perform import inputs_beside
from scons_mlir.errors import UserError
from scons_mlir.ir import Module
from scons_mlir.ir.rewriting import Rewrite
from scons_mlir.job import Job, kept_after_failure
from scons_mlir.passes.split import kernel_library
from scons_mlir.stage import Makes, Pipeline, Stage


@dataclass(frozen=True)
class Renaming:
    step: Rewrite
    #: What serves in its place.
    otherwise: Rewrite | None = None

    def __call__(self, module: Module) -> None:
        self.step(module)


def keeping_kernels(pipeline: Pipeline, stored: Sequence[str]) -> Pipeline:
    """`stored` has the user's schedules' patterns, and the kernels of tuning and overrides."""
    ends = pipeline.making(Makes.PLAN), pipeline.making(Makes.KERNELS)
    is_needed = stored and pipeline.making(Makes.SPLIT)
    before = [*itertools.takewhile(lambda stage: stage not in ends, pipeline)] if is_needed else []
    for position, stage in enumerate(before):
        if any(isinstance(step, Renaming) for step in stage.passes):
            later = [_former(each) for each in before[position + 1 :] if _runs_like(each, stage)]
            keep, files = _Keep(stage, later, stored), inputs_beside(stage)
            pipeline = pipeline.change(stage.name, passes=(), function=keep, files=files)
    return pipeline


def _former(stage: Stage) -> Stage:
    steps = (s.otherwise if isinstance(s, Renaming) else s for s in stage.passes)
    return stage.change(passes=[*filter(None, steps)])


def _runs_like(other: Stage, stage: Stage) -> bool:
    tools = ((each.toolchain, each.needs, each.plugins) for each in (other, stage))
    return bool(other.passes) and len(set(tools)) == 1


@dataclass(frozen=True)
class _Keep:
    stage: Stage
    #: Those from there to where kernels get their names. Each makes its own choice afterwards.
    later: Sequence[Stage]
    stored: Sequence[str]

    @property
    def passes(self) -> Sequence[object]:
        """For the build to find the files that their options name."""
        return self.stage.passes

    def __call__(self, job: Job) -> None:
        output = apply_passes(self.stage, job)
        quiet = replace(job, notes=[])
        former = apply_passes(_former(self.stage), quiet)
        if former != output and (lost := self._lacking(job, output)):
            still_lost = self._lacking(job, former)
            if len(still_lost) < len(lost):
                output, job.notes[:] = former, quiet.notes
                job.notes.append(
                    "the model keeps its former kernels, as you have a schedule, tuning or "
                    f"override for {min(lost - still_lost)}. Remove those to get the faster ones."
                )
        job.output.write_bytes(output)

    def _lacking(self, job: Job, text: bytes) -> set[str]:
        job = replace(job, notes=[])
        try:
            for stage in self.later:
                text = run_steps(stage, job, text)
            library = kernel_library(job.read(text))
        except UserError:  # that stage will report it
            kept_after_failure(job.target)[0].unlink(missing_ok=True)
            return set()
        names = [kernel.symbol for block in library.blocks() for kernel in block.ops]
        return {pattern for pattern in self.stored if not fnmatch.filter(names, pattern)}
