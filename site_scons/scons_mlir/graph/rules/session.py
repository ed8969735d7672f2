"""One build's hold on build/: taking turns with other builds, and clearing up."""

import atexit
import contextlib
import fcntl
import functools
import gc
import itertools
import os
import shutil
import sys
import threading
from pathlib import Path

from SCons.Script import GetOption

from scons_mlir.engine.history import Listing, Stamp
from scons_mlir.graph.console import say
from scons_mlir.graph.project import project
from scons_mlir.graph.rules import finding
from scons_mlir.graph.signing import modules
from scons_mlir.job import kept_after_failure, our_command
from scons_mlir.system.files import remove_partials
from scons_mlir.system.home import home

#: Tells a build that this one starts not to wait for it.
_HOLDER = "SCONS_MLIR_BUILDING"
_beginning = threading.Lock()


def begin() -> None:
    """Called before any target is looked at, which is after every SConscript has been read."""
    with _beginning:  # or a second thread would wait for ever on this build's own lock
        _begin_once()


@functools.cache
def _begin_once() -> None:
    modules.forget()
    finding.given_variables()
    atexit.register(gc.freeze)  # or leaving would take a last, long look at the graph and the ops
    if GetOption("no_exec") or GetOption("question"):
        return
    history = project().history
    if _take_turn(project().root):
        _clear_up_after_killed_builds()
    atexit.register(_finish_cleaning if GetOption("clean") else project().digests.save)
    for folder, listing in project().listings.items():
        if (before := history.listing(folder)) != listing:
            try:
                if before:  # with both, a build that stops halfway leaves no file unlisted
                    both = before.files | {name: name for name in listing.files.values()}
                    history.remember(folder, before._replace(files=both))
                    _renumber(before.files, listing)
                history.remember(folder, listing)
            except OSError as error:  # the first stage will say more; the next build tries again
                say(f"warning: cannot tidy {project().short(folder)}: {error.strerror}", sys.stderr)


def set_aside_if_edited(target: Path, stamp: Stamp | None) -> None:
    if stamp and project().digests.of(target) not in (None, stamp.output, stamp.replaces):
        _set_aside(target, stamp)


def set_aside_if_unknown(target: Path, new_output: str | None) -> None:
    """Without a stamp, a hand edit cannot be told from an old output. Only text is edited."""
    if project().digests.of(target) not in (None, new_output) and _is_text(target):
        _set_aside(target, None)


def _is_text(path: Path) -> bool:
    with path.open("rb") as file:
        return b"\0" not in file.read(1024)


def _set_aside(target: Path, stamp: Stamp | None) -> None:
    marks = itertools.chain(["edited"], (f"edited-{n}" for n in itertools.count(2)))
    names = (target.with_name(f"{target.stem}.{mark}{target.suffix}") for mark in marks)
    aside = target.rename(next(name for name in names if not name.exists()))
    name, aside_name = project().name_of(target), project().name_of(aside)
    with contextlib.suppress(OSError):
        project().history.remember_aside(aside, stamp)
    was = "was" if stamp else "may have been"
    message = f"warning: {name} {was} edited by hand; that version is now {aside_name}"
    if any(name in listing.files.values() for listing in project().listings.values()):
        message += f"\n  To build from it: {our_command()} override {aside_name}"
    say(message, sys.stderr)


def discard(target: Path) -> None:
    """Removes a target and all that goes with it, but no work of the user's."""
    if not project().history.stamp(target) and target.is_file() and _is_text(target):
        say(f"warning: {project().short(target)} stays: it may have been edited", sys.stderr)
    else:
        _remove(target)
    discard_kept(target)


def discard_kept(target: Path) -> None:
    """What a failure left. People edit those files, to narrow the failure down."""
    for file in filter(Path.exists, kept_after_failure(target)):
        if not project().history.stamp(file):
            _set_aside(file, None)
        _remove(file)


def remember_kept(target: Path) -> None:
    with contextlib.suppress(OSError):
        for file in filter(Path.exists, kept_after_failure(target)):
            remember_as_made(file)


def remember_as_made(file: Path) -> None:
    """For a file that no rule makes, so that an edit to it can be told."""
    digest = project().digests.of(file)
    project().history.remember(file, Stamp(None, {}, [], {}, digest, None, 0, False))


def _remove(file: Path) -> None:
    set_aside_if_edited(file, project().history.stamp(file))
    file.unlink(missing_ok=True)
    project().history.forget(file)


def _take_turn(root: Path) -> bool:
    """Two builds with different settings would link each other's files. True if it is alone."""
    if os.environ.get(_HOLDER) == str(root):
        return False
    folder = os.open(root, os.O_RDONLY)  # never closed: the lock ends with the process
    try:
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say(f"waiting for another build in {root} to finish", sys.stderr)
            fcntl.flock(folder, fcntl.LOCK_EX)
    except OSError:  # some network file systems have no such locks
        return False
    os.environ[_HOLDER] = str(root)
    return True


def _clear_up_after_killed_builds() -> None:
    folders = {project().state, *(target.parent for target in project().rules)}
    writers = {writer for folder in folders for writer in remove_partials(folder)}
    # Other projects may be writing to the cache, so only these writers' files go.
    cache = getattr(project().cache, "folder", None) or home() / "cache"
    for writer in writers:
        with contextlib.suppress(OSError):
            for partial in list(cache.glob(f"*/*/{writer}*")):
                partial.unlink()


def _renumber(before: dict[str, str], now: Listing) -> None:
    """Moves the files of stages that have a new number, and removes those of dropped stages."""
    root, history = project().root, project().history
    for stage, name in before.items():
        old = root / name
        if name == now.files.get(stage) or old in project().rules:
            continue
        if stage in now.files and (stamp := history.stamp(old)) and old.exists():
            new = root / now.files[stage]
            if not new.exists():
                new.parent.mkdir(parents=True, exist_ok=True)
                history.remember(new, stamp)
                old.rename(new)
        discard(old)


def _finish_cleaning() -> None:
    root, history = project().root, project().history
    with contextlib.suppress(OSError):
        for file in itertools.filterfalse(Path.exists, project().cleaned):
            history.forget(file)
        for folder, listing in project().listings.items():
            if not any((root / name).exists() for name in listing.files.values()):
                history.forget(folder)
        if not any(history.folder.glob("*.stamp")):
            shutil.rmtree(history.folder)
    for folder_name, _, _ in os.walk(project().build, topdown=False):
        with contextlib.suppress(OSError):
            Path(folder_name).rmdir()  # only if it is empty
