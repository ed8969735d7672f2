"""Watches the Python code that a thread runs, and the threads and processes that it starts."""

import contextlib
import functools
import importlib.machinery
import os
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import unquote, urlsplit

from scons_mlir.engine.watch.children import Children
from scons_mlir.job.reads import EVERY_VARIABLE, Reads, Use
from scons_mlir.system import processes
from scons_mlir.system.shipped import PACKAGE, is_library_file
from scons_mlir.toolchain import Toolchain

_WATCH = "scons_mlir_watch"  # an attribute of a thread
_WRITING = os.O_WRONLY | os.O_TRUNC | os.O_EXCL
_UNSEEN = ("os.system", "os.fork", "os.forkpty", "os.posix_spawn")
_EVENTS = {"open", "os.listdir", "os.scandir", "os.rename", "sqlite3.connect", "ctypes.dlopen"}
_EVENTS |= {*_UNSEEN}
#: A module runs only for the first stage that imports it, so what it reads then counts for all.
_on_import = Reads()
_hooking = threading.Lock()


@dataclass
class _Watch:
    reads: Reads
    children: Children


@contextlib.contextmanager
def watching(reads: Reads, compiler: Toolchain, own_tool: Path | None = None) -> Iterator[None]:
    with _hooking:
        _add_hooks()
    watch = _Watch(reads, Children(compiler))
    try:
        with _watched_by(watch):
            yield
    finally:
        if not watch.children.finish(reads) and own_tool:
            reads.doubt = (
                f"{own_tool.name} is linked statically, so what it reads cannot be seen. "
                "List that in files=, or the tool itself if it reads nothing else"
            )


def add_imports(reads: Reads) -> None:
    reads.uses |= _on_import.uses.copy()
    reads.variables |= _on_import.variables.copy()


@contextlib.contextmanager
def _watched_by(watch: _Watch | None) -> Iterator[None]:
    earlier = _watch_of_thread()
    setattr(threading.current_thread(), _WATCH, watch)
    try:
        yield
    finally:
        setattr(threading.current_thread(), _WATCH, earlier)


def _watch_of_thread() -> _Watch | None:
    return getattr(threading.current_thread(), _WATCH, None)


def _callers() -> list[tuple[str, str, str]]:
    """The module, file and function of each, innermost first."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    named = ((f.f_globals.get("__name__"), f.f_code.co_filename, f.f_code.co_name) for f in frames)
    return [(str(module), *rest) for module, *rest in named if module != __name__]  # type: ignore[misc]


def _records() -> list[Reads]:
    """Where this thread's reads go now. A toolchain is signed by its pins, not by its download."""
    if not (watch := _watch_of_thread()):
        return []
    callers = _callers()
    if any(module.startswith("scons_mlir.toolchain") for module, _, _ in callers):
        return []
    imported = (
        file for module, file, name in callers if name == "<module>" and module != "__main__"
    )
    return [watch.reads, *([_on_import] if any(map(_is_local, imported)) else [])]


def _is_local(file: str) -> bool:
    return not is_library_file(file) and not file.startswith(f"{PACKAGE}/")


def _note(use: Use, path: object) -> None:
    if isinstance(path, str | bytes | os.PathLike) and (records := _records()):
        with _watched_by(None):
            for reads in records:
                reads.note(use, Path(os.fsdecode(path)))


def _note_variable(name: str) -> None:
    """Ours, and those that Python reads for us, say only how to run a tool."""
    for reads in _records():
        askers = (m for m, _, _ in _callers() if m.partition(".")[0] not in sys.stdlib_module_names)
        if not next(askers, PACKAGE.name).startswith(PACKAGE.name):
            reads.variables.add(name)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS or not _watch_of_thread():
        return
    if event == "open":
        _note(Use.WRITE if arguments[2] & _WRITING else Use.READ, arguments[0])
    elif event == "os.rename":
        _note(Use.WRITE, arguments[1])
    elif event == "ctypes.dlopen":
        _note(Use.LOOK, arguments[0])
    elif event == "sqlite3.connect":
        name = os.fsdecode(arguments[0])
        name = unquote(urlsplit(name).path) if name.startswith("file:") else name
        _note(Use.READ, name)
        _note(Use.LOOK, f"{name}-wal")
    elif event in _UNSEEN:
        for reads in _records() if _callers()[0][0] != processes.__name__ else ():
            reads.doubt = f"what {event} starts cannot be watched. Use subprocess or job.run"
    elif "importlib" not in _callers()[0][0]:
        folder = arguments[0] or "."
        folder = Path(f"/proc/self/fd/{folder}").readlink() if isinstance(folder, int) else folder
        _note(Use.LIST, folder)


def _before(owner: Any, name: str, hook: Callable[..., object]) -> None:
    usual = getattr(owner, name)

    @functools.wraps(usual)
    def hooked(*arguments: Any, **options: Any) -> Any:
        if arguments and _watch_of_thread():
            hook(*arguments)
        return usual(*arguments, **options)

    setattr(owner, name, hooked)
    for able in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
        able |= {hooked} if usual in able else set()


@functools.cache
def _add_hooks() -> None:
    """Python announces its opens, but no test for a file and no read of a variable."""
    for name in ("stat", "lstat", "access"):
        _before(os, name, lambda path, *_: _note(Use.LOOK, path))
    _before(os, "fspath", lambda path: _note(Use.MENTION, path))
    _before(PurePath, "__fspath__", lambda path: _note(Use.MENTION, path))
    _before(type(os.environ), "__getitem__", lambda _, name: _note_variable(os.fsdecode(name)))
    _before(type(os.environ), "__iter__", lambda _: _note_variable(EVERY_VARIABLE))
    _before(threading.Thread, "start", lambda new: setattr(new, _WATCH, _watch_of_thread()))
    _watch_processes(subprocess.Popen)
    _import_from_source(importlib.machinery.SourceFileLoader)
    sys.addaudithook(_on_event)


def _watch_processes(popen: Any) -> None:
    usual = popen.__init__

    @functools.wraps(usual)
    def start(*arguments: Any, **options: Any) -> None:
        watch = _watch_of_thread()
        if watch and _records():
            given = dict(os.environ if options.get("env") is None else options["env"])
            with _watched_by(None):
                options["env"] = watch.children.environment(given)
                if not options.get("start_new_session"):
                    options.setdefault("process_group", processes.group())
        usual(*arguments, **options)

    popen.__init__ = start


def _import_from_source(loader: Any) -> None:
    """Python would read a .pyc, which it trusts by size and whole seconds."""
    usual = loader.get_code

    def get_code(instance: Any, name: str) -> Any:
        if not _watch_of_thread() or not _is_local(instance.path):
            return usual(instance, name)
        _on_import.note(Use.READ, Path(instance.path))
        return instance.source_to_code(instance.get_data(instance.path), instance.path)

    loader.get_code = get_code
