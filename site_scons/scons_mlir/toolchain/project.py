"""A project's toolchains: its manifest joined with its lock, over those that ship with us."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from scons_mlir.errors import UserError, suggestion
from scons_mlir.toolchain.local import Local
from scons_mlir.toolchain.lock import LOCK, RUN_LOCK, Pin, is_sound, read_lock
from scons_mlir.toolchain.manifest import DEFAULT_PINS as DEFAULT_PINS
from scons_mlir.toolchain.manifest import MANIFEST, Entry, Request, read_manifest
from scons_mlir.toolchain.stored import FromArchive, FromPackages, FromSource
from scons_mlir.toolchain.toolchain import Toolchain
from scons_mlir.toolchain.with_cxx import WithCxx

FOLDER = "toolchains"
#: SCons takes the first of these that it finds.
SCONSTRUCTS = [
    f"{name}{end}" for end in ("", ".py") for name in ("SConstruct", "Sconstruct", "sconstruct")
]
_NEARLY_THE_MANIFEST = re.compile(r"(toolchains?/)?toolchains?\.toml(\.txt)?", re.IGNORECASE)


class Toolchains:
    """The toolchains by name. Iterating gives the names, the project's own first."""

    def __init__(self, root: Path) -> None:
        self.root = root
        refuse_misplaced_manifest(root)
        self._by_name = self._read(root / FOLDER) if has_pins(root) else {}
        #: The names that the project's own manifest has.
        self.own = list(self._by_name)
        if (root / FOLDER).resolve() != DEFAULT_PINS.resolve():
            for name, toolchain in self._read(DEFAULT_PINS).items():
                self._by_name.setdefault(name, toolchain)

    @classmethod
    def for_project(cls, root: Path) -> Toolchains:
        """The pins in `root/toolchains`, and for other names those that ship with scons-mlir."""
        return cls(root)

    def __getitem__(self, name: str) -> Toolchain:
        if name not in self:
            raise UserError(f"there is no toolchain '{name}'. {suggestion(name, self)}")
        return self._by_name[name]

    def __contains__(self, name: object) -> bool:
        return name in self._by_name

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_name)

    def _read(self, folder: Path) -> dict[str, Toolchain]:
        entries = read_manifest(folder / MANIFEST)
        pins = read_lock(folder / LOCK)
        if stale := _stale(entries, pins, folder):
            raise UserError(f"{stale[0]}: {RUN_LOCK}")
        return {name: self._toolchain(name, entry, pins) for name, entry in entries.items()}

    def _toolchain(self, name: str, entry: Entry, pins: Mapping[str, Pin]) -> Toolchain:
        origin, find = entry.origin, self.__getitem__
        own: Toolchain
        if isinstance(origin, Request):
            return FromPackages(name, entry, self.root, pins[name])
        if isinstance(origin, Path):
            own = Local(name, entry, origin)
        elif entry.build:
            own = FromSource(name, entry, self.root, origin, entry.build, find)
        else:
            own = FromArchive(name, entry, self.root, origin)
        return WithCxx(own, self.root, find) if name == "new" else own


def check_lock(folder: Path) -> list[str]:
    """Fails if `lock` would change a pin. Returns those that only their channel can confirm."""
    entries, pins = read_manifest(folder / MANIFEST), read_lock(folder / LOCK)
    stale = _stale(entries, pins, folder)
    for name in pins:
        if name not in entries or not isinstance(entries[name].origin, Request):
            stale.append(f"{folder / LOCK} pins packages for '{name}', which the manifest lacks")
        elif pins[name].checksum and pins[name] != pins[name].signed():
            stale.append(f"the pin of '{name}' in {folder / LOCK} was edited")
    if stale:
        raise UserError("{}: {}".format("; ".join(stale), RUN_LOCK))
    shipped = read_lock(DEFAULT_PINS / LOCK).values()
    return [name for name, pin in pins.items() if not is_sound(pin, shipped)]


def _stale(entries: Mapping[str, Entry], pins: Mapping[str, Pin], folder: Path) -> list[str]:
    return [
        f"toolchain '{name}' has changed in {folder / MANIFEST} since it was locked"
        if name in pins
        else f"toolchain '{name}' is not in {folder / LOCK}"
        for name, entry in entries.items()
        if isinstance(entry.origin, Request)
        and (name not in pins or pins[name].request != entry.origin)
    ]


def has_pins(root: Path) -> bool:
    return any(os.path.lexists(root / FOLDER / name) for name in (MANIFEST, LOCK))


def has_sconstruct(root: Path) -> bool:
    return any((root / name).exists() for name in SCONSTRUCTS)


def refuse_misplaced_manifest(root: Path) -> None:
    """Or our own pins would be used without a word."""
    if has_pins(root):
        return
    for path in (*root.glob("[Tt]ool*"), *root.glob("[Tt]ool*/*")):
        if _NEARLY_THE_MANIFEST.fullmatch(str(path.relative_to(root))):
            raise UserError(f"{path} is not read. Move it to {root / FOLDER / MANIFEST}.")


def find_root(start: Path) -> Path:
    """The nearest folder, going up, that has pins or an SConstruct."""
    for folder in (start, *start.parents):
        if has_pins(folder) or has_sconstruct(folder):
            return folder
    return start
