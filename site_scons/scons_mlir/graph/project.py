"""What all the rules of one scons run share."""

import functools
import sys
from pathlib import Path
from typing import Any

from SCons.Script import Dir

from scons_mlir.engine.history import History, Listing
from scons_mlir.engine.pins import doubt_about
from scons_mlir.graph.caching import chosen_cache
from scons_mlir.graph.console import say
from scons_mlir.system import shipped
from scons_mlir.system.digests import Digests
from scons_mlir.toolchain import Toolchains


class Project:
    def __init__(self) -> None:
        self.root = Path(Dir("#").abspath)
        self.build = self.root / "build"
        self.history = History(self.root)
        self.state = self.history.folder
        self.toolchains = Toolchains.for_project(self.root)
        if warning := doubt_about(self.toolchains["new"]):
            say(f"warning: {warning}", sys.stderr)
        self.digests = Digests(self.state / "digests.json")
        self.cache = chosen_cache()
        #: By target: what makes it. Targets and models may ask for the same file.
        self.rules: dict[Path, Any] = {}
        #: By a layout's folder: its files.
        self.listings: dict[Path, Listing] = {}
        #: Files without a rule that `-c` removes.
        self.cleaned: list[Path] = []

    def own_folder(self, env: Any) -> Path:
        """Where the user's files for this SConscript are: beside it, unless it is one of ours."""
        folder = Path(env.Dir(".").srcnode().abspath)
        return self.root / "models" / folder.name if folder.parent == shipped.MODELS else folder

    def short(self, path: Path) -> Path:
        """Rules run in the project's root."""
        return Path(self.name_of(path))

    def name_of(self, path: Path) -> str:
        return str(path).removeprefix(f"{self.root}/") if path != self.root else "."


@functools.cache
def project() -> Project:
    return Project()
