"""The `report` command."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from SCons.Script import GetLaunchDir

from scons_mlir.backends.target import Emulator
from scons_mlir.graph import aliases
from scons_mlir.graph.lowering.built import Built
from scons_mlir.graph.lowering.checkpoint import link_checkpoint
from scons_mlir.graph.lowering.native import link_executable
from scons_mlir.graph.project import project
from scons_mlir.graph.rules.rule import add_rule, last_run
from scons_mlir.job import Job
from scons_mlir.stage import Stage

if TYPE_CHECKING:
    from scons_mlir.commands.report import CountedRun, Step

#: By report. A stage's function cannot hold these, as all that it holds goes into its signature.
_subjects: dict[Path, tuple[Built, CountedRun | None]] = {}


def add_report(env: Any, built: Built, sample_input: str | None) -> None:
    layout = built.layout
    path = layout.folder / "report.html"
    if not built.wants("report", path):
        return
    run, needed = _counted_run(env, built, sample_input or "")
    _subjects[path] = built, run
    needs = {name for stage in layout.pipeline for name in stage.needs} & {
        *layout.target.device.needs
    }
    stage = Stage("report", function=_write, needs=sorted(needs))
    sources = [built.executable, *(layout.outputs[stage.name] for stage in layout.pipeline)]
    report = add_rule(env, stage, path, sources, cached=False)
    env.Requires(report, needed)
    env.AlwaysBuild(report)  # times change even where no output does
    env.Alias("report", report)


def _counted_run(env: Any, built: Built, input: str) -> tuple[CountedRun | None, list[Any]]:
    """Without `args=` there is no telling what a program's own main does, so ours stands in."""
    from scons_mlir.commands.report import CountedRun

    layout = built.layout
    can_count = isinstance(layout.target.emulator, Emulator)
    if not can_count or not aliases.wants_emulator(layout.target, by_default=True):
        return None, []
    arguments, folder = aliases.arguments(), layout.folder / "counted"
    program = [built.executable]
    if not arguments:
        program = link_executable(
            env, folder / "runner", layout.objects(), [], layout.target.device
        )
        program += [link_checkpoint(env, built.checkpoint, folder)] if built.checkpoint else []
    emulator = layout.emulator()
    paths = Path(program[0].abspath), Path(emulator[0].abspath)
    return CountedRun(*paths, arguments, Path(GetLaunchDir()), input), [*program, *emulator]


def _write(job: Job) -> None:
    from scons_mlir.commands.report import write_report

    built, run = _subjects[project().root / job.target]
    write_report(job, built.layout.target, built.name, built.layout.folder.name, _steps(built), run)


def _steps(built: Built) -> list[Step]:
    from scons_mlir.commands.report import Step

    layout = built.layout
    nodes = list(layout.sources)
    steps = [Step(node.name, Path(node.srcnode().abspath)) for node in nodes]

    def add(stage: Stage, work: list[str], node: Any, inputs: list[Any]) -> None:
        run = last_run(node) or {}
        names = filter(None, (stage.toolchain, *stage.needs))
        step = Step(
            stage.name,
            Path(node.abspath),
            inputs=[nodes.index(each) for each in inputs if each in nodes],
            work=work,
            toolchains=[project().toolchains[name].description for name in names],
            seconds=run.get("seconds"),
            cached=run.get("cached", False),
        )
        steps.append(step)
        nodes.append(node)

    for stage in layout.pipeline:
        work = ["overridden by hand"] if built.is_overridden(stage) else _work(stage)
        add(stage, work, layout.outputs[stage.name], list(dict.fromkeys(layout.inputs(stage))))
    add(Stage("link"), [], built.executable, layout.objects())
    return steps


def _work(stage: Stage) -> list[str]:
    if stage.tool:
        return [" ".join([Path(stage.tool).name, *map(str, stage.arguments)])]
    return [_name(step) for step in (*stage.passes, stage.function) if step]


def _name(step: Any) -> str:
    if isinstance(step, str):
        return step
    if path := getattr(step, "path", None):
        return Path(path).name
    function = getattr(step, "func", getattr(step, "edit", step))  # a partial, or a TextEdit
    return f"Python: {getattr(function, '__name__', type(function).__name__).lstrip('_')}"
