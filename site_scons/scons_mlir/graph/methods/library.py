"""MlirLibrary and MlirModule, and the commands that make the same of any MlirProgram."""

from pathlib import Path
from typing import Any

from SCons.Script import COMMAND_LINE_TARGETS

from scons_mlir.commands.library import sources
from scons_mlir.commands.library.interface import WriteInterface
from scons_mlir.engine.cxx import identifier
from scons_mlir.graph import aliases, variables
from scons_mlir.graph.lowering.checkpoint import link_checkpoint
from scons_mlir.graph.lowering.lowered import Lowered, lower
from scons_mlir.graph.lowering.native import compile_ours, link_library
from scons_mlir.graph.lowering.usage import declare_usage
from scons_mlir.graph.rules.cleaning import clean_with
from scons_mlir.graph.rules.rule import add_rule
from scons_mlir.stage import Makes, Stage
from scons_mlir.system.declarations import passing_options_to


@passing_options_to(lower)
def mlir_library(
    env: Any, name: str, source: Any, *, shared: bool = False, **options: Any
) -> list[Any]:
    """Returns a library for each target, and puts the header on `env`'s CPPPATH."""
    models = lower(env, name, source, **options)
    env.AppendUnique(CPPPATH=[_header(env, model).dir for model in models[:1]])
    return [_with_header(env, model, shared) for model in models]


@passing_options_to(lower)
def mlir_module(env: Any, name: str, source: Any, **options: Any) -> list[Any]:
    """Returns a Python file for each target."""
    return [_module(env, model) for model in lower(env, name, source, **options)]


def add_commands(env: Any, model: Lowered, executable: Any) -> None:
    if "library" in COMMAND_LINE_TARGETS:
        for shared in (False, True):
            _with_header(env, model, shared)
    if "module" in COMMAND_LINE_TARGETS:
        _module(env, model)
    if env.GetOption("clean"):
        name, folder = identifier(model.name), model.layout.folder
        made = ["library", "include", f"lib{name}.a", f"lib{name}.so", f"{name}.py", "__pycache__"]
        clean_with(env, executable, *(folder / each for each in made))


def _with_header(env: Any, model: Lowered, shared: bool) -> Any:
    library, layout = _library(env, model, shared), model.layout
    emulator = layout.emulator() if aliases.wants_emulator(layout.target, model.emulate) else []
    env.Requires(library, [_header(env, model), *emulator])
    env.Alias("library", library)
    return library


def _module(env: Any, model: Lowered) -> Any:
    layout = model.layout
    wanted = aliases.wants_emulator(layout.target, model.emulate, will_run=True)
    emulator = layout.emulator() if wanted else []
    write = sources.WriteModule(
        str(Path(emulator[0].abspath).relative_to(layout.folder)) if emulator else None,
        layout.target.emulator.title if layout.target.emulator else None,
        model.emulate or variables.choice("emulate", ["auto", "yes", "no"]) == "yes",
    )
    stage = Stage("module", function=write, files=[sources.MODULE], toolchain=None)
    path = layout.folder / f"{identifier(model.name)}.py"
    module = add_rule(env, stage, path, [_interface(env, model)])
    env.Requires(module, [_library(env, model, shared=True), *emulator])
    env.Alias("module", module)
    return module


def _library(env: Any, model: Lowered, shared: bool) -> Any:
    layout = model.layout
    source = _from_template(env, model, "functions", sources.FUNCTIONS, "library/functions.c")
    objects = [compile_ours(env, source), *layout.objects()]
    path = layout.folder / f"lib{identifier(model.name)}{'.so' if shared else '.a'}"
    library, *beside = link_library(env, path, objects, layout.target.device)
    declare_usage(library, [] if shared else beside)
    if model.checkpoint:
        beside.append(link_checkpoint(env, model.checkpoint, layout.folder))
    env.Requires(library, beside)
    return library


def _header(env: Any, model: Lowered) -> Any:
    file = f"include/{identifier(model.name)}.h"
    return _from_template(env, model, "header", sources.HEADER, file)


def _from_template(env: Any, model: Lowered, name: str, template: Path, file: str) -> Any:
    stage = Stage(name, function=sources.write_c, files=[template], toolchain=None)
    return add_rule(env, stage, model.layout.folder / file, [_interface(env, model)])


def _interface(env: Any, model: Lowered) -> Any:
    layout = model.layout
    stage = Stage("interface", function=WriteInterface(identifier(model.name)))
    text = [layout.made[Makes.LINALG]] if Makes.LINALG in layout.made else []
    path = layout.folder / "library/interface.json"
    return add_rule(env, stage, path, [*text, *layout.objects()])
