"""Single steps, for lowering by hand. Like any builder, each returns a list of nodes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from scons_mlir.errors import UserError
from scons_mlir.graph.rules.rule import add_rule, file_node
from scons_mlir.stage import Stage


def mlir_stage(env: Any, target: Any, source: Any, stage: Stage) -> list[Any]:
    if not isinstance(stage, Stage):
        raise UserError(f"MlirStage takes a Stage after its target and source, not {stage!r}")
    targets, sources = env.Flatten([target]), env.Flatten([source])
    if len(targets) != 1:
        raise UserError(f"stage '{stage.name}' writes one file, but has {len(targets)} targets")
    if not sources and not stage.function:
        raise UserError(f"stage '{stage.name}' needs a source")
    return [add_rule(env, stage, Path(file_node(env, targets[0]).abspath), sources)]


def mlir_opt(
    env: Any,
    target: Any,
    source: Any,
    passes: Sequence[Any] = (),
    toolchain: str = "new",
    plugins: Sequence[Any] = (),
) -> list[Any]:
    stage = Stage("mlir-opt", passes=passes, toolchain=toolchain, plugins=plugins)
    return mlir_stage(env, target, source, stage)


def mlir_translate(
    env: Any,
    target: Any,
    source: Any,
    arguments: Sequence[str] = ("--mlir-to-llvmir",),
    toolchain: str = "new",
) -> list[Any]:
    stage = Stage("mlir-translate", tool="mlir-translate", arguments=arguments, toolchain=toolchain)
    return mlir_stage(env, target, source, stage)


def mlir_object(
    env: Any, target: Any, source: Any, arguments: Sequence[str] = ("-O3",), toolchain: str = "new"
) -> list[Any]:
    words = arguments if isinstance(arguments, str) else env.Flatten([arguments])
    stage = Stage("llc", tool="llc", arguments=words, toolchain=toolchain)
    stage = stage.change(arguments=["-filetype=obj", "-relocation-model=pic", *stage.arguments])
    return mlir_stage(env, target, source, stage)
