"""The `package` command."""

import sys
from pathlib import Path
from typing import Any

from scons_mlir.graph.lowering.built import Built, is_asked_for
from scons_mlir.graph.lowering.checkpoint import weights_state
from scons_mlir.graph.lowering.layout import Layout
from scons_mlir.graph.project import project
from scons_mlir.graph.rules.cleaning import clean_with
from scons_mlir.graph.rules.recipe import path_of
from scons_mlir.graph.rules.rule import add_rule, say
from scons_mlir.stage import Stage


def objects_to_link(env: Any, name: str, layout: Layout) -> list[Any]:
    """For a package, kernels for the build machine's own CPU get a fallback for other CPUs."""
    objects, folder = layout.objects(), layout.folder / "fallback"
    clean_with(env, objects, folder)
    if not is_asked_for("package", _archive(name, layout)):
        return objects
    from scons_mlir.backends.host import CompileKernels
    from scons_mlir.backends.host.fallback import add_fallback

    for stage in layout.pipeline:
        if not isinstance(stage.function, CompileKernels) or stage.function.cpu != "native":
            continue
        compiled = layout.outputs[stage.name]
        if compiled not in objects or _is_overridden(compiled):
            say(
                f"warning: the object of '{stage.name}' is overridden or changed by a later stage, "
                "so this package runs only on CPUs like this one. For others, package "
                "target=cpu-x86-64-v3.",
                sys.stderr,
            )
            continue
        fallback = Stage("fallback", function=add_fallback, toolchain=stage.toolchain)
        source = _fallback_files(env, layout, folder)[layout.pipeline.inputs(stage)[0]]
        both = add_rule(env, fallback, folder / "both.o", [compiled, source])
        return [both if node is compiled else node for node in objects]
    return objects


def _fallback_files(env: Any, layout: Layout, folder: Path) -> dict[str, Any]:
    """By stage. Where one is edited by hand, the fallback must come from the same files."""
    from scons_mlir.backends.host.fallback import for_baseline

    files, stages = dict(layout.outputs), layout.kernel_stages()[:-1]
    is_edited = any(_is_overridden(files[stage.name]) for stage in stages)
    if is_edited or all(for_baseline(stage) is stage for stage in stages):
        return files
    for stage in stages:
        inputs = [files[name] for name in layout.pipeline.inputs(stage)]
        path = folder / files[stage.name].name
        files[stage.name] = add_rule(env, for_baseline(stage), path, inputs)
    return files


def _is_overridden(node: Any) -> bool:
    return bool(project().rules[path_of(node)].override)


def _archive(name: str, layout: Layout) -> Path:
    return layout.folder / f"{name}-{layout.folder.name}.tar"


def add_package(env: Any, built: Built, record: Any) -> None:
    path = _archive(built.name, built.layout)
    if not built.wants("package", path):
        return
    from scons_mlir.commands.package.archive import WriteArchive

    location = built.checkpoint_location
    write = WriteArchive(path.stem, bool(location), [weights_state(node) for node in location])
    sources = [built.executable, *built.libraries, record, *location]
    stage = Stage("package", function=write, toolchain=None)
    env.Alias("package", add_rule(env, stage, path, sources, cached=False))
