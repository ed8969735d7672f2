"""A project's toolchains: its manifest joined with its lock."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path

from scons_mlir.errors import UserError, suggestion
from scons_mlir.toolchain.lock import LOCK, RUN_LOCK, read_lock
from scons_mlir.toolchain.manifest import MANIFEST, read_manifest
from scons_mlir.toolchain.toolchain import Toolchain

FOLDER = "toolchains"
#: A link to this repository's own pins. A wheel holds the files themselves.
DEFAULT_PINS = Path(__file__).with_name("default_pins")


class Toolchains:
    """The toolchains by name. Iterating gives the names."""

    def __init__(self, toolchains: Iterable[Toolchain]) -> None:
        self._by_name = {toolchain.name: toolchain for toolchain in toolchains}

    @classmethod
    def for_project(cls, root: Path) -> Toolchains:
        """The pins in `root/toolchains`, or else those that ship with scons-mlir."""
        folder = root / FOLDER if has_pins(root) else DEFAULT_PINS
        entries = read_manifest(folder / MANIFEST)
        pins = read_lock(folder / LOCK)
        for name, entry in entries.items():
            if name not in pins:
                raise UserError(f"toolchain '{name}' is not in {folder / LOCK}: {RUN_LOCK}")
            if pins[name].request != entry.request:
                raise UserError(
                    f"toolchain '{name}' has changed in {folder / MANIFEST} since it was locked: "
                    f"{RUN_LOCK}"
                )
        return cls(Toolchain(name, entry, pins[name]) for name, entry in entries.items())

    def __getitem__(self, name: str) -> Toolchain:
        if name not in self:
            raise UserError(f"there is no toolchain '{name}'. {suggestion(name, self)}")
        return self._by_name[name]

    def __contains__(self, name: object) -> bool:
        return name in self._by_name

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_name)


def has_pins(root: Path) -> bool:
    return any((root / FOLDER / name).exists() for name in (MANIFEST, LOCK))


def find_root(start: Path) -> Path:
    """The nearest folder, going up, that has pins or an SConstruct."""
    for folder in (start, *start.parents):
        if has_pins(folder) or (folder / "SConstruct").exists():
            return folder
    return start
