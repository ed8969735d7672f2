"""What all the rules of one scons run share."""

import functools
from pathlib import Path
from typing import Any

from SCons.Script import Dir

from scons_mlir.graph.caching import chosen_cache
from scons_mlir.graph.digests import Digests
from scons_mlir.toolchain import Toolchains


class Project:
    def __init__(self) -> None:
        self.root = Path(Dir("#").abspath)
        self.build = self.root / "build"
        self.state = self.build / ".state"
        self.toolchains = Toolchains.for_project(self.root)
        self.digests = Digests(self.state / "digests.json")
        self.cache = chosen_cache()
        #: By target: what makes it. Targets and models may ask for the same file.
        self.rules: dict[Path, Any] = {}

    def short(self, path: Path) -> Path:
        """Rules run in the project's root."""
        return path.relative_to(self.root) if path.is_relative_to(self.root) else path


@functools.cache
def project() -> Project:
    return Project()
