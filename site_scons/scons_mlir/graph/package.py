"""The `package` command."""

from pathlib import Path
from typing import Any

from scons_mlir.graph.built import Built
from scons_mlir.graph.checkpoint import weights_state
from scons_mlir.graph.rule import add_rule
from scons_mlir.stage import Stage


def add_package(env: Any, built: Built, record: Any) -> None:
    name = f"{built.name}-{built.layout.folder.name}"
    path: Path = built.layout.folder / f"{name}.tar"
    if not built.wants("package", path):
        return
    from scons_mlir.package import WriteArchive

    location = built.checkpoint_location
    write = WriteArchive(name, bool(location), [weights_state(node) for node in location])
    sources = [built.executable, *built.libraries, record, *location]
    stage = Stage("package", function=write, toolchain=None)
    env.Alias("package", add_rule(env, stage, path, sources, cached=False))
