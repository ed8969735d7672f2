"""The native library that reports what compiled code does, and the log that it writes."""

import contextlib
import ctypes
import functools
import hashlib
import os
import threading
from pathlib import Path
from typing import NamedTuple

from scons_mlir.engine.cxx import platform_flags
from scons_mlir.job import Job
from scons_mlir.job.reads import Reads, Use
from scons_mlir.system.files import replacing
from scons_mlir.system.home import home
from scons_mlir.toolchain import Toolchain

_HEADER, *_SOURCES = (Path(__file__).with_name(n) for n in ("log.h", "preload.cpp", "rebind.cpp"))
_MFD_CLOEXEC = 1
_PATTERN, _VARIABLE = "g", "v"
_building = threading.Lock()


class Record(NamedTuple):
    letter: str
    thread: int
    name: str

    def add_to(self, reads: Reads) -> None:
        if self.letter == _VARIABLE:
            reads.variables.add(self.name)
        elif self.letter == _PATTERN:
            reads.note(Use.LIST, Path(self.name).parent)
        else:
            reads.note(Use(self.letter), Path(self.name))


class Log:
    """Gives each record that is appended to this file from now on, once."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._position = os.fstat(descriptor).st_size

    def news(self) -> list[Record]:
        size = os.fstat(self._descriptor).st_size - self._position
        *whole, unfinished = os.pread(self._descriptor, size, self._position).split(b"\0")
        self._position += size - len(unfinished)
        parts = (os.fsdecode(record).partition(" ") for record in dict.fromkeys(whole))
        return [Record(head[0], int(head[1:]), name) for head, _, name in parts]


def library(compiler: Toolchain) -> str:
    """Its path. It lies in memory, as LD_PRELOAD cannot name a path with a space."""
    with _building:
        return _library(compiler)


def file_in_memory() -> int:
    """Conda's Python lacks os.memfd_create. On a full disk, a real file would lose records."""
    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(b"scons-mlir", _MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


def path_to(descriptor: int) -> str:
    return f"/proc/{Path('/proc/self').readlink()}/fd/{descriptor}"


@functools.cache
def _library(compiler: Toolchain) -> str:
    digest = hashlib.sha256(b"".join(map(Path.read_bytes, (_HEADER, *_SOURCES)))).hexdigest()
    kept = home() / "watch" / f"{digest[:16]}.so"
    if kept.exists():
        code = kept.read_bytes()
    else:
        job = Job([], kept, kept, {"new": compiler})
        flags = ["-Wall", "-Werror", "-O1", "-fPIC", "-fno-exceptions", "-shared", "-nostdlib++"]
        flags += ["-std=c++20", "-static-libgcc", "-fuse-ld=lld", "-Wl,-Bsymbolic"]
        code = job.run("clang++", *flags, *platform_flags(job), *_SOURCES, "-ldl", "-o", "-")
        with contextlib.suppress(OSError), replacing(kept) as partial:
            partial.write_bytes(code)
    with os.fdopen(descriptor := file_in_memory(), "wb", closefd=False) as file:
        file.write(code)
    return path_to(descriptor)
