"""Installing a toolchain so that its folder is either whole or absent."""

import platform
import shutil
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from pathlib import Path

import filelock

from scons_mlir.errors import UserError
from scons_mlir.toolchain.download import download
from scons_mlir.toolchain.lock import PYPI, Package
from scons_mlir.toolchain.manifest import Layout
from scons_mlir.toolchain.mirror import channel_url
from scons_mlir.toolchain.progress import progress_bar
from scons_mlir.toolchain.unpack import Unpacked, Unpacker

PARALLEL_DOWNLOADS = 6

_one_at_a_time = threading.Lock()  # a terminal has room for one bar


def install(prefix: Path, packages: Sequence[Package], layout: Layout, label: str) -> None:
    try:
        if (system := f"{platform.system()} {platform.machine()}") != "Linux x86_64":
            raise UserError(f"its packages are for Linux x86_64, and this is {system}")
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with _one_at_a_time, _exclusive(prefix, label):
            if prefix.is_dir():
                return
            unpacker = Unpacker(packages, layout)
            total = sum(package.size for package in packages)
            with _scratch(prefix) as scratch, progress_bar(label, total) as show:
                unpacker.merge(_fetch_all(packages, unpacker, scratch, show), scratch / "whole")
                (scratch / "whole").rename(prefix)
    except UserError as error:
        raise UserError(f"cannot install toolchain {label}: {error}") from None
    except OSError as error:
        raise UserError(
            f"cannot install toolchain {label} in {prefix.parent}: {error}. "
            "SCONS_MLIR_HOME chooses another place."
        ) from None


@contextmanager
def _exclusive(prefix: Path, label: str) -> Iterator[None]:
    lock = filelock.FileLock(prefix.with_name(f".{prefix.name}.lock"))
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        print(f"waiting for another process to install toolchain {label}", file=sys.stderr)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _scratch(prefix: Path) -> Iterator[Path]:
    """Always the same folder, so that the next installer clears up after a killed one."""
    folder = prefix.with_name(f".{prefix.name}.partial")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _fetch_all(
    packages: Sequence[Package], unpacker: Unpacker, scratch: Path, show: Callable[[int], None]
) -> list[Unpacked]:
    channels = {name: channel_url(name) for name in {package.channel for package in packages}}
    received = dict.fromkeys(packages, 0)
    abandoned = threading.Event()

    def fetch(package: Package) -> Unpacked:
        def report(size: int) -> None:
            if abandoned.is_set():
                raise CancelledError
            received[package] = size
            show(sum(received.values()))

        report(0)
        archive = scratch / package.file
        url = f"{channels[package.channel]}/{package.subdir}/{package.file}"
        if package.channel == PYPI:
            from scons_mlir.toolchain.pypi import wheel_url

            url = wheel_url(package)
        download(url, archive, package.size, package.sha256, report)
        unpacked = unpacker.unpack(archive, scratch / f"{package.file}.files")
        archive.unlink()
        return unpacked

    with ThreadPoolExecutor(PARALLEL_DOWNLOADS) as pool:
        try:
            largest_first = sorted(packages, key=lambda package: -package.size)
            futures = {package: pool.submit(fetch, package) for package in largest_first}
            for future in as_completed(futures.values()):
                future.result()
        finally:
            abandoned.set()  # after a failure or Ctrl-C, do not wait for the other downloads
    return [futures[package].result() for package in packages]
