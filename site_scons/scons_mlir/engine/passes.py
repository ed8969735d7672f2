"""How a stage's passes become runs of mlir-opt.

Every stage is signed with this file, so it holds only what can change an output.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from pathlib import Path

from scons_mlir import ir
from scons_mlir.errors import UserError
from scons_mlir.job import Job, releases
from scons_mlir.stage import Stage, TextEdit, Transform, flags


def apply_passes(stage: Stage, job: Job) -> bytes:
    given = [step for step in stage.passes if not flags.is_setting(step)]
    before = next((step for step in given[:1] if isinstance(step, TextEdit)), None)
    after = next((step for step in given[1:] if isinstance(step, TextEdit)), None)
    output = run_steps(stage, job, before(job.source.read_bytes()) if before else job.source)
    return after(output) if after else output


def run_steps(
    stage: Stage,
    job: Job,
    text: Path | bytes,
    parts: Callable[[ir.Module], list[ir.Module]] = lambda whole: [whole],
) -> bytes:
    """mlir-opt runs before each rewrite, to print the generic form, and last, to verify."""
    version = job.toolchains[str(stage.toolchain)].version
    text = releases.as_latest(text, version)
    owners = (getattr(step, "__module__", "") for step in stage.passes if callable(step))
    is_ours = all(str(owner).startswith("scons_mlir.") for owner in owners)
    pending: list[str | Transform] = []
    settings = [str(step) for step in stage.passes if flags.is_setting(step)]
    passes = (s for s in stage.passes if not (flags.is_setting(s) or isinstance(s, TextEdit)))
    for is_rewrite, steps in itertools.groupby(passes, callable):
        if not is_rewrite:
            pending = [step for step in steps if isinstance(step, str | Transform)]
            continue
        printed = job.opt(text, [*settings, *pending], generic=True, needs=stage.needs)
        whole = ir.parse(releases.as_latest(printed, version).decode())
        for rewrite, module in itertools.product(filter(callable, steps), parts(whole)):
            result: object = rewrite(module)
            if isinstance(result, str | bytes | ir.Module) and result is not module:
                raise UserError(
                    "a rewrite in passes= must change the module that it is given, but this one "
                    "returned a new one. To work on the text, use function=."
                )
        job.notes += whole.notes
        text, pending = str(whole).encode(), []
        if is_ours:  # a user's rewrite may have kept the ops
            whole.discard()
    return job.opt(text, [*settings, *pending], needs=stage.needs)
