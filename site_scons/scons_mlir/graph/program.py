"""MlirProgram: a model, through a pipeline, to an executable for each target."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from scons_mlir import backends, frontends
from scons_mlir.backends.scheduling import override_schedules
from scons_mlir.backends.target import Target
from scons_mlir.errors import UserError, suggestion
from scons_mlir.graph import aliases, variables
from scons_mlir.graph.checkpoint import link_checkpoint
from scons_mlir.graph.native import link_emulator, link_executable
from scons_mlir.graph.project import project
from scons_mlir.graph.rule import add_rule, file_node, is_taken
from scons_mlir.stage import Pipeline, Stage

_PIPELINES: dict[str, Callable[[Target], Pipeline]] = {"tuned": backends.tuned}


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
    checkpoint: Any = None,
    folder: str | None = None,
    emulate: bool = False,
) -> list[Any]:
    """Returns the executables. `target=` and `pipeline=` on the command line win over these."""
    sources = [file_node(env, item) for item in env.Flatten([source])]
    mains = [file_node(env, item) for item in env.Flatten([main])]
    own_schedules = {
        pattern: Path(file_node(env, file).srcnode().abspath)
        for pattern, file in (schedules or {}).items()
    }
    model_folder = project().build / (folder or name)
    if model_folder.name == "runtime":
        raise UserError("a model cannot be named 'runtime', as build/runtime is taken; rename it")
    executables = []
    for chosen in _targets(target):
        stages = _pipeline(pipeline, chosen)
        if era:
            stages = frontends.for_era(stages, era)
        if export:
            stages = Pipeline(stages.name, [export.change(shared=True), *stages])
        if own_schedules:
            stages = override_schedules(stages, own_schedules)
        if edit:
            stages = edit(stages)
        build = _Build(env, model_folder, chosen, stages, sources)
        if until := variables.given("until"):
            env.Default(build.outputs[stages[until].name])
            aliases.refuse_run(f"until={until} stops before there is an executable")
            continue
        path = build.folder / name
        executable, *beside = link_executable(env, path, build.objects(), mains, chosen.device)
        if checkpoint:
            beside.append(link_checkpoint(env, checkpoint, build.folder))
        env.Requires(executable, beside)
        emulator = build.emulator() if aliases.wants_emulator(chosen, emulate) else []
        env.Default(executable, emulator)
        aliases.add_run(env, executable, emulator, [] if mains else ["--random"])
        executables.append(executable)
    return executables


def _targets(default: str | Sequence[str]) -> list[Target]:
    given = variables.given("target") or default
    names = given.split(",") if isinstance(given, str) else given
    return list({target.name: target for target in map(backends.find_target, names)}.values())


def _pipeline(default: str | Pipeline, target: Target) -> Pipeline:
    own = {default.name: default} if isinstance(default, Pipeline) else {}
    name = variables.given("pipeline") or (default if isinstance(default, str) else default.name)
    if name in own:
        return own[name]
    if name.lower() not in _PIPELINES:
        raise UserError(f"unknown pipeline '{name}'. {suggestion(name, [*_PIPELINES, *own])}")
    return _PIPELINES[name.lower()](target)


class _Build:
    """The rules of one pipeline for one target."""

    def __init__(
        self, env: Any, model_folder: Path, target: Target, pipeline: Pipeline, sources: list[Any]
    ) -> None:
        self.env = env
        self.target = target
        self.pipeline = pipeline
        self.sources = sources
        is_default = pipeline.name == "tuned"
        self.folder = model_folder / (target.name + ("" if is_default else f"-{pipeline.name}"))
        self.shared_folder = model_folder if is_default else self.folder
        self.outputs: dict[str, Any] = {}
        self._add_stages(pipeline)

    def objects(self) -> list[Any]:
        read = {name for stage in self.pipeline for name in self.pipeline.inputs(stage)}
        return [
            self.outputs[s.name] for s in self.pipeline if s.suffix == ".o" and s.name not in read
        ]

    def emulator(self) -> list[Any]:
        emulator = self.target.emulator
        assert emulator
        self._add_stages(Pipeline(self.pipeline.name, [*self.pipeline, *emulator.stages]))
        kernels = self.outputs[emulator.stages[-1].name]
        return link_emulator(self.env, self.folder / "emulator", kernels, emulator)

    def _add_stages(self, pipeline: Pipeline) -> None:
        for number, stage in list(enumerate(pipeline))[len(self.outputs) :]:
            inputs = [self.outputs[name] for name in pipeline.inputs(stage)] or self.sources
            file = f"{number:02}-{stage.name}{stage.suffix}"
            path = self.shared_folder / file
            follows_target = any(Path(node.abspath).parent == self.folder for node in inputs)
            if not stage.shared or follows_target or is_taken(stage, path, inputs):
                path = self.folder / file
            self.outputs[stage.name] = add_rule(self.env, stage, path, inputs)
