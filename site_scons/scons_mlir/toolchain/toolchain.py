"""One pinned toolchain."""

import hashlib
import json
import os
from functools import cached_property
from pathlib import Path

from scons_mlir.errors import UserError, suggestion
from scons_mlir.home import home
from scons_mlir.toolchain.lock import Pin
from scons_mlir.toolchain.manifest import Entry

#: Raise this when the same packages and layout begin to unpack to different files.
UNPACKING_VERSION = 1


class Toolchain:
    def __init__(self, name: str, entry: Entry, pin: Pin) -> None:
        self.name = name
        self.version = pin.version
        self.description = f"{entry.title} {pin.version}"
        self._packages = pin.packages
        self._layout = entry.layout

    def __repr__(self) -> str:
        return f"<Toolchain {self.name}: {self.description}>"

    @cached_property
    def digest(self) -> str:
        """Names the contents, the same on every machine, without installing anything."""
        contents = [UNPACKING_VERSION, [each.sha256 for each in self._packages], self._layout]
        return hashlib.sha256(json.dumps(contents, sort_keys=True).encode()).hexdigest()

    @property
    def installed(self) -> bool:
        return self._prefix().is_dir()

    def install(self) -> Path:
        """The toolchain's folder, downloaded first if it is not there."""
        prefix = self._prefix()
        if not prefix.is_dir():
            from scons_mlir.toolchain.store import install

            install(prefix, self._packages, self._layout, f"{self.name} ({self.description})")
        return prefix

    def tool(self, name: str) -> Path:
        """One of the toolchain's own programs; never one from PATH."""
        folder = self.install() / "bin"
        if "/" not in name and (folder / name).is_file():
            return folder / name
        tools = sorted(path.name for path in folder.glob("*") if path.is_file())
        raise UserError(
            f"toolchain '{self.name}' ({self.description}) has no tool '{name}'. "
            f"{suggestion(name, tools)}"
        )

    def environment(self) -> dict[str, str]:
        """The whole environment to run its tools in. Only TMPDIR comes from ours."""
        prefix = self.install()
        variables = {"LC_ALL": "C", "PATH": str(prefix / "bin")}
        if temporary := os.environ.get("TMPDIR"):
            variables["TMPDIR"] = temporary
        for name, value in self._layout.environment.items():
            variables[name] = value.replace("{prefix}", str(prefix))
        return variables

    def _prefix(self) -> Path:
        return home() / "toolchains" / f"{self.name}-{self.digest[:16]}"
