"""Making one folder out of conda packages, without writing outside it.

Packages unpack side by side into folders of their own, as regular files only. They are then merged
in the lock's order, and links are made last, so no file is ever written through one.
"""

import os
import shutil
import tarfile
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from conda_package_streaming.package_streaming import stream_conda_component

from scons_mlir.errors import UserError
from scons_mlir.toolchain.lock import Package, python_release
from scons_mlir.toolchain.manifest import Layout, is_inside
from scons_mlir.toolchain.patterns import compile_patterns


@dataclass
class Unpacked:
    folder: Path
    files: list[str] = field(default_factory=list)
    links: dict[str, str] = field(default_factory=dict)


class Unpacker:
    def __init__(self, packages: Sequence[Package], layout: Layout) -> None:
        self._layout = layout
        self._keep = compile_patterns(layout.keep)
        self._drop = compile_patterns(layout.drop)
        self._moved = _python_folders(packages)

    def unpack(self, archive: Path, folder: Path) -> Unpacked:
        try:
            return (self._unzip if archive.suffix == ".whl" else self._unpack)(archive, folder)
        except (tarfile.TarError, zipfile.BadZipFile, EOFError, LookupError) as error:
            raise UserError(f"{archive.name} is not a conda package: {error}") from None

    def _unpack(self, archive: Path, folder: Path) -> Unpacked:
        unpacked = Unpacked(folder)
        with archive.open("rb") as file:
            for tar, member in stream_conda_component(archive.name, file):
                if member.isdir():
                    continue
                name = self._destination(member.name, archive)
                if not self._wants(name):
                    continue
                if member.issym():
                    unpacked.links[name] = member.linkname
                    continue
                path = folder / name
                path.parent.mkdir(parents=True, exist_ok=True)
                if member.isfile():
                    _write_file(tar, member, path)
                elif member.islnk():
                    original = self._destination(member.linkname, archive)
                    if not self._wants(original):
                        raise UserError(f"'{name}' is a hard link to '{original}': keep that too")
                    path.hardlink_to(folder / original)
                else:
                    raise UserError(f"{archive.name} holds '{name}', which is not a file or a link")
                unpacked.files.append(name)
        return unpacked

    def _unzip(self, archive: Path, folder: Path) -> Unpacked:
        unpacked = Unpacked(folder)
        with zipfile.ZipFile(archive) as wheel:
            for member in wheel.infolist():
                name = self._destination(_place_in_wheel(member.filename), archive)
                if member.is_dir() or not self._wants(name):
                    continue
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(wheel.read(member))
                if member.external_attr >> 16 & 0o100:
                    (folder / name).chmod(0o755)
                unpacked.files.append(name)
        return unpacked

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
        _make_links(links | self._layout.links, prefix.resolve())
        for name, target in self._layout.links.items():
            if not (prefix / name).exists():
                raise UserError(f"the manifest links '{name}' to '{target}', which is not there")

    def _destination(self, name: str, archive: Path) -> str:
        if not is_inside(name):
            raise UserError(f"{archive.name} holds '{name}', which is outside its folder")
        top, *rest = PurePosixPath(name).parts
        return "/".join([self._moved.get(top, top), *rest])

    def _wants(self, name: str) -> bool:
        is_metadata = name.startswith("info/")
        return (
            not is_metadata and bool(self._keep.fullmatch(name)) and not self._drop.fullmatch(name)
        )


def _python_folders(packages: Sequence[Package]) -> dict[str, str]:
    """Packages that serve any Python leave it to the installer to say which."""
    if release := python_release(packages):
        return {"site-packages": f"lib/python{release}/site-packages", "python-scripts": "bin"}
    return {}


def _place_in_wheel(name: str) -> str:
    """Where a conda package would have a wheel's file."""
    top, _, rest = name.partition("/")
    if not top.endswith(".data"):
        return f"site-packages/{name}"
    scheme, _, rest = rest.partition("/")
    folders = {"scripts": "bin/", "headers": "include/", "data": ""}
    return folders.get(scheme, "site-packages/") + (rest or ".keep")


def _write_file(tar: tarfile.TarFile, member: tarfile.TarInfo, path: Path) -> None:
    contents = tar.extractfile(member)
    assert contents
    mode = 0o777 if member.mode & 0o100 else 0o666  # less the umask
    with open(path, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        shutil.copyfileobj(contents, file)
    os.utime(path, (member.mtime, member.mtime))  # or Python distrusts the packaged bytecode


def _make_links(links: Mapping[str, str], prefix: Path) -> None:
    def check(name: str, path: Path) -> None:
        if not Path(os.path.realpath(path)).is_relative_to(prefix):
            raise UserError(f"the link '{name}' leads outside the toolchain's folder")

    for name, target in links.items():
        link = prefix / name
        check(name, link.parent)
        if link.is_dir():
            raise UserError(f"'{name}' is both a link and a folder")
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(target)
    for name in links:  # only now, since one link may lead through another
        check(name, prefix / name)
