"""A model through its pipeline to objects: what programs, libraries and modules start from."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from scons_mlir import backends, frontends
from scons_mlir.backends.scheduling import keep_stored_kernels
from scons_mlir.backends.target import Target
from scons_mlir.errors import UserError
from scons_mlir.graph import aliases, variables
from scons_mlir.graph.commands.show import add_show
from scons_mlir.graph.lowering.chains import with_cuda_tools, with_interface
from scons_mlir.graph.lowering.export import resolve
from scons_mlir.graph.lowering.layout import Layout, overridden_kernels
from scons_mlir.graph.lowering.pairing import add_identity, identity_object
from scons_mlir.graph.lowering.pipelines import choose_pipeline, with_runtime_for
from scons_mlir.graph.lowering.schedules import with_own_schedules
from scons_mlir.graph.lowering.transforms import (
    around_scripts,
    chosen_transform,
    with_transform,
    without_note,
)
from scons_mlir.graph.project import project
from scons_mlir.graph.rules.rule import add_rule, file_node
from scons_mlir.stage import Makes, Pipeline, Stage


@dataclass(frozen=True)
class Lowered:
    name: str
    layout: Layout
    #: What MlirCheckpoint returned, if the model has weights.
    checkpoint: Any
    emulate: bool
    #: Gives a pipeline this model's export and era, but not the user's changes.
    for_model: Callable[[Pipeline], Pipeline]
    #: With a checkpoint: the node of the file by which the program knows its own weights.
    identity: Any = None

    def identity_objects(self) -> list[Any]:
        return [identity_object(self.layout.env, self.identity)] if self.identity else []


def lower(
    env: Any,
    name: str,
    source: Any,
    weights: Sequence[int] = (),
    has_main: bool = False,
    *,
    target: str | Sequence[str] = "cpu",
    pipeline: str | Pipeline = "tuned",
    edit: Callable[[Pipeline], Pipeline] | None = None,
    export: Stage | None = None,
    export_for: Mapping[str, Stage] | None = None,
    era: str | None = None,
    schedules: Mapping[str, Any] | None = None,
    transform: Any = None,
    checkpoint: Any = None,
    folder: str | None = None,
    emulate: bool = False,
    cuda_runtime: str | None = None,
    tf32: bool = False,
    winograd: bool = False,
    activations: str = "f32",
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
    transform = chosen_transform(transform)
    options = {
        "tf32": variables.choice("tf32", ["yes", "no"] if tf32 else ["no", "yes"]),
        "winograd": variables.choice("winograd", ["yes", "no"] if winograd else ["no", "yes"]),
        "activations": variables.choice("activations", ["f32", "bf16", "int16"], activations),
        "cuda_runtime": variables.given("cuda_runtime") or cuda_runtime,
    }

    def for_model(export: Stage | None, stages: Pipeline) -> Pipeline:
        stages = frontends.for_era(stages, reader) if reader else stages
        stages = without_note(stages) if transform is True else stages
        return stages.after_export(export) if export else stages

    lowered = []
    for chosen in _targets(target):
        for option, apply in chosen.options.items():
            if value := options.get(option, variables.given(option)):
                chosen = apply(chosen, value)
        exports = (export_for or {}).items()
        own = next((stage for pattern, stage in exports if fnmatch(chosen.name, pattern)), None)
        adapt = functools.partial(for_model, own or export)
        stages = adapt(choose_pipeline(pipeline, chosen, sources, weights))
        stages = with_own_schedules(env, stages, model_folder, chosen, own_schedules)
        stages = chosen.edit(with_transform(env, stages, transform))
        is_own = isinstance(pipeline, Pipeline) and stages.name == pipeline.name
        overridden = overridden_kernels(env, model_folder, chosen, stages, sources)
        stock = () if is_own else keep_stored_kernels(stages, overridden).stages
        if edit:
            stages = edit(stages)
            if not isinstance(stages, Pipeline):
                raise UserError("edit= must return a pipeline: `return pipeline.insert(...)`")
        stages = Pipeline(stages.name, [*map(with_cuda_tools, around_scripts(stages))])
        if isinstance(pipeline, Pipeline) and pipeline.name == stages.name:
            stages = with_interface(stages, chosen, weights, has_main)
        stages = keep_stored_kernels(stages, overridden)
        chosen.check_toolchains(stages, project().toolchains)
        chosen = with_runtime_for(stages, chosen, sources)
        build = Layout(env, model_folder, chosen, stages, sources, has_own_export=bool(own))
        if {
            Makes.IMPORTED,
            Makes.CONSTANTS,
        } <= build.made.keys():  # or both would report a bad file
            env.Requires(build.made[Makes.CONSTANTS], build.made[Makes.IMPORTED])
        add_show(env, build)
        if until := variables.given("until"):
            env.Default(build.outputs[stages[until].name])
            aliases.refuse_run(f"until={until} stops before there is an executable")
            continue
        identity = [add_identity(env, build, checkpoint, stock, edit)] if checkpoint else []
        for file, stage in chosen.by_products(name).items():
            inputs = [build.made.get(read) or build.outputs.get(read) for read in stage.reads]
            if all(inputs):  # a user's pipeline may have dropped them
                add_rule(env, stage, build.folder / file, [*inputs, *identity])
        lowered.append(Lowered(name, build, checkpoint, emulate, adapt, *identity))
    return lowered


def _targets(default: str | Sequence[str]) -> list[Target]:
    given = variables.given("target") or default
    names = given.split(",") if isinstance(given, str) else given
    return list({target.name: target for target in map(backends.find_target, names)}.values())
