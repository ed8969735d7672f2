"""Watches the Python code that a thread runs, and the threads and processes that it starts."""

import concurrent.futures
import contextlib
import functools
import importlib.machinery
import multiprocessing.process
import os
import shutil
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from scons_mlir.engine.watch.children import Children
from scons_mlir.engine.watch.extensions import Extensions
from scons_mlir.job.reads import EVERY_VARIABLE, Reads, Use
from scons_mlir.system import processes
from scons_mlir.system.shipped import PACKAGE, is_library_file
from scons_mlir.toolchain import Toolchain

_WATCH = "scons_mlir_watch"  # an attribute of a thread
_UNSEEN = ("os.system", "os.fork", "os.forkpty", "os.posix_spawn")
_EVENTS = {"open", "os.listdir", "os.scandir", "os.rename", "os.remove", "sqlite3.connect"}
_EVENTS |= {"ctypes.dlopen", "subprocess.Popen", *_UNSEEN}
#: A toolchain is signed by its pins, and a kernel in the cache by its key, not by the files.
_SIGNED = ("scons_mlir.toolchain", "scons_mlir.engine.cache")
_hooking = threading.Lock()


class Watch:
    def __init__(self, reads: Reads, compiler: Toolchain, runs_users_code: bool) -> None:
        self.reads = reads
        self._extensions = Extensions(compiler, reads) if runs_users_code else None
        self.children = Children(compiler, reads)
        #: The user's modules that were first imported under it.
        self.imported: set[Path] = set()
        self.is_over = False

    def __enter__(self) -> None:
        with _hooking:
            _add_hooks()
        setattr(threading.current_thread(), _WATCH, self)

    def __exit__(self, *_: object) -> None:
        self.is_over = True
        self.children.close()
        if self._extensions:
            self._extensions.close()

    def catch_up(self) -> None:
        """Notes what compiled code has done since the last call."""
        self.children.catch_up()
        if self._extensions:
            self._extensions.catch_up()


@contextlib.contextmanager
def _watched_by(watch: Watch | None) -> Iterator[None]:
    earlier = _watch_of_thread()
    setattr(threading.current_thread(), _WATCH, watch)
    try:
        yield
    finally:
        setattr(threading.current_thread(), _WATCH, earlier)


def _watch_of_thread() -> Watch | None:
    watch: Watch | None = getattr(threading.current_thread(), _WATCH, None)
    return watch if watch and not watch.is_over else None


def _callers() -> list[str]:
    """Their modules, innermost first."""
    names = (f.f_globals.get("__name__") for f, _ in traceback.walk_stack(sys._getframe()))
    return [str(name) for name in names if name != __name__]


def _current() -> Watch | None:
    watch = _watch_of_thread()
    return None if watch and any(name.startswith(_SIGNED) for name in _callers()) else watch


def _note(use: Use, path: object) -> None:
    is_library = isinstance(path, str) and is_library_file(path)  # most are, and this is quick
    if is_library or not isinstance(path, str | bytes | os.PathLike) or not (watch := _current()):
        return
    with _watched_by(None), contextlib.suppress(ValueError):  # libraries try any text as a path
        named = Path(os.fsdecode(path)).absolute()
        if not is_library_file(str(named)):  # a package is signed as a whole
            watch.catch_up()  # whether a file was written first depends on the order
            watch.reads.note(use, named)
            if use == Use.READ:  # the links on the way may be gone when the stage ends
                watch.reads.note(use, Path(os.path.realpath(named)))


def _note_look(path: Any, *_: object, dir_fd: int | None = None, **__: object) -> None:
    _note(Use.LOOK, path if dir_fd is None else _inside(dir_fd, path))


def _note_open_inside(path: Any, *_: object, dir_fd: int | None = None, **__: object) -> None:
    """Python's own announcement leaves out the folder."""
    if dir_fd is not None:
        _note_look(path, dir_fd=dir_fd)


def _note_variable(name: str) -> None:
    """Ours, and those that Python reads for us, say only how to run a tool."""
    askers = (m for m in _callers() if m.partition(".")[0] not in sys.stdlib_module_names)
    if (watch := _current()) and not next(askers, PACKAGE.name).startswith(PACKAGE.name):
        watch.reads.variables.add(name)


def _note_unseen(starter: str) -> None:
    if (watch := _current()) and _callers()[0] != processes.__name__:
        watch.reads.doubt = f"what {starter} starts cannot be watched. Use subprocess or job.run"


def _note_start(program: str, folder: str | None, environment: dict[str, str] | None) -> None:
    if watch := _current():
        places = [""] if "/" in program else os.get_exec_path(environment)
        paths = (Path(os.fsdecode(folder or ""), place, program).absolute() for place in places)
        if found := next(filter(shutil.which, paths), None):  # which notes each one as looked for
            watch.reads.note(Use.START, found)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS or not _watch_of_thread():
        return
    if event == "open":
        kept = Use.APPEND if arguments[2] & os.O_WRONLY else Use.READ
        _note(Use.WRITE if arguments[2] & (os.O_TRUNC | os.O_EXCL) else kept, arguments[0])
    elif event == "os.rename":
        _note(Use.WRITE, _inside(arguments[3], arguments[1]))
    elif event == "os.remove":  # what is there afterwards is the stage's own
        _note(Use.WRITE, _inside(arguments[1], arguments[0]))
    elif event == "ctypes.dlopen":
        _note(Use.LOOK, arguments[0])
    elif event == "sqlite3.connect":
        name = os.fsdecode(arguments[0])
        name = unquote(urlsplit(name).path) if name.startswith("file:") else name
        _note(Use.READ, name)
        _note(Use.LOOK, f"{name}-wal")
    elif event == "subprocess.Popen":
        _note_start(os.fsdecode(arguments[0]), *arguments[2:])
    elif event in _UNSEEN:
        _note_unseen(event)
    elif "importlib" not in _callers()[0]:
        folder = arguments[0] or "."
        _note(Use.LIST, _inside(folder, ".") if isinstance(folder, int) else folder)


def _inside(folder: int, name: str) -> Path:
    """`folder` is a descriptor, or negative for the working folder."""
    return Path(
        Path(f"/proc/self/fd/{folder}").readlink() if folder >= 0 else "", os.fsdecode(name)
    )


def _before(owner: Any, name: str, hook: Callable[..., object]) -> None:
    usual = getattr(owner, name)

    @functools.wraps(usual)
    def hooked(*arguments: Any, **options: Any) -> Any:
        if arguments and _watch_of_thread():
            hook(*arguments, **options)
        return usual(*arguments, **options)

    setattr(owner, name, hooked)
    for able in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
        able |= {hooked} if usual in able else set()


@functools.cache
def _add_hooks() -> None:
    """Python announces its opens, but no test for a file and no read of a variable."""
    for name in ("stat", "lstat", "access", "readlink", "link"):
        _before(os, name, _note_look)
    _before(os, "open", _note_open_inside)
    _before(type(os.environ), "__getitem__", lambda _, name: _note_variable(os.fsdecode(name)))
    _before(type(os.environ), "__iter__", lambda _: _note_variable(EVERY_VARIABLE))
    _before(threading.Thread, "start", lambda new: setattr(new, _WATCH, _watch_of_thread()))
    _before(multiprocessing.process.BaseProcess, "start", lambda _: _note_unseen("multiprocessing"))
    _watch_tasks(concurrent.futures.ThreadPoolExecutor)
    _watch_processes(subprocess.Popen)
    _import_from_source(importlib.machinery.SourceFileLoader)
    sys.addaudithook(_on_event)


def _watch_tasks(pool: Any) -> None:
    """A pool's threads may serve several stages."""
    usual = pool.submit

    def submit(instance: Any, task: Any, /, *arguments: Any, **options: Any) -> Any:
        return usual(instance, _watched_by(_current())(task), *arguments, **options)

    pool.submit = submit


def _watch_processes(popen: Any) -> None:
    usual = popen.__init__

    @functools.wraps(usual)
    def start(*arguments: Any, **options: Any) -> None:
        if watch := _current():
            given = dict(os.environ if options.get("env") is None else options["env"])
            with _watched_by(None):
                options["env"] = watch.children.environment(given)
                # Outside the terminal's group, it could not ask for a password.
                if not options.get("start_new_session") and not os.isatty(0):
                    options.setdefault("process_group", processes.group())
        usual(*arguments, **options)

    popen.__init__ = start


def _import_from_source(loader: Any) -> None:
    """Python would read a .pyc, which it trusts by size and whole seconds."""
    usual = loader.get_code

    def get_code(instance: Any, name: str) -> Any:
        watch = _watch_of_thread()
        if not watch or is_library_file(instance.path) or instance.path.startswith(f"{PACKAGE}/"):
            return usual(instance, name)
        watch.imported.add(Path(instance.path))
        return instance.source_to_code(instance.get_data(instance.path), instance.path)

    loader.get_code = get_code
