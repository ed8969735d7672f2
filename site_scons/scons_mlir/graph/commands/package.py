"""The commands `package` and `wheel`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from scons_mlir.graph.console import warn_once
from scons_mlir.graph.lowering.built import Built, is_asked_for
from scons_mlir.graph.lowering.checkpoint import exports_at, weights_state
from scons_mlir.graph.lowering.layout import Layout
from scons_mlir.graph.project import project
from scons_mlir.graph.rules.cleaning import clean_with
from scons_mlir.graph.rules.recipe import path_of
from scons_mlir.graph.rules.rule import add_rule
from scons_mlir.stage import Stage

#: Stands for the wheel in the graph, as that is named after its contents.
WHEEL_MARK = ".wheel"


def is_packaged(name: str, layout: Layout) -> bool:
    return is_asked_for("package", _archive(name, layout))


def objects_to_link(env: Any, layout: Layout, is_shipped: bool) -> list[Any]:
    """For shipping, kernels for the build machine's own CPU get a fallback for other CPUs."""
    objects, folder = layout.objects(), layout.folder / "fallback"
    clean_with(env, objects, folder)
    if not is_shipped:
        return objects
    from scons_mlir.backends.host import CompileKernels
    from scons_mlir.backends.host.fallback import add_fallback

    for stage in layout.pipeline:
        if not isinstance(stage.function, CompileKernels) or stage.function.cpu != "native":
            continue
        compiled = layout.outputs[stage.name]
        if compiled not in objects or _is_overridden(compiled):
            warn_once(
                f"the object of '{stage.name}' is overridden or changed by a later stage, "
                "so this package runs only on CPUs like this one. For others, package "
                "target=cpu-x86-64-v3."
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


def add_package(env: Any, built: Built, record: Any, module: Mapping[str, Any]) -> None:
    """`module` has the nodes of the Python module's files, by their names."""
    path = _archive(built.name, built.layout)
    if not built.wants("package", path):
        return
    from scons_mlir.commands.package.archive import WriteArchive

    files = {node.name: node for node in (built.executable, *built.libraries, record)} | {**module}
    contents, sources = _contents(files, built.checkpoint_location)
    stage = Stage("package", function=WriteArchive(path.stem, contents), toolchain=None)
    archive = add_rule(env, stage, path, sources, cached=False)
    env.Depends(archive, list(map(exports_at, built.checkpoint_location)))
    env.Alias("package", archive)


def add_wheel(
    env: Any, folder: Path, module: str, files: Mapping[str, Any], location: Sequence[Any]
) -> Any:
    from scons_mlir.commands.package.wheel import WriteWheel, is_as_written

    contents, sources = _contents(files, location)
    stage = Stage("wheel", function=WriteWheel(module, contents), toolchain=None)
    mark = add_rule(env, stage, folder / WHEEL_MARK, sources, cached=False)
    env.Depends(mark, list(map(exports_at, location)))
    if not is_as_written(folder / WHEEL_MARK):
        env.AlwaysBuild(mark)
    return mark


def _contents(files: Mapping[str, Any], location: Sequence[Any]) -> tuple[Any, list[Any]]:
    from scons_mlir.commands.package.contents import Contents

    contents = Contents(list(files), [weights_state(node) for node in location])
    return contents, [*files.values(), *location]
