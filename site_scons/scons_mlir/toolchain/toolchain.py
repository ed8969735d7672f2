"""What every toolchain offers, wherever it comes from."""

from __future__ import annotations

import hashlib
import json
import os
from abc import ABC, abstractmethod
from pathlib import Path

from scons_mlir.errors import UserError, suggestion
from scons_mlir.toolchain.manifest import Entry


class Toolchain(ABC):
    def __init__(self, name: str, entry: Entry) -> None:
        self.name = name
        self.entry = entry

    def __repr__(self) -> str:
        return f"<Toolchain {self.name}: {self.origin}>"

    @property
    @abstractmethod
    def version(self) -> str:
        """Known without installing anything."""

    @property
    @abstractmethod
    def digest(self) -> str:
        """Names the contents, the same on every machine, without installing anything."""

    @property
    @abstractmethod
    def origin(self) -> str:
        """A few words on where it comes from."""

    @property
    @abstractmethod
    def prefix(self) -> Path:
        """Where its own files are, or will be."""

    @abstractmethod
    def install(self) -> Path:
        """The toolchain's folder, downloaded or built first if it is not there."""

    @property
    def members(self) -> list[Toolchain]:
        """The toolchains whose files it runs with: as a rule, itself alone."""
        return [self]

    @property
    def description(self) -> str:
        return f"{self.entry.title} {self.version}"

    @property
    def installed(self) -> bool:
        return self.prefix.is_dir()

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
        return self._environment_at(self.install())

    def _environment_at(self, prefix: Path) -> dict[str, str]:
        variables = {"LC_ALL": "C", "PATH": str(prefix / "bin")}
        if temporary := os.environ.get("TMPDIR"):
            variables["TMPDIR"] = temporary
        for name, value in self.entry.layout.environment.items():
            variables[name] = value.replace("{prefix}", str(prefix))
        return variables


def digest_of(*contents: object) -> str:
    return hashlib.sha256(json.dumps(contents, sort_keys=True).encode()).hexdigest()
