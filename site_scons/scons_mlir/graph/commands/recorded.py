"""The results that `check` can take from a model's own framework."""

import zipfile
from pathlib import Path
from typing import Any

from scons_mlir.errors import UserError
from scons_mlir.frontends.exports import Unpack
from scons_mlir.graph import variables
from scons_mlir.graph.lowering.export import EXPORTS
from scons_mlir.graph.rules.recipe import path_of
from scons_mlir.graph.rules.rule import add_rule
from scons_mlir.stage import Stage


def recorded_results(
    env: Any, source: Any, arguments: list[str], needed: list[Any]
) -> tuple[Path | None, list[str]]:
    """A .npz of inputs and results, if there is one, and the arguments that go with its inputs.

    If the build makes it, its node is added to `needed`.
    """
    files, others = _split_inputs(arguments)
    if not (export := EXPORTS.get(source)):
        return None if files else _beside(source), arguments
    target = path_of(source).with_name(f"{export.exporter.name}.npz")
    if judge := export.exporter.judge:
        if not files and (beside := _beside(export.model)):
            return beside, arguments
        if missing := next((file for file in files if not file.is_file()), None):
            raise UserError(f"--input {missing}: there is no such file")
        stage, sources = judge(export.request, others), [export.model, *files]
        needed.append(add_rule(env, stage, target, sources, cached=False, watch=True))
    elif files:
        return None, arguments
    else:
        stage = Stage("example", function=Unpack("example"), toolchain=None)
        needed.append(add_rule(env, stage, target, [source], cached=False))
    return target, others


def _split_inputs(arguments: list[str]) -> tuple[list[Path], list[str]]:
    files, others, words = [], [], iter(arguments)
    for word in words:
        option, is_joined, value = word.partition("=")
        if option == "--input":
            files.append(variables.as_path(value if is_joined else next(words, "")))
        else:
            others.append(word)
    return files, others


def _beside(model: Any) -> Path | None:
    """What an exporter left beside the model's file."""
    file = Path(model.srcnode().abspath).with_suffix(".npz")
    if not zipfile.is_zipfile(file):
        return file if file.exists() else None  # reading it will say what is wrong
    with zipfile.ZipFile(file) as archive:
        return file if "out0.npy" in archive.namelist() else None
