"""MlirProgram: a model, through a pipeline, to an executable for each target."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from SCons.Script import COMMAND_LINE_TARGETS

from scons_mlir import backends, frontends
from scons_mlir.backends.scheduling import override_schedules
from scons_mlir.backends.target import Target
from scons_mlir.errors import UserError
from scons_mlir.graph import aliases, variables
from scons_mlir.graph.built import Built
from scons_mlir.graph.checkpoint import link_checkpoint
from scons_mlir.graph.layout import Layout
from scons_mlir.graph.native import link_executable
from scons_mlir.graph.package import add_package
from scons_mlir.graph.pipelines import choose_pipeline, with_runtime_for
from scons_mlir.graph.project import project
from scons_mlir.graph.record import add_record
from scons_mlir.graph.report import add_report
from scons_mlir.graph.rule import file_node
from scons_mlir.stage import Pipeline, Stage


def mlir_program(
    env: Any,
    name: str,
    source: Any,
    *,
    target: str | Sequence[str] = "cpu",
    pipeline: str | Pipeline = "tuned",
    edit: Callable[[Pipeline], Pipeline] | None = None,
    export: Stage | None = None,
    era: str | None = None,
    schedules: Mapping[str, Any] | None = None,
    main: Any = (),
    weights: Sequence[int] = (),
    checkpoint: Any = None,
    folder: str | None = None,
    emulate: bool = False,
) -> list[Any]:
    """Returns the executables. `target=` and `pipeline=` on the command line win over these."""
    variables.refuse_near_misses()
    sources = [file_node(env, item) for item in env.Flatten([source])]
    mains = [file_node(env, item) for item in env.Flatten([main])]
    own_schedules = {
        pattern: Path(file_node(env, file).srcnode().abspath)
        for pattern, file in (schedules or {}).items()
    }
    model_folder = project().build / (folder or name)
    if model_folder.name == "runtime":
        raise UserError("a model cannot be named 'runtime', as build/runtime is taken; rename it")
    reader = variables.given("era") or era

    def for_model(stages: Pipeline) -> Pipeline:
        stages = frontends.for_era(stages, reader) if reader else stages
        return stages.after_export(export) if export else stages

    executables = []
    for chosen in _targets(target):
        stages = for_model(choose_pipeline(pipeline, chosen, sources, mains, weights))
        if own_schedules:
            stages = override_schedules(stages, own_schedules)
        if edit:
            stages = edit(stages)
            if not isinstance(stages, Pipeline):
                raise UserError("edit= must return a pipeline: `return pipeline.insert(...)`")
        chosen = with_runtime_for(stages, chosen, sources)
        build = Layout(env, model_folder, chosen, stages, sources)
        if {"import", "constants"} <= build.outputs.keys():  # or both would report a bad file
            env.Requires(build.outputs["constants"], build.outputs["import"])
        if until := variables.given("until"):
            env.Default(build.outputs[stages[until].name])
            aliases.refuse_run(f"until={until} stops before there is an executable")
            continue
        path = build.folder / name
        executable, *beside = link_executable(env, path, build.objects(), mains, chosen.device)
        if checkpoint:
            beside.append(link_checkpoint(env, checkpoint, build.folder))
        emulator = build.emulator() if aliases.wants_emulator(chosen, emulate) else []
        env.Requires(executable, [*beside, *emulator])
        aliases.add_run(env, executable, emulator, [] if mains else ["--random"])
        built = Built(name, build, executable, beside, checkpoint)
        add_package(env, built, add_record(env, built))
        add_report(env, built)
        if "check" in COMMAND_LINE_TARGETS:
            from scons_mlir.graph.check import add_check  # it imports NumPy

            add_check(env, built, emulator, for_model)
        executables.append(executable)
    return executables


def _targets(default: str | Sequence[str]) -> list[Target]:
    given = variables.given("target") or default
    names = given.split(",") if isinstance(given, str) else given
    return list({target.name: target for target in map(backends.find_target, names)}.values())
