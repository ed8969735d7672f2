"""The runtime's headers, precompiled once for all projects.

The result has this machine's paths in it, so it is no step of the build and no part of a cache key.
The headers themselves are.
"""

import contextlib
import hashlib
import os
import re
import threading
from collections.abc import Sequence
from pathlib import Path

from scons_mlir.engine.history import History
from scons_mlir.job import Job, ToolFailure
from scons_mlir.system.digests import identity
from scons_mlir.system.files import replacing
from scons_mlir.system.home import home
from scons_mlir.system.shipped import PACKAGE

_HEADER = PACKAGE / "runtime/include/scons_mlir/scons_mlir.h"
_FIRST_LINE = rb'(?:\s|//.*\n)*+#include "scons_mlir/scons_mlir\.h"'
_UNUSABLE = r"(PCH|AST|precompiled) (file|header)"
#: Each installation of the package and of the compiler has its own, of 20 MB.
_MOST_KEPT = 8
_building = threading.Lock()


def is_included_first(source: Path) -> bool:
    """Only then does precompiling it change nothing."""
    return bool(re.match(_FIRST_LINE, source.read_bytes()))


def compile_after_header(job: Job, header_flags: Sequence[str], words: Sequence[str]) -> None:
    """Runs clang++ with these words, from where it would be after the header."""
    headers = sorted(_HEADER.parent.glob("*.h"))
    parts = os.getuid(), job.toolchains["new"].digest, header_flags, [*map(identity, headers)]
    path = _folder() / f"{hashlib.sha256(repr(parts).encode()).hexdigest()[:16]}.pch"
    job.reads.covered.append(lambda _, read: read.is_relative_to(path.parent))
    with _building:
        if not path.exists():
            _precompile(job, header_flags, path)
    if not _compiles_with(path, job, words):
        _precompile(job, header_flags, path)  # it was damaged, or another build has removed it
        if not _compiles_with(path, job, words):  # a flag such as -Wno-deprecated sets a macro
            job.run("clang++", *words)


def _compiles_with(header: Path, job: Job, words: Sequence[str]) -> bool:
    try:
        job.run("clang++", *words, "-include-pch", header)
    except ToolFailure as failure:
        if re.search(_UNUSABLE, failure.diagnostic):
            return False
        raise
    return True


def _folder() -> Path:
    shared = home() / "precompiled"
    with contextlib.suppress(OSError):
        shared.mkdir(parents=True, exist_ok=True)
        if os.access(shared, os.W_OK):
            return shared
    return History(Path.cwd()).folder / shared.name


def _precompile(job: Job, flags: Sequence[str], path: Path) -> None:
    with contextlib.suppress(OSError):
        newest_first = sorted(path.parent.iterdir(), key=lambda file: -file.stat().st_mtime)
        for old in newest_first[_MOST_KEPT - 1 :]:
            old.unlink()
    options = ["-xc++-header", "-fpch-instantiate-templates"]
    options += ["-Xclang", "-fno-pch-timestamp"]  # the toolchain may be installed again
    with replacing(path) as partial:
        job.run("clang++", *flags, *options, _HEADER, "-o", partial)
