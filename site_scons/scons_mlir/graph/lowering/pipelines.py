"""Which pipeline a program goes through, and what that means for its runtime."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from scons_mlir import backends
from scons_mlir.backends import reference
from scons_mlir.backends.reference.survey import Survey, survey
from scons_mlir.backends.reference.wrappers import wrap_entries
from scons_mlir.backends.target import Target
from scons_mlir.errors import UserError, suggestion
from scons_mlir.graph import variables
from scons_mlir.graph.project import project
from scons_mlir.graph.rules.remembering import remembered
from scons_mlir.job.releases import is_later
from scons_mlir.passes.entries import pack_entries
from scons_mlir.stage import Makes, Pipeline

PIPELINES: dict[str, Callable[[Target], Pipeline]] = {"tuned": backends.tuned} | {
    name: functools.partial(reference.pipeline, name) for name in reference.NAMES
}


def choose_pipeline(
    default: str | Pipeline,
    target: Target,
    sources: Sequence[Any],
    weights: Sequence[int],
) -> Pipeline:
    own = {default.name: default} if isinstance(default, Pipeline) else {}
    name = variables.given("pipeline") or (default if isinstance(default, str) else default.name)
    if name not in own and name.lower() not in PIPELINES:
        raise UserError(f"unknown pipeline '{name}'. {suggestion(name, [*PIPELINES, *own])}")
    pipeline = own[name] if name in own else pipeline_for(name.lower(), target, sources)
    if name not in own and not pipeline.making(Makes.SPLIT):
        pipeline = reference.refusing_mappings(pipeline)
    return _with_weights(pipeline, weights)


def pipeline_for(name: str, target: Target, sources: Sequence[Any]) -> Pipeline:
    """One of PIPELINES, as it fits this model's file."""
    found = _survey(sources)
    if name != "tuned":
        return reference.pipeline(name, target, owns_buffers=found.has_buffers)
    if any(found):
        return reference.in_place_of_tuned(target, owns_buffers=found.has_buffers)
    return backends.tuned(target)


def with_runtime_for(pipeline: Pipeline, target: Target, sources: Sequence[Any]) -> Target:
    """The target, with the device that the pipeline's program expects."""
    steps = (getattr(step, "func", step) for stage in pipeline for step in stage.passes)
    is_own = pipeline.making(Makes.INTERFACE)
    if not (is_own or wrap_entries in steps) or not target.host_device:
        return target
    device = target.host_device
    if _survey(sources).uses_runner_utilities:
        device = dataclasses.replace(device, libraries=[*device.libraries, *runner_utilities()])
    return dataclasses.replace(target, device=device)


def runner_utilities() -> list[str]:
    """With all that they load, so that the executable's folder runs on any machine."""
    major, minor, *rest = project().toolchains["new"].version.split(".")
    ending = f"so.{major}.{minor}" + "git" * "".join(rest).endswith("git")
    utilities = [f"libmlir_{name}_utils.{ending}" for name in ("runner", "c_runner", "float16")]
    if is_later(major):
        lib = project().toolchains["new"].install() / "lib"
        loaded = (f"lib{name}.{ending}" for name in ("mlir_apfloat_wrappers", "MLIR", "LLVM"))
        utilities += [name for name in loaded if (lib / name).exists()]
    return [*utilities, "libstdc++.so.6", "libgcc_s.so.1"]


def _with_weights(pipeline: Pipeline, weights: Any) -> Pipeline:
    is_list = isinstance(weights, list | tuple | range)
    if not is_list or not all(type(position) is int and position >= 0 for position in weights):
        raise UserError(f"weights={weights!r} must list positions of arguments, such as [0]")
    for stage in pipeline if weights else ():
        for step in (pack_entries, wrap_entries):
            if step in stage.passes:
                told = functools.partial(step, weights=list(weights))
                passes = [told if other is step else other for other in stage.passes]
                return pipeline.replace(stage.name, stage.change(passes=passes))
    return pipeline


def _survey(sources: Sequence[Any]) -> Survey:
    """A file that the build makes is not there yet, and is taken to be on tensors."""
    if len(sources) != 1 or sources[0].has_builder():
        return Survey()
    return _survey_file(Path(sources[0].srcnode().abspath))


@functools.cache
def _survey_file(path: Path) -> Survey:
    if path.suffix == ".py":  # a script that exports the model, which may quote any MLIR
        return Survey()
    return Survey(*remembered(survey, path))
