"""Single steps, for lowering by hand. Like any builder, each returns a list of nodes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from scons_mlir.engine import overrides
from scons_mlir.engine.history import Listing
from scons_mlir.errors import UserError
from scons_mlir.graph.lowering import chains
from scons_mlir.graph.project import project
from scons_mlir.graph.rules.overriding import Override
from scons_mlir.graph.rules.rule import add_rule, file_node
from scons_mlir.stage import Stage


def mlir_stage(env: Any, target: Any, source: Any, stage: Stage) -> list[Any]:
    if not isinstance(stage, Stage):
        raise UserError(f"MlirStage takes a Stage after its target and source, not {stage!r}")
    return add_step(env, target, source, chains.with_cuda_tools(stage))


def add_step(env: Any, target: Any, source: Any, stage: Stage, **options: Any) -> list[Any]:
    targets = env.Flatten([target])
    sources = [file_node(env, item) for item in env.Flatten([source])]
    if len(targets) != 1:
        raise UserError(f"stage '{stage.name}' writes one file, but has {len(targets)} targets")
    if not sources and not stage.function:
        raise UserError(f"stage '{stage.name}' needs a source")
    path = Path(file_node(env, targets[0]).abspath)
    name, folder = project().name_of(path), project().own_folder(env)
    copy = overrides.copy_of_step(path, folder)
    project().listings[path] = Listing({stage.name: name}, "", copy=project().name_of(copy))
    if copy.is_file():
        override = Override(stage, copy, "")
        inputs = [*sources, file_node(env, copy)]
        node = add_rule(env, override.stage, path, inputs, cached=False, override=override)
    else:
        node = add_rule(env, stage, path, sources, **options)
    node.attributes.chip = max(chains.chip_named(stage), *_notes(sources, "chip"), 0)
    node.attributes.has_kernels = chains.compiles_kernels(stage) or bool(gpu_of(sources))
    return [node]


def gpu_of(nodes: Sequence[Any]) -> str | None:
    """The target that runs the kernels in these outputs of steps, if they have any."""
    if not any(_notes(nodes, "has_kernels")):
        return None
    return chains.gpu_target(max(_notes(nodes, "chip")))


def _notes(nodes: Sequence[Any], name: str) -> list[int]:
    return [getattr(node.attributes, name, 0) for node in nodes]


def words_in(env: Any, arguments: str | Sequence[str]) -> list[str]:
    """A list, or one string of flags."""
    given = arguments if isinstance(arguments, str) else env.Flatten([arguments])
    return list(Stage("step", tool="any", arguments=given).arguments)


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
    arguments = ["-filetype=obj", "-relocation-model=pic", *words_in(env, arguments)]
    stage = Stage("llc", tool="llc", arguments=arguments, toolchain=toolchain)
    return mlir_stage(env, target, source, stage)
