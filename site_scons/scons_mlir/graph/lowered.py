"""A model through its pipeline to objects: what programs, libraries and modules start from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scons_mlir import backends, frontends
from scons_mlir.backends.cuda.tf32 import allow_tf32
from scons_mlir.backends.target import Target
from scons_mlir.errors import UserError
from scons_mlir.graph import aliases, variables
from scons_mlir.graph.export import resolve
from scons_mlir.graph.layout import Layout
from scons_mlir.graph.pipelines import choose_pipeline, with_runtime_for
from scons_mlir.graph.project import project
from scons_mlir.graph.rule import add_rule, file_node
from scons_mlir.graph.schedules import with_own_schedules
from scons_mlir.graph.show import add_show
from scons_mlir.pinned import require_chip
from scons_mlir.stage import Pipeline, Stage
from scons_mlir.stock_cuda import with_stock_runtime


@dataclass(frozen=True)
class Lowered:
    name: str
    layout: Layout
    #: What MlirCheckpoint returned, if the model has weights.
    checkpoint: Any
    emulate: bool
    #: Gives a pipeline this model's export and era, but not the user's changes.
    for_model: Callable[[Pipeline], Pipeline]


def lower(
    env: Any,
    name: str,
    source: Any,
    weights: Sequence[int] = (),
    *,
    target: str | Sequence[str] = "cpu",
    pipeline: str | Pipeline = "tuned",
    edit: Callable[[Pipeline], Pipeline] | None = None,
    export: Stage | None = None,
    era: str | None = None,
    schedules: Mapping[str, Any] | None = None,
    checkpoint: Any = None,
    folder: str | None = None,
    emulate: bool = False,
    cuda_runtime: str | None = None,
    tf32: bool = False,
) -> list[Lowered]:
    """One for each target. Variables of the same names on the command line win over these."""
    variables.refuse_near_misses()
    sources = [file_node(env, item) for item in env.Flatten([source])]
    own_schedules = {
        pattern: Path(file_node(env, file).srcnode().abspath)
        for pattern, file in (schedules or {}).items()
    }
    model_folder = project().build / (folder or name)
    if model_folder.name == "runtime":
        raise UserError("a model cannot be named 'runtime', as build/runtime is taken; rename it")
    sources, export, checkpoint = resolve(env, folder or name, sources, export, checkpoint)
    reader = variables.given("era") or era
    tf32 = variables.choice("tf32", ["yes", "no"] if tf32 else ["no", "yes"]) == "yes"

    def for_model(stages: Pipeline) -> Pipeline:
        stages = frontends.for_era(stages, reader) if reader else stages
        return stages.after_export(export) if export else stages

    lowered = []
    for chosen in _targets(target):
        stages = for_model(choose_pipeline(pipeline, chosen, sources, (), weights))
        stages = with_own_schedules(env, stages, model_folder, chosen, own_schedules)
        stages = allow_tf32(stages) if tf32 else stages
        if edit:
            stages = edit(stages)
            if not isinstance(stages, Pipeline):
                raise UserError("edit= must return a pipeline: `return pipeline.insert(...)`")
        _require_chip(chosen, stages)
        chosen = with_runtime_for(stages, chosen, sources)
        if stock := variables.given("cuda_runtime") or cuda_runtime:
            chosen = with_stock_runtime(chosen, stock)
        build = Layout(env, model_folder, chosen, stages, sources)
        if {"import", "constants"} <= build.outputs.keys():  # or both would report a bad file
            env.Requires(build.outputs["constants"], build.outputs["import"])
        add_show(env, build)
        if until := variables.given("until"):
            env.Default(build.outputs[stages[until].name])
            aliases.refuse_run(f"until={until} stops before there is an executable")
            continue
        for file, stage in chosen.by_products(name).items():
            if build.outputs.keys() >= set(stage.reads):  # a user's pipeline may have dropped them
                inputs = [build.outputs[read] for read in stage.reads]
                add_rule(env, stage, build.folder / file, inputs)
        lowered.append(Lowered(name, build, checkpoint, emulate, for_model))
    return lowered


def _require_chip(target: Target, pipeline: Pipeline) -> None:
    toolchains = project().toolchains
    stages = {stage.name: stage for stage in pipeline}
    if (binary := stages.get("binary")) and binary.needs:
        for name in ("device-llvm", "ptx", "binary"):
            if llvm := name in stages and stages[name].toolchain:
                require_chip(target.name, toolchains[llvm], toolchains[binary.needs[0]])


def _targets(default: str | Sequence[str]) -> list[Target]:
    given = variables.given("target") or default
    names = given.split(",") if isinstance(given, str) else given
    return list({target.name: target for target in map(backends.find_target, names)}.values())
