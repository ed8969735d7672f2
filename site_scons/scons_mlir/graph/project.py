"""What all the rules of one scons run share."""

import functools
from pathlib import Path
from typing import Any

from SCons.Script import Dir

from scons_mlir.cache import FolderCache
from scons_mlir.errors import UserError
from scons_mlir.graph import variables
from scons_mlir.graph.digests import Digests
from scons_mlir.home import home
from scons_mlir.toolchain import Toolchains


class Project:
    def __init__(self) -> None:
        self.root = Path(Dir("#").abspath)
        self.build = self.root / "build"
        self.state = self.build / ".state"
        self.toolchains = Toolchains.for_project(self.root)
        self.digests = Digests(self.state / "digests.json")
        self.cache = _cache()
        #: By target: what makes it. Targets and models may ask for the same file.
        self.rules: dict[Path, Any] = {}

    def short(self, path: Path) -> Path:
        """Rules run in the project's root."""
        return path.relative_to(self.root) if path.is_relative_to(self.root) else path


@functools.cache
def project() -> Project:
    return Project()


def _cache() -> FolderCache | None:
    chosen = variables.given("cache")
    if not chosen:
        return FolderCache(home() / "cache")
    if chosen.lower() == "off":
        return None
    if "://" in chosen:
        raise UserError("cache= takes a folder or off; a shared cache over HTTP is not supported")
    return FolderCache(variables.as_path(chosen))
