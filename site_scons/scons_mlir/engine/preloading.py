"""Small native libraries of ours, for LD_PRELOAD."""

import contextlib
import ctypes
import functools
import hashlib
import os
import threading
from pathlib import Path

from scons_mlir.engine.cxx import platform_flags
from scons_mlir.job import Job
from scons_mlir.system.files import replacing
from scons_mlir.system.home import home
from scons_mlir.toolchain import Toolchain

_MFD_CLOEXEC = 1
_building = threading.Lock()


def preloadable(compiler: Toolchain, *files: Path) -> str:
    """Its path. It lies in memory, as LD_PRELOAD cannot name a path with a space."""
    with _building:
        return _library(compiler, files)


def file_in_memory() -> int:
    """Conda's Python lacks os.memfd_create. On a full disk, a real file would lose records."""
    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(b"scons-mlir", _MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


def path_to(descriptor: int) -> str:
    return f"/proc/{Path('/proc/self').readlink()}/fd/{descriptor}"


@functools.cache
def _library(compiler: Toolchain, files: tuple[Path, ...]) -> str:
    digest = hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()
    kept = home() / "watch" / f"{digest[:16]}.so"
    if kept.exists():
        code = kept.read_bytes()
    else:
        job = Job([], kept, kept, {"new": compiler})
        flags = ["-Wall", "-Werror", "-O1", "-fPIC", "-fno-exceptions", "-shared", "-nostdlib++"]
        flags += ["-std=c++20", "-static-libgcc", "-fuse-ld=lld", "-Wl,-Bsymbolic"]
        sources = [file for file in files if file.suffix == ".cpp"]
        code = job.run("clang++", *flags, *platform_flags(job), *sources, "-ldl", "-o", "-")
        with contextlib.suppress(OSError), replacing(kept) as partial:
            partial.write_bytes(code)
    with os.fdopen(descriptor := file_in_memory(), "wb", closefd=False) as file:
        file.write(code)
    return path_to(descriptor)
