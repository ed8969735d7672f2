"""Runs a stage on each kernel of its file apart. Such stages are signed with this file."""

import functools
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from scons_mlir import ir
from scons_mlir.engine.passes import run_steps
from scons_mlir.errors import UserError
from scons_mlir.ir.units import Indivisible, llvm, mlir, ptx
from scons_mlir.job import Job, ToolFailure, kept_after_failure
from scons_mlir.job.transforms import loadable
from scons_mlir.job.units import Made, Units
from scons_mlir.stage import Stage, TextEdit, flags

#: For a tool that takes one unit in each run: the characters of LLVM IR that are worth a run.
LLVM_UNIT = 60_000


def attempt(job: Job, work: Callable[[Job, Units], bytes]) -> bytes | None:
    """None if the file must be compiled whole, or to show a failure at the file's own lines."""
    try:
        return work(job, job.units) if job.units else None
    except (ToolFailure, Indivisible, UnicodeDecodeError) as failure:
        kept_after_failure(job.target)[0].unlink(missing_ok=True)
        if isinstance(failure, ToolFailure) and failure.hit_limit:
            raise UserError(failure.diagnostic) from None
        return None


def perform_per_kernel(stage: Stage, job: Job) -> bytes | None:
    return attempt(job, functools.partial(_run_tool if stage.tool else _run_all_passes, stage))


def _run_all_passes(stage: Stage, job: Job, units: Units) -> bytes:
    if any(isinstance(step, TextEdit) or flags.is_flag(step) for step in stage.passes):
        raise Indivisible
    texts = mlir.divide(job.source.read_bytes().decode())
    with loadable(stage.passes, kept_after_failure(job.target)[2]) as passes:  # once for all
        work = functools.partial(_run_passes, replace(stage, passes=passes), job)
        made = units.map_batches(work, texts)
    output = mlir.join([each.content.decode() for each in made]).encode()
    job.notes += dict.fromkeys(note for each in made for note in each.notes)
    return output


def _run_passes(stage: Stage, job: Job, units: list[str]) -> list[Made]:
    job = replace(job, notes=[], is_nested=True)
    notes: list[list[str]] = [[] for _ in units]

    def parts(batch: ir.Module) -> list[ir.Module]:
        for op in batch.ops:
            op.regions[0] = op.regions[0] or [ir.Block()]
        return [ir.Module(op, notes=own) for op, own in zip(batch.ops, notes, strict=True)]

    printed = run_steps(stage, job, mlir.side_by_side(units).encode(), parts)
    return [
        Made(unit.encode(), [*job.notes, *own], not job.notes)
        for unit, own in zip(mlir.apart(printed.decode()), notes, strict=True)
    ]


def _run_tool(stage: Stage, job: Job, units: Units) -> bytes:
    def run(unit: str) -> bytes:
        return job.run(str(stage.tool), *stage.arguments, stdin=unit.encode(), needs=stage.needs)

    joined = {".ll": llvm.join, ".ptx": ptx.join}.get(stage.suffix)
    if job.source.suffix != ".ll" or not joined or isinstance(stage.tool, Path):
        raise Indivisible
    made = units.map(run, llvm.divide(job.source.read_bytes().decode(), LLVM_UNIT))
    return joined([each.decode() for each in made]).encode()
