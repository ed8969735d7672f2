"""A user's transform script over the whole model: `transform=`, or a stage of their own."""

import functools
from pathlib import Path
from typing import Any

from scons_mlir.backends.scheduling import Choose
from scons_mlir.errors import UserError
from scons_mlir.frontends import IMPORT
from scons_mlir.frontends.mlir.own_script import THE_SCRIPT, ApplyOwnScript, take_script
from scons_mlir.frontends.mlir.stages import upgrade
from scons_mlir.graph import variables
from scons_mlir.graph.rules.rule import file_node
from scons_mlir.kernels.trial import Takes
from scons_mlir.passes.scripts import (
    guard_open_sizes,
    mark_scripted,
    note_signatures,
    refuse_vectors,
    restore_tensors,
)
from scons_mlir.stage import MODEL, Makes, Pipeline, Stage, Transform
from scons_mlir.system.shipped import PACKAGE


def chosen_transform(given: Any) -> Any:
    """A script's file, True for the script in the model's own, or something false."""
    if typed := variables.given("transform"):
        return {"yes": True, "no": False}.get(typed.lower(), variables.as_path(typed))
    return given


def without_note(pipeline: Pipeline) -> Pipeline:
    """That the file's own script is not applied."""
    for stage in (stage for stage in pipeline if stage.function is upgrade):
        quiet = functools.partial(upgrade, script_follows=True)
        pipeline = pipeline.change(stage.name, function=quiet)
    return pipeline


def with_transform(env: Any, pipeline: Pipeline, given: Any) -> Pipeline:
    if not given:
        return pipeline
    if not (linalg := pipeline.making(Makes.LINALG)):
        raise UserError("transform= needs a stage that makes linalg. Add a Transform to a stage.")
    if given is not True:
        file = Transform(Path(file_node(env, given).srcnode().abspath))
        return pipeline.insert(Stage("transform", passes=[file], shared=True), after=linalg.name)
    imported = pipeline.making(Makes.IMPORTED) or IMPORT
    reads = pipeline.inputs(imported) or [MODEL]
    script = Stage("script", function=take_script, reads=reads, needs=IMPORT.needs, shared=True)
    apply = ApplyOwnScript(Stage("transform", passes=[THE_SCRIPT]))
    pipeline = pipeline.insert(Stage("transform", function=apply, shared=True), after=linalg.name)
    pipeline = pipeline.insert(script, before="transform")
    return pipeline.change("transform", reads=[linalg.name, script.name])


def around_scripts(pipeline: Pipeline) -> Pipeline:
    """Tells the built-in stages what each script before them has done."""
    if not (split := pipeline.making(Makes.SPLIT)):
        return pipeline
    choose = (pipeline.making(Makes.SCRIPTS) or split).function
    takes_loops = isinstance(choose, Choose) and choose.takes >= Takes.LOOPS
    marks = [mark_scripted if takes_loops else refuse_vectors]
    is_on_tensors = False
    for stage in reversed(pipeline.stages[: pipeline.stages.index(split)]):
        inner = stage.function.stage if isinstance(stage.function, ApplyOwnScript) else stage
        if places := [n for n, step in enumerate(inner.passes) if _is_users_script(step)]:
            steps = list(inner.passes)
            last = places[-1] + 1
            steps[last:last] = [restore_tensors] * is_on_tensors + marks
            steps[:0] = [note_signatures, guard_open_sizes] * is_on_tensors
            if inner is not stage:
                function = ApplyOwnScript(inner.change(passes=steps))
                pipeline = pipeline.change(stage.name, function=function)
            elif stage.toolchain == "new":
                pipeline = pipeline.change(stage.name, passes=steps)
        is_on_tensors |= any("one-shot-bufferize" in str(step) for step in stage.passes)
    return pipeline


def _is_users_script(step: object) -> bool:
    if isinstance(step, Transform):
        return not step.path.is_relative_to(PACKAGE)
    return isinstance(step, str) and "transform-interpreter" in step
