"""Installing a toolchain so that its folder is either whole or absent."""

import errno
import shutil
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from scons_mlir.errors import UserError
from scons_mlir.system.home import home
from scons_mlir.toolchain.inventory import write_record
from scons_mlir.toolchain.places import Places

_one_at_a_time = threading.RLock()  # a terminal has room for one bar

#: Makes the toolchain as the folder that it is given.
Assemble = Callable[[Path], None]


def install(places: Places, label: str, assemble: Assemble) -> None:
    with _installing(places, label):
        if not places.prefix.is_dir():
            with _assembled(places, assemble) as whole:
                whole.rename(places.prefix)


def reinstall(places: Places, label: str, assemble: Assemble) -> None:
    """The old folder stays until the new one is whole."""
    with _installing(places, label), _assembled(places, assemble) as whole:
        if places.prefix.exists():
            places.prefix.rename(whole.with_name("damaged"))
        whole.rename(places.prefix)


def record_again(places: Places, label: str, assemble: Assemble) -> None:
    """Finds out what the folder should hold, and leaves it as it is."""
    with _installing(places, label), _assembled(places, assemble):
        pass


@contextmanager
def _installing(places: Places, label: str) -> Iterator[None]:
    try:
        places.prefix.parent.mkdir(parents=True, exist_ok=True)
        with _one_at_a_time, _exclusive(places.lock, label):
            yield
    except UserError as error:
        raise UserError(f"cannot install toolchain {label}: {error}") from None
    except OSError as error:
        advice = "SCONS_MLIR_HOME chooses another place."
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            advice = f"`scons-mlir toolchain prune` frees space, and {advice}"
        raise UserError(
            f"cannot install toolchain {label} in {home()}: {error}. {advice}"
        ) from None


@contextmanager
def _exclusive(file: Path, label: str) -> Iterator[None]:
    lock = filelock.FileLock(file)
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
def _assembled(places: Places, assemble: Assemble) -> Iterator[Path]:
    """After a failure the downloads stay, for the next try, unless they have filled the disk."""
    shutil.rmtree(places.scratch, ignore_errors=True)
    places.scratch.mkdir()
    try:
        whole = places.scratch / "whole"
        assemble(whole)
        write_record(whole, places.record)
        yield whole
        shutil.rmtree(places.downloads, ignore_errors=True)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            shutil.rmtree(places.downloads, ignore_errors=True)
        raise
    finally:
        shutil.rmtree(places.scratch, ignore_errors=True)
