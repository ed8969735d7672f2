"""Reading tar and zip files without writing outside a folder, and writing the tars of `pack`.

Members are written as regular files only, and links are made last, so no file is ever written
through one.
"""

import contextlib
import gzip
import lzma
import os
import shutil
import stat
import sys
import time
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

from scons_mlir.errors import UserError
from scons_mlir.system.files import replacing
from scons_mlir.toolchain.manifest import is_inside

if sys.version_info >= (3, 14):
    import tarfile

    from compression import zstd as zstd
else:
    from backports import zstd as zstd
    from backports.zstd import tarfile

#: What reading a file that is no archive raises.
DAMAGE = (
    *(tarfile.TarError, zipfile.BadZipFile, EOFError, LookupError),
    *(zstd.ZstdError, lzma.LZMAError, zlib.error, gzip.BadGzipFile),
    RuntimeError,  # a zip file with a password, or compressed in a way that Python lacks
)
_SUFFIXES = (".tar.zst", ".tar.xz", ".tar.gz", ".tar")


class Member(NamedTuple):
    name: str
    #: None for a link.
    contents: IO[bytes] | None
    target: str = ""
    is_hard_link: bool = False
    is_executable: bool = False
    time: float | None = None


@dataclass
class Unpacked:
    folder: Path
    files: list[str] = field(default_factory=list)
    #: Not made yet.
    links: dict[str, str] = field(default_factory=dict)


def conda_members(package: Path) -> Iterator[Member]:
    """Not as a stream, which tarfile would copy through a buffer of 10 KB."""
    with contextlib.ExitStack() as opened:
        if package.suffix != ".conda":
            yield from _tar_members(opened.enter_context(tarfile.open(package, "r:bz2")))
            return
        outer = opened.enter_context(zipfile.ZipFile(package))
        inner = opened.enter_context(outer.open(f"pkg-{package.stem}.tar.zst"))
        yield from _tar_members(opened.enter_context(tarfile.open(None, "r:zst", inner)))


def _tar_members(tar: tarfile.TarFile) -> Iterator[Member]:
    for member in tar:
        if member.issym() or member.islnk():
            yield Member(member.name, None, member.linkname, member.islnk())
        elif member.isfile():
            contents, is_executable = tar.extractfile(member), bool(member.mode & stat.S_IXUSR)
            yield Member(member.name, contents, is_executable=is_executable, time=member.mtime)
        elif not member.isdir():
            raise UserError(f"'{member.name}' is not a file or a link")


def zip_members(archive: Path) -> Iterator[Member]:
    with zipfile.ZipFile(archive) as opened:
        for member in opened.infolist():
            mode = member.external_attr >> 16
            if stat.S_ISLNK(mode):
                yield Member(member.filename, None, os.fsdecode(opened.read(member)))
            elif not member.is_dir():
                with opened.open(member) as contents:
                    yield Member(member.filename, contents, is_executable=bool(mode & stat.S_IXUSR))


def write_members(
    members: Iterable[Member], folder: Path, place: Callable[[str], str | None] = str
) -> Unpacked:
    """`place` gives a member's path in the folder, or None to leave it out."""

    def checked(name: str) -> str | None:
        if not is_inside(name):
            raise UserError(f"'{name}' is outside the archive's folder")
        return place(str(PurePosixPath(name)))

    unpacked = Unpacked(folder)
    for member in members:
        if not (name := checked(member.name)):
            continue
        if not member.contents and not member.is_hard_link:
            unpacked.links[name] = member.target
            continue
        path = folder / name
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
        except (FileExistsError, NotADirectoryError, IsADirectoryError):
            raise UserError(f"a part of '{name}' is both a file and a folder") from None
        if member.contents:
            _write_file(member, member.contents, path)
        elif (original := checked(member.target)) and (folder / original).is_file():
            path.hardlink_to(folder / original)
        else:
            raise UserError(f"'{name}' is a hard link to '{member.target}': keep that too")
        unpacked.files.append(name)
    return unpacked


def make_links(links: Mapping[str, str], prefix: Path) -> None:
    prefix = prefix.resolve()

    def checked(name: str, path: Path) -> Path:
        if not (real := Path(os.path.realpath(path))).is_relative_to(prefix):
            raise UserError(f"the link '{name}' leads outside the toolchain's folder")
        return real

    for name, target in links.items():
        # It is made at the very path that was checked, not wherever the kernel would get to.
        link = checked(name, (prefix / name).parent) / PurePosixPath(name).name
        if link.is_dir():
            raise UserError(f"'{name}' is both a link and a folder")
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(target)
    for name in links:  # only now, since one link may lead through another
        checked(name, prefix / name)


def extract(archive: Path, folder: Path) -> None:
    """Drops a single top folder, as most archives have, unless it is a toolchain's own."""
    staging = folder.with_name(f"{folder.name}.top")
    staging.mkdir()
    try:
        with archive.open("rb") as file:
            is_zip = file.read(4) == b"PK\x03\x04"
        if is_zip:
            unpacked = write_members(zip_members(archive), staging)
        else:
            with tarfile.open(archive) as tar:
                unpacked = write_members(_tar_members(tar), staging)
    except DAMAGE as error:
        cause = str(error).partition("\n")[0].rstrip(":")
        raise UserError(f"{archive.name} is not a sound tar or zip file: {cause}") from None
    top, *others = {name.partition("/")[0] for name in (*unpacked.files, *unpacked.links)} or [""]
    if others or top in ("bin", "lib", "include") or not (staging / top).is_dir():
        top = ""
    (staging / top).rename(folder)
    inside = f"{top}/" if top else ""
    make_links({n.removeprefix(inside): target for n, target in unpacked.links.items()}, folder)


def check_suffix(archive: Path) -> None:
    if not archive.name.endswith(_SUFFIXES):
        raise UserError(f"{archive.name} must end in one of: {', '.join(_SUFFIXES)}")


def pack(prefix: Path, names: Iterable[str], top: str, archive: Path) -> None:
    """The same files give the same bytes. A link that leads outside becomes what it leads to."""
    prefix, names = prefix.resolve(), sorted(names)
    packed = {prefix / name for name in names}
    packed |= {
        folder for path in packed for folder in path.parents if folder.is_relative_to(prefix)
    }
    with (
        replacing(archive) as partial,
        partial.open("wb") as file,
        _compressing(file, archive.suffix) as stream,
        tarfile.open(fileobj=stream, mode="w|") as tar,
    ):
        for name in names:
            path, member = prefix / name, tarfile.TarInfo(f"{top}/{name}")
            if path.is_symlink() and (target := Path(os.path.realpath(path))) in packed:
                member.type, member.linkname = tarfile.SYMTYPE, os.path.relpath(target, path.parent)
                tar.addfile(member)
            elif path.is_file():
                status = path.stat()
                member.size = status.st_size
                member.mode = 0o755 if status.st_mode & stat.S_IXUSR else 0o644
                with path.open("rb") as contents:
                    tar.addfile(member, contents)


def _compressing(file: IO[bytes], suffix: str) -> Any:
    if suffix == ".gz":
        return gzip.GzipFile("", "wb", 6, file, mtime=0)
    if suffix == ".xz":
        return lzma.open(file, "wb")
    return zstd.open(file, "wb", level=9) if suffix == ".zst" else contextlib.nullcontext(file)


def _write_file(member: Member, contents: IO[bytes], path: Path) -> None:
    mode = 0o777 if member.is_executable else 0o666  # less the umask
    with open(path, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        shutil.copyfileobj(contents, file)
    # Without its time, Python distrusts packaged bytecode. With one to come, ninja never finishes.
    if member.time is not None and 0 <= member.time < time.time():
        os.utime(path, (member.time, member.time))
