"""Runs one stage. Stages are not signed with this file, so it must not change an output."""

import re
from collections.abc import Sequence
from pathlib import Path

from scons_mlir.engine.passes import apply_passes
from scons_mlir.errors import UserError
from scons_mlir.job import LONGEST_LINE, Job
from scons_mlir.stage import Stage, Transform

_CAST = "unrealized_conversion_cast"


def perform(stage: Stage, job: Job) -> None:
    job.files = stage.files
    for path in inputs_beside(stage):
        if not path.exists():
            raise UserError(f"there is no file {path}. Paths start from the SConscript's folder.")
    if stage.function:
        stage.function(job)
    elif stage.per_kernel and (output := _per_kernel(stage, job)):
        job.output.write_bytes(output)
    elif stage.tool:
        job.output.write_bytes(_run_tool(stage.tool, stage, job))
    else:
        job.output.write_bytes(apply_passes(stage, job))
    if not job.output.is_file():
        raise UserError("its function did not write job.output")
    if stage.removes:
        _check_removed(stage.removes, job)


def inputs_beside(stage: Stage) -> list[Path]:
    """The files that a stage names, plugins aside."""
    transforms = [step.path for step in stage.passes if isinstance(step, Transform)]
    named = [*stage.files, *transforms, stage.tool, *stage.arguments]
    return [path for path in named if isinstance(path, Path)]


def _per_kernel(stage: Stage, job: Job) -> bytes | None:
    from scons_mlir.engine.per_kernel import perform_per_kernel

    return perform_per_kernel(stage, job)


def _run_tool(tool: str | Path, stage: Stage, job: Job) -> bytes:
    if isinstance(tool, Path):
        job.files = [*job.files, tool]
    else:
        chain = job.toolchains[str(stage.toolchain)]
        chain.install()
        try:
            chain.tool(tool)
        except UserError as error:
            raise UserError(
                f"{error}\nPATH is never searched. For a program of your own, give its path: "
                f'tool="path/to/{tool}".'
            ) from None
    output = job.run(tool, *stage.arguments, stdin=job.source, needs=stage.needs)
    if not output:  # an empty file would pass for an empty module
        raise UserError(f"{Path(tool).name} printed nothing. Make it write to standard output.")
    return output


def _start_of(name: str) -> str:
    """How the ops begin that this name of an op or a dialect stands for."""
    return name.removeprefix("builtin.") if "." in name or name == _CAST else f"{name}."


def _check_removed(removes: Sequence[str], job: Job) -> None:
    """Passes skip what they do not know and still exit 0."""
    text = job.output.read_text(encoding="utf-8", errors="replace")
    # A search for words is far quicker than one for lines.
    if not (starts := [start for start in map(_start_of, removes) if start in text]):
        return
    names = "|".join(
        re.escape(start) + (r"\w[\w.]*" if start.endswith(".") else r"(?![\w.])")
        for start in starts
    )
    leftover = re.compile(rf'^ *(?:%[^=\n]*= )?"?(?:builtin\.)?({names}).*', re.MULTILINE)
    if found := leftover.search(text):
        line = text.count("\n", 0, found.start()) + 1
        advice = "Write the model without it, or add a pass that lowers it to this stage."
        if found[1] == _CAST:
            advice = "The op that makes or uses this value was not converted. Add a pass that does."
        raise UserError(
            f"{job.keep(text.encode())}:{line}: '{found[1]}' is still there: no pass lowered it.\n"
            f"  {found[0].strip()[:LONGEST_LINE]}\n{advice}"
        )
