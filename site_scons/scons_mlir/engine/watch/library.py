"""The native library that reports what compiled code does, and the log that it writes."""

import os
from pathlib import Path
from typing import NamedTuple

from scons_mlir.engine.preloading import preloadable
from scons_mlir.job.reads import Reads, Use
from scons_mlir.toolchain import Toolchain

_FILES = [Path(__file__).with_name(n) for n in ("log.h", "preload.cpp", "rebind.cpp")]
_PATTERN, _VARIABLE = "g", "v"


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
    return preloadable(compiler, *_FILES)
