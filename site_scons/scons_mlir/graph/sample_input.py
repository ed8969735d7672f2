"""Whether `run` passes its own standard input on, or gives the program its sample."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from scons_mlir.graph.rules.rule import say


@contextlib.contextmanager
def input_for(sample: str | None) -> Iterator[IO[bytes] | None]:
    """None is our own standard input."""
    if sample is None or _is_given_input():
        yield None
        return
    if _is_pipe():
        say("note: nothing came through the pipe, so the program gets its sample input", sys.stderr)
    with tempfile.TemporaryFile() as file:
        file.write(sample.encode())
        file.seek(0)
        yield file


def _is_given_input() -> bool:
    """Reads nothing and does not wait, as the program may not want any."""
    import fcntl
    import termios

    if os.isatty(0):
        return False
    try:
        is_piped = _is_pipe() and (_has_producer() or _has_lost_its_producer())
        return is_piped or any(fcntl.ioctl(0, termios.FIONREAD, bytes(4)))
    except OSError:  # it is closed, or /dev/null
        return False


def _is_pipe() -> bool:
    return Path("/proc/self/fd/0").is_fifo()


def _has_producer() -> bool:
    """As in a shell's pipeline. A pipe that a caller merely leaves open may never end."""
    return any(_is_our_input(process / "fd/1") for process in Path("/proc").glob("[0-9]*"))


def _has_lost_its_producer() -> bool:
    """A script on a CI server inherits such a pipe too, but then its shell has the same."""
    import select

    parents = Path(f"/proc/{os.getppid()}/fd/0")
    has_ended = bool(select.select([0], [], [], 0)[0])
    return has_ended and _is_our_input(parents) is False


def _is_our_input(descriptor: Path) -> bool | None:
    """None where we may not look."""
    try:
        return os.path.samestat(descriptor.stat(), os.fstat(0))
    except OSError:
        return None
