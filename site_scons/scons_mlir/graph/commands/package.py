"""The `package` command."""

from pathlib import Path
from typing import Any

from scons_mlir.graph.lowering.built import Built
from scons_mlir.graph.lowering.checkpoint import weights_state
from scons_mlir.graph.rules.rule import add_rule
from scons_mlir.stage import Stage


def add_package(env: Any, built: Built, record: Any) -> None:
    name = f"{built.name}-{built.layout.folder.name}"
    path: Path = built.layout.folder / f"{name}.tar"
    if not built.wants("package", path):
        return
    from scons_mlir.commands.package.archive import WriteArchive

    location = built.checkpoint_location
    write = WriteArchive(name, bool(location), [weights_state(node) for node in location])
    sources = [built.executable, *built.libraries, record, *location]
    stage = Stage("package", function=write, toolchain=None)
    env.Alias("package", add_rule(env, stage, path, sources, cached=False))
