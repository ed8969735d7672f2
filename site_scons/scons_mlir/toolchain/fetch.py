"""Getting the files of a toolchain: side by side, from the network or from `vendor`."""

import re
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import NamedTuple, TypeVar
from urllib.parse import unquote, urlsplit

from scons_mlir.errors import UserError
from scons_mlir.system.files import sha256
from scons_mlir.toolchain.download import Address, Report, download
from scons_mlir.toolchain.git import export_commit
from scons_mlir.toolchain.lock import PYPI, Package
from scons_mlir.toolchain.manifest import FROM_PYPI, Archive, Commit
from scons_mlir.toolchain.mirror import ARCHIVE_MIRROR, MIRROR, archive_url, channel_url
from scons_mlir.toolchain.offline import is_offline, lacking, vendor_folder
from scons_mlir.toolchain.progress import progress_bar

PARALLEL_DOWNLOADS = 6
#: Within a vendor folder.
VENDORED = "toolchains"

_T = TypeVar("_T")
Part = Package | Archive | Commit


class _File(NamedTuple):
    """What all kinds of part have in common."""

    #: Within any folder of such files.
    place: Path
    size: int | None
    sha256: str | None
    is_remote: bool

    def is_in(self, folder: Path) -> bool:
        path = folder / self.place
        return path.is_file() and (not self.sha256 or sha256(path) == self.sha256)


def fetch_all(
    parts: Sequence[Part], folder: Path, doing: str, then: Callable[[Path], _T]
) -> list[_T]:
    """Downloads into `folder` what it lacks, and gives each file to `then` once it is there."""
    files = {part: _describe(part) for part in parts}
    vendor = vendor_folder()
    holders = [folder, vendor / VENDORED] if vendor else [folder]
    found = {
        part: holder / file.place
        for holder in holders
        for part, file in files.items()
        if file.is_in(holder)
    }
    missing = {part: file for part, file in files.items() if part not in found}
    if is_offline() and (remote := [file for file in missing.values() if file.is_remote]):
        raise _lacking(remote, holders[-1])
    sizes = [file.size for file in missing.values()]
    total = None if None in sizes else sum(filter(None, sizes))
    amount = f": {total / 1e6:.0f} MB to download" if missing and total is not None else ""
    print(doing + amount, file=sys.stderr)
    received = dict.fromkeys(missing, 0)
    abandoned = threading.Event()

    def fetch(part: Part) -> _T:
        def report(size: int) -> None:
            if abandoned.is_set():
                raise CancelledError
            received[part] = size
            show(sum(received.values()))

        if abandoned.is_set():
            raise CancelledError
        path = found.get(part, folder / files[part].place)
        if part in missing:
            path.parent.mkdir(parents=True, exist_ok=True)
            _fetch(part, path, report)
        return then(path)

    with progress_bar(total) as show, ThreadPoolExecutor(PARALLEL_DOWNLOADS) as pool:
        try:
            largest_first = sorted(files, key=lambda part: -(files[part].size or 0))
            futures = {part: pool.submit(fetch, part) for part in largest_first}
            for future in as_completed(futures.values()):
                future.result()
        finally:
            abandoned.set()  # after a failure or Ctrl-C, do not wait for the other downloads
    return [futures[part].result() for part in parts]


def _describe(part: Part) -> _File:
    if isinstance(part, Package):
        return _File(Path(part.sha256[:16], part.file), part.size, part.sha256, True)
    if isinstance(part, Commit):
        place = Path(part.commit[:16], f"{part.commit}.tar")
        return _File(place, None, None, not Path(part.repository).is_dir())
    url = urlsplit(part.url)
    name = re.sub(r"[^\w.+-]", "_", unquote(url.path.rpartition("/")[2]))[-100:].strip(".")
    return _File(Path(part.sha256[:16], name or "archive"), None, part.sha256, url.scheme != "file")


def _fetch(part: Part, path: Path, report: Report) -> None:
    if isinstance(part, Commit):
        export_commit(part, path)
    elif isinstance(part, Archive) and part.url.startswith(FROM_PYPI):
        project, _, file = part.url.removeprefix(FROM_PYPI).partition("/")
        address = _address(Package(PYPI, project, file, 0, part.sha256))
        download(address, path, None, part.sha256, report)
    elif isinstance(part, Archive):
        advice = f"Check 'archive' and 'sha256' in the manifest, or set {ARCHIVE_MIRROR}."
        download(Address(archive_url(part.url), advice), path, None, part.sha256, report)
    else:
        download(_address(part), path, part.size, part.sha256, report)


def _address(package: Package) -> Address:
    if package.channel == PYPI:
        from scons_mlir.toolchain.pypi import wheel_address

        return wheel_address(package)
    return Address(
        f"{channel_url(package.channel)}/{package.subdir}/{package.file}",
        f"{MIRROR} chooses another mirror, and `scons-mlir toolchain lock --upgrade NAME` "
        "another file.",
    )


def _lacking(files: Sequence[_File], holder: Path) -> UserError:
    names = [
        f"a sound copy of {file.place.name}" if (holder / file.place).exists() else file.place.name
        for file in files
    ]
    return lacking(", ".join(names))
