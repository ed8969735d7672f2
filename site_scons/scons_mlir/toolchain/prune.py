"""Removing from the home folder what no known project uses."""

import contextlib
import fcntl
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

import filelock

from scons_mlir.errors import UserError
from scons_mlir.system.home import home
from scons_mlir.toolchain.local import Local
from scons_mlir.toolchain.places import Places
from scons_mlir.toolchain.project import Toolchains
from scons_mlir.toolchain.stored import FromSource, Stored
from scons_mlir.toolchain.users import BUILD, forget_lost_projects, known_projects

#: Whatever else is in these folders is not ours to remove.
_OURS = re.compile(r"\.?(\w.*-[0-9a-f]{16})(\.partial|\.log|\.json)?")
_FOLDERS = ("toolchains", "downloads", "builds", "logs", "records")


def prune(root: Path, dry_run: bool) -> Iterator[tuple[Places, int]]:
    """Yields what it removes, with the bytes. What is being installed stays."""
    kept = _kept_for(root, {})
    for project, used in known_projects().items():
        kept |= _kept_for(project, used)
    names = (path.name for folder in _FOLDERS for path in (home() / folder).glob("*"))
    present = {Places(found[1]) for found in map(_OURS.fullmatch, names) if found}
    for places in sorted(present - kept):
        with contextlib.suppress(filelock.Timeout, BlockingIOError), _idle(places):
            size = sum(map(_size, _paths(places)))
            if not dry_run:
                _remove(places)
            yield places, size
    if not dry_run:
        forget_lost_projects()


def _kept_for(root: Path, used: dict[str, Places]) -> set[Places]:
    """What the project pins now. Where that cannot be told, what it used last."""
    try:
        toolchains = Toolchains.for_project(root)
        members = [member for name in toolchains for member in toolchains[name].members]
        kept = {each.places for each in members if isinstance(each, Stored)}
        kept |= {each.build_places for each in members if isinstance(each, FromSource)}
    except UserError:
        return set(used.values())
    store = (home() / "toolchains").resolve()
    for folder in (each.prefix.resolve() for each in members if isinstance(each, Local)):
        kept |= {Places(part.name) for part in (folder, *folder.parents) if part.parent == store}
    # It may inherit these from another release of scons-mlir than this one.
    return kept | {
        places for name, places in used.items() if name.removesuffix(BUILD) not in toolchains.own
    }


@contextlib.contextmanager
def _idle(places: Places) -> Iterator[None]:
    places.lock.parent.mkdir(exist_ok=True)
    with contextlib.ExitStack() as held:
        held.enter_context(filelock.FileLock(places.lock, blocking=False))
        if places.log.exists():  # a source build holds this
            fcntl.flock(held.enter_context(places.log.open()), fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield


def _paths(places: Places) -> list[Path]:
    return [
        places.prefix,
        places.scratch,
        places.downloads,
        places.build,
        places.log,
        places.record,
    ]


def _remove(places: Places) -> None:
    if places.prefix.exists():  # first out of sight, as removing it may be cut short
        shutil.rmtree(places.scratch, ignore_errors=True)
        places.prefix.rename(places.scratch)
    for path in _paths(places):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


def _size(path: Path) -> int:
    files = (Path(folder, name) for folder, _, names in os.walk(path) for name in names)
    return sum(file.lstat().st_size for file in files)
