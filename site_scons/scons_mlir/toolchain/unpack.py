"""Making one folder out of packages, as the manifest lays it out.

Packages unpack side by side into folders of their own, and are then merged in the lock's order.
"""

from collections.abc import Sequence
from pathlib import Path

from scons_mlir.errors import UserError
from scons_mlir.toolchain.archive import (
    DAMAGE,
    Unpacked,
    conda_members,
    make_links,
    write_members,
    zip_members,
)
from scons_mlir.toolchain.inventory import files_in
from scons_mlir.toolchain.lock import Package, python_release
from scons_mlir.toolchain.manifest import Layout
from scons_mlir.toolchain.patterns import compile_patterns

#: Where a wheel's other files go, by the folder that they have in its `.data`.
_WHEEL_SCHEMES = {"scripts": "bin/", "headers": "include/", "data": ""}


class Unpacker:
    def __init__(self, layout: Layout, packages: Sequence[Package] = ()) -> None:
        self._layout = layout
        self._keep = compile_patterns(layout.keep)
        self._drop = compile_patterns(layout.drop)
        self._moved = {}
        # Packages that serve any Python leave it to the installer to say which.
        if release := python_release(packages):
            self._moved["site-packages"] = f"lib/python{release}/site-packages"
            self._moved["python-scripts"] = "bin"

    def unpack(self, package: Path, folder: Path) -> Unpacked:
        is_wheel = package.suffix == ".whl"
        try:
            if is_wheel:
                return write_members(zip_members(package), folder, self._place_from_wheel)
            return write_members(conda_members(package), folder, self._place)
        except DAMAGE as error:
            kind = "wheel" if is_wheel else "conda package"
            raise UserError(f"{package.name} is not a {kind}: {error}") from None
        except UserError as error:
            raise UserError(f"{package.name}: {error}") from None

    def choose(self, folder: Path) -> Unpacked:
        """What the layout keeps of a folder that is there already."""
        chosen = Unpacked(folder)
        for name in filter(self._wants, files_in(folder)):
            if (folder / name).is_symlink():
                chosen.links[name] = str((folder / name).readlink())
            else:
                chosen.files.append(name)
        return chosen

    def merge(self, packages: Sequence[Unpacked], prefix: Path) -> None:
        prefix.mkdir()
        files = {name: package.folder for package in packages for name in package.files}
        links = {name: target for package in packages for name, target in package.links.items()}
        for pattern in self._layout.keep:
            if not any(map(compile_patterns([pattern]).fullmatch, [*files, *links])):
                raise UserError(f"no file matches '{pattern}' in the manifest's 'keep'")
        for parent in {name.rpartition("/")[0] for name in files}:
            (prefix / parent).mkdir(parents=True, exist_ok=True)
        for name, folder in files.items():
            (folder / name).replace(prefix / name)
        make_links(links | self._layout.links, prefix)
        for name, target in self._layout.links.items():
            if not (prefix / name).exists():
                raise UserError(f"the manifest links '{name}' to '{target}', which is not there")

    def _place(self, name: str) -> str | None:
        top, slash, rest = name.partition("/")
        name = self._moved.get(top, top) + slash + rest
        return name if not name.startswith("info/") and self._wants(name) else None

    def _place_from_wheel(self, name: str) -> str | None:
        top, *rest = name.split("/", 2)
        if top.endswith(".data") and len(rest) == 2:
            return self._place(_WHEEL_SCHEMES.get(rest[0], "site-packages/") + rest[1])
        return self._place(f"site-packages/{name}")

    def _wants(self, name: str) -> bool:
        return bool(self._keep.fullmatch(name)) and not self._drop.fullmatch(name)
