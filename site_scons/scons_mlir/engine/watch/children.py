"""Watches the processes that a stage starts, through a library that is preloaded into them.

Unlike a compiler's dependency file, that serves any program, and also shows the files that were
looked for in vain, whose arrival would change the result. It needs no right to trace.
"""

import contextlib
import ctypes
import functools
import os
import threading
from collections.abc import Mapping
from pathlib import Path

from scons_mlir.engine.cxx import platform_flags
from scons_mlir.job import Job
from scons_mlir.job.reads import Reads, Use
from scons_mlir.system.files import replacing, sha256
from scons_mlir.system.home import home
from scons_mlir.toolchain import Toolchain

_SOURCE = Path(__file__).with_name("preload.cpp")
_MFD_CLOEXEC = 1
_PATTERN = "g"
_building = threading.Lock()


class Children:
    def __init__(self, compiler: Toolchain, reads: Reads) -> None:
        self._compiler, self._reads = compiler, reads
        self._log = os.fdopen(_file_in_memory(), "rb", buffering=0)
        self._reading = threading.Lock()
        self._unfinished = b""
        self.have_reported = False

    def environment(self, given: Mapping[str, str]) -> dict[str, str]:
        with _building:
            library = _library(self._compiler)
        return {
            **given,
            "LD_PRELOAD": f"{given.get('LD_PRELOAD', '')} {library}".strip(),
            "SCONS_MLIR_READS": _path_to(self._log.fileno()),
            # A program with AddressSanitizer would refuse to start.
            "ASAN_OPTIONS": f"verify_asan_link_order=0:{given.get('ASAN_OPTIONS', '')}",
            # Python trusts a .pyc by size and whole seconds, and so misses a quick edit.
            "PYTHONDONTWRITEBYTECODE": "1",
        }

    def catch_up(self) -> None:
        """Notes what they have done since the last call."""
        with self._reading:
            news = b"" if self._log.closed else self._log.readall()
            *records, self._unfinished = (self._unfinished + news).split(b"\0")
            self.have_reported |= bool(records)
            for record in map(os.fsdecode, dict.fromkeys(records)):
                if record[0] == _PATTERN:
                    self._reads.note(Use.LIST, Path(record[1:]).parent)
                else:
                    self._reads.note(Use(record[0]), Path(record[1:]))

    def close(self) -> None:
        self.catch_up()
        with self._reading:
            self._log.close()


@functools.cache
def _library(compiler: Toolchain) -> str:
    """From memory, as LD_PRELOAD cannot name a path with a space."""
    kept = home() / "watch" / f"{sha256(_SOURCE)[:16]}.so"
    if kept.exists():
        code = kept.read_bytes()
    else:
        job = Job([], kept, kept, {"new": compiler})
        flags = ["-Wall", "-Werror", "-O1", "-fPIC", "-fno-exceptions", "-shared", "-nostdlib++"]
        flags += ["-std=c++20", "-static-libgcc", "-fuse-ld=lld", *platform_flags(job)]
        code = job.run("clang++", *flags, _SOURCE, "-ldl", "-o", "-")
        with contextlib.suppress(OSError), replacing(kept) as partial:
            partial.write_bytes(code)
    descriptor = _file_in_memory()
    os.write(descriptor, code)
    return _path_to(descriptor)


def _file_in_memory() -> int:
    """Conda's Python lacks os.memfd_create. On a full disk, a real file would lose records."""
    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(b"scons-mlir", _MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


def _path_to(descriptor: int) -> str:
    return f"/proc/{Path('/proc/self').readlink()}/fd/{descriptor}"
