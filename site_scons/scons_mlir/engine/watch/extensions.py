"""Watches the compiled code that a Python stage calls, inside scons itself."""

import contextlib
import ctypes
import functools
import os
import re
import sys
import threading
from pathlib import Path

from scons_mlir.engine.preloading import file_in_memory, path_to
from scons_mlir.engine.watch.children import Children
from scons_mlir.engine.watch.library import Log, library
from scons_mlir.job.reads import EVERY_VARIABLE, Reads, Use
from scons_mlir.system import processes
from scons_mlir.system.shipped import is_library_file, site_folders
from scons_mlir.toolchain import Toolchain

_MAPPED_CODE = re.compile(
    rb"^\S+ r.xp \S+ \S+ \d+ +(/.*\.so[.\d]*)(?: \(deleted\))?$", re.MULTILINE
)
_PROVIDED = tuple(
    f"{os.path.realpath(f'{prefix}/{lib}')}/"
    for prefix in ("", "/usr", sys.prefix, sys.base_prefix)
    for lib in ("lib", "lib64")
)
_LOAD = "import _ctypes, posix, sys; _ctypes.dlopen(sys.argv[1], posix.RTLD_LAZY)"
_starting = threading.Lock()


class Extensions:
    """A library's own threads may work for any stage, so what they do counts for all that run."""

    def __init__(self, compiler: Toolchain, reads: Reads) -> None:
        self._reads, self._thread = reads, threading.current_thread()
        with _starting:
            self._log: Log | None = Log(_log_of_process(compiler))
        self._reading = threading.Lock()

    def catch_up(self) -> None:
        with self._reading:
            if not self._log or not (news := self._log.news()):
                return
            others = {t.native_id for t in threading.enumerate() if self._runs_other_steps(t)}
            for record in (record for record in news if record.thread not in others):
                if record.letter == Use.START.value:
                    self._reads.doubt = f"compiled code starts {record.name}, which is not watched"
                elif not is_library_file(record.name):  # a package is signed as a whole
                    record.add_to(self._reads)

    def close(self) -> None:
        self.catch_up()
        self._log = None

    def _runs_other_steps(self, thread: threading.Thread) -> bool:
        return thread is not self._thread and type(thread).__module__.startswith("SCons.")


def users_libraries() -> list[Path]:
    """Those loaded into scons that come with neither the system, Python nor a package."""
    names = {*map(os.fsdecode, _MAPPED_CODE.findall(Path("/proc/self/maps").read_bytes()))}
    provided = (*_PROVIDED, *map(os.path.realpath, site_folders()))
    return sorted(Path(name) for name in names if not name.startswith(provided))


@functools.cache
def read_on_loading(library: Path, compiler: Toolchain) -> Reads:
    """Its constructors run before it can be watched here, so another process loads it again."""
    reads = Reads()
    with contextlib.closing(Children(compiler, reads)) as children:
        command = [sys.executable, "-I", "-S", "-c", _LOAD, str(library)]
        done = processes.run(command, env=children.environment(os.environ), capture_output=True)
    if done.returncode:
        reads.doubt = f"{library.name} does not load alone, so what it reads then cannot be seen"
    elif b"getenv\0" in library.read_bytes():
        reads.variables.add(EVERY_VARIABLE)
    reads.uses = {(use, path): None for use, path in reads.uses if not is_library_file(str(path))}
    return reads


@functools.cache
def _log_of_process(compiler: Toolchain) -> int:
    loaded, descriptor = ctypes.CDLL(library(compiler)), file_in_memory()
    loaded.sconsMlirWatchThisProcess(ctypes.c_void_p(loaded._handle), path_to(descriptor).encode())
    return descriptor
