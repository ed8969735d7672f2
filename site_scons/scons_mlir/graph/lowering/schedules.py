"""Where a model's own schedules come from: `schedules=`, its `schedules/` folder, and tuning."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from scons_mlir import backends
from scons_mlir.backends.scheduling import SCRIPTS, override_schedules
from scons_mlir.backends.target import Target
from scons_mlir.graph.project import project
from scons_mlir.kernels import tuning_file
from scons_mlir.stage import Pipeline


def with_own_schedules(
    env: Any, pipeline: Pipeline, model_folder: Path, target: Target, given: Mapping[str, Path]
) -> Pipeline:
    """`given` is `schedules=`, whose patterns may start with a target and a colon."""
    folder = project().own_folder(env) / SCRIPTS
    folder /= model_folder.relative_to(project().build) / target.name
    overrides = {file.stem: file for file in sorted(folder.glob("[!.]*.mlir"))}
    for key, file in given.items():
        only, _, pattern = key.rpartition(":")
        if not only or backends.find_target(only).name == target.name:
            overrides.setdefault(pattern, file)
    file = tuning_file_of(env, model_folder)
    tuning = (file, target.name) if file.exists() else None
    return override_schedules(pipeline, overrides, tuning) if overrides or tuning else pipeline


def tuning_file_of(env: Any, model_folder: Path) -> Path:
    return project().own_folder(env) / (model_folder.name + tuning_file.SUFFIX)
