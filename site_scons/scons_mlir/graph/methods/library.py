"""MlirLibrary and MlirModule, and the commands that make the same of any MlirProgram."""

from pathlib import Path
from typing import Any

from SCons.Script import COMMAND_LINE_TARGETS

from scons_mlir.backends.target import Emulator
from scons_mlir.engine.cxx import identifier
from scons_mlir.graph import aliases, variables
from scons_mlir.graph.commands.package import WHEEL_MARK, add_wheel, is_packaged, objects_to_link
from scons_mlir.graph.lowering.checkpoint import location_of
from scons_mlir.graph.lowering.lowered import Lowered, lower
from scons_mlir.graph.lowering.native import compile_ours, link_library
from scons_mlir.graph.lowering.pairing import LIBRARY_PAIR, link_paired
from scons_mlir.graph.lowering.usage import declare_usage
from scons_mlir.graph.project import project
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
    models = lower(env, name, source, **options)
    for model in models:
        for command in {"wheel", "package"}.intersection(COMMAND_LINE_TARGETS):
            env.Alias(command, _wheel(env, model))
    modules = [_module(env, model) for model in models]
    if env.GetOption("clean"):
        for model, module in zip(models, modules, strict=True):
            _clean_with(env, model, module)
    return modules


def add_commands(env: Any, model: Lowered, executable: Any) -> None:
    if "library" in COMMAND_LINE_TARGETS:
        for shared in (False, True):
            _with_header(env, model, shared)
    if "module" in COMMAND_LINE_TARGETS:
        _module(env, model)
    if "wheel" in COMMAND_LINE_TARGETS:
        env.Alias("wheel", _wheel(env, model))
    if env.GetOption("clean"):
        _clean_with(env, model, executable)


def files_to_package(env: Any, model: Lowered, has_main: bool) -> dict[str, Any]:
    """The module's, unless the program is of a kind that has none."""
    layout = model.layout
    lacks_runtime = has_main and Makes.PLAN not in layout.made  # a main may call any code by itself
    if not is_packaged(model.name, layout) or layout.target.device.copied:
        return {}
    if lacks_runtime and "module" not in COMMAND_LINE_TARGETS:
        return {}
    passages = {_in_folder(model, node): node for node in _passages(env, model)}
    return _shipped_files(env, model, f"{_module_name(env, model)}.py") | passages


def _clean_with(env: Any, model: Lowered, node: Any) -> None:
    """What a command may have made in an earlier build."""
    from scons_mlir.commands.package.wheel import is_as_written, wheels_in

    name, folder = identifier(model.name), model.layout.folder
    made = ["library", "include", "__pycache__", WHEEL_MARK]
    made += [f"lib{name}{suffix}" for suffix in (".a", ".so", "")]
    paths = [folder / each for each in (*made, f"{_module_name(env, model)}.py")]
    clean_with(env, node, *paths)
    if is_as_written(folder / WHEEL_MARK):
        env.Clean(node, [env.fs.Entry(str(wheel)) for wheel in wheels_in(folder)])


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
    module = _module_file(env, model, layout.folder / f"{_module_name(env, model)}.py", emulator)
    env.Requires(module, [_library(env, model, shared=True), *emulator, *_passages(env, model)])
    env.Alias("module", module)
    return module


def _module_name(env: Any, model: Lowered) -> str:
    from scons_mlir.commands.library import naming

    return naming.module_name(model.name, _own_folders(env))


def _own_folders(env: Any) -> list[Path]:
    return [project().root, Path(env.Dir(".").srcnode().abspath)]


def _passages(env: Any, model: Lowered) -> list[Any]:
    """To Python, librosa.so is a module librosa. C needs that name, but a package comes first."""
    from scons_mlir.commands.library import naming, sources

    name = f"lib{identifier(model.name)}"
    if not naming.is_taken(name, _own_folders(env)):
        return []
    stage = Stage("module", function=sources.write_passage, toolchain=None)
    path = model.layout.folder / name / "__init__.py"
    return [add_rule(env, stage, path, [sources.PASSAGE], cached=False)]


def _module_file(env: Any, model: Lowered, path: Path, emulator: list[Any]) -> Any:
    from scons_mlir.commands.library import sources

    layout = model.layout
    write = sources.WriteModule(
        _in_folder(model, emulator[0]) if emulator else None,
        layout.target.emulator.title if layout.target.emulator else None,
        _always_emulates(model),
        _module_name(env, model),
    )
    stage = Stage("module", function=write, files=[sources.MODULE], toolchain=None)
    return add_rule(env, stage, path, [_interface(env, model)], cached=False)


def _always_emulates(model: Lowered) -> bool:
    choice = variables.choice("emulate", ["auto", "yes", "no"])
    return choice == "yes" or (model.emulate and choice != "no")


def _in_folder(model: Lowered, node: Any) -> str:
    return str(Path(node.abspath).relative_to(model.layout.folder))


def _wheel(env: Any, model: Lowered) -> Any:
    files = _shipped_files(env, model, "__init__.py")
    location = [location_of(env, model.checkpoint)] if model.checkpoint else []
    return add_wheel(env, model.layout.folder, _module_name(env, model), files, location)


def _shipped_files(env: Any, model: Lowered, name: str) -> dict[str, Any]:
    """The emulator goes along only if asked for, so that the build machine makes no difference."""
    layout = model.layout
    emulates = _always_emulates(model) and isinstance(layout.target.emulator, Emulator)
    emulator = layout.emulator() if emulates else []
    module = _module_file(env, model, layout.folder / "library/shipped.py", emulator)
    libraries = [*_link(env, model, shared=True), *emulator]
    return {name: module} | {_in_folder(model, node): node for node in libraries}


def _library(env: Any, model: Lowered, shared: bool) -> Any:
    return _link(env, model, shared)[0]


def _link(env: Any, model: Lowered, shared: bool) -> list[Any]:
    """The library, then those that go beside it."""
    from scons_mlir.commands.library import sources

    layout, packaged = model.layout, is_packaged(model.name, model.layout)
    source = _from_template(env, model, "functions", sources.FUNCTIONS, "library/functions.c")
    kernels = objects_to_link(env, layout, shared and (packaged or "wheel" in COMMAND_LINE_TARGETS))
    objects = [compile_ours(env, source), *kernels, *model.identity_objects()]
    path = layout.folder / f"lib{identifier(model.name)}{'.so' if shared else '.a'}"
    # A model that calls a function of its own main must still be packaged.
    flags = ["-Wl,-z,undefs"] if packaged else []
    library, *beside = link_library(env, path, objects, layout.target.device, flags)
    declare_usage(library, [] if shared else beside)
    env.Requires(library, beside)
    if model.checkpoint:
        link = link_paired(env, model.identity, model.checkpoint, LIBRARY_PAIR)
        env.Requires(library, link)
    return [library, *beside]


def _header(env: Any, model: Lowered) -> Any:
    from scons_mlir.commands.library import sources

    file = f"include/{identifier(model.name)}.h"
    return _from_template(env, model, "header", sources.HEADER, file)


def _from_template(env: Any, model: Lowered, name: str, template: Path, file: str) -> Any:
    from scons_mlir.commands.library import sources

    stage = Stage(name, function=sources.write_c, files=[template], toolchain=None)
    return add_rule(env, stage, model.layout.folder / file, [_interface(env, model)])


def _interface(env: Any, model: Lowered) -> Any:
    from scons_mlir.commands.library.interface import WriteInterface

    layout = model.layout
    stage = Stage("interface", function=WriteInterface(identifier(model.name)))
    text = [layout.made[Makes.LINALG]] if Makes.LINALG in layout.made else []
    path = layout.folder / "library/interface.json"
    return add_rule(env, stage, path, [*text, *layout.objects()])
