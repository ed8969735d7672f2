"""`scons -c` removes only what a build made, as it made it."""

import os
from pathlib import Path
from typing import Any

from scons_mlir.frontends.checkpoint import LINK
from scons_mlir.graph.project import project


def clean_with(env: Any, nodes: Any, *paths: Path) -> None:
    """For files and folders that other commands have left, and that have no rule in this build."""
    if not env.GetOption("clean"):
        return
    for path in paths:
        within = (
            Path(top, name) for top, folders, names in os.walk(path) for name in names + folders
        )
        for file in filter(_is_ours, [path, *([] if path.is_symlink() else within)]):
            env.Clean(nodes, env.fs.Entry(str(file)))
            project().cleaned.append(file)


def _is_ours(file: Path) -> bool:
    if file.name == LINK:
        return file.is_symlink()
    if file.parent.name == "__pycache__":
        return file.suffix == ".pyc"
    stamp = project().history.stamp(file)
    return bool(stamp and stamp.output == project().digests.of(file))
