"""Watches the processes that a stage starts, through a library that is preloaded into them.

Unlike a compiler's dependency file, that serves any program, and also shows the files that were
looked for in vain, whose arrival would change the result. It needs no right to trace.
"""

import os
import struct
import threading
from collections.abc import Mapping
from pathlib import Path

from scons_mlir.engine.preloading import file_in_memory, path_to
from scons_mlir.engine.watch.library import Log, library
from scons_mlir.job.reads import Reads
from scons_mlir.toolchain import Toolchain

_ELF64 = b"\x7fELF\x02"
_PT_INTERP = 3
#: The type and the name of the note that holds Go's build id.
_GO_NOTE = b"\x04\0\0\0Go\0\0"
_HEADERS = 8192  # bytes


class Children:
    def __init__(self, compiler: Toolchain, reads: Reads) -> None:
        self._compiler, self._reads = compiler, reads
        self._descriptor = file_in_memory()
        self._log: Log | None = Log(self._descriptor)
        self._reading = threading.Lock()

    def environment(self, given: Mapping[str, str]) -> dict[str, str]:
        return {
            **given,
            "LD_PRELOAD": f"{given.get('LD_PRELOAD', '')} {library(self._compiler)}".strip(),
            "SCONS_MLIR_READS": path_to(self._descriptor),
            # A program with AddressSanitizer would refuse to start.
            "ASAN_OPTIONS": f"verify_asan_link_order=0:{given.get('ASAN_OPTIONS', '')}",
            # Python trusts a .pyc by size and whole seconds, and so misses a quick edit.
            "PYTHONDONTWRITEBYTECODE": "1",
        }

    def catch_up(self) -> None:
        """Notes what they have done since the last call."""
        with self._reading:
            for record in self._log.news() if self._log else ():
                record.add_to(self._reads)

    def close(self) -> None:
        self.catch_up()
        with self._reading:
            self._log = None
            os.close(self._descriptor)


def why_unwatched(program: Path) -> str | None:
    """Why the library would not see what this program reads."""
    if program.name.startswith("ldconfig"):  # ctypes asks it for the system's libraries
        return None
    try:
        with program.open("rb") as file:
            start = file.read(_HEADERS)
    except OSError:
        return f"{program.name} is gone or unreadable"
    if start.startswith(b"#!") and (words := start[2:].split()):
        return why_unwatched(Path(os.fsdecode(words[0])))
    if not start.startswith(_ELF64[:-1]):
        return None  # a shell runs it
    if not start.startswith(_ELF64):
        return f"{program.name} is a 32-bit program"
    first, size, count = struct.unpack_from("<32xQ14xHH", start)
    if _PT_INTERP not in (
        int.from_bytes(start[first + n * size :][:4], "little") for n in range(count)
    ):
        return f"{program.name} is linked statically"
    return f"{program.name} is written in Go, which bypasses libc" if _GO_NOTE in start else None
