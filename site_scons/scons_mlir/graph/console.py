"""Printing from rules that run at the same time."""

import contextlib
import functools
import os
import sys
import threading
from typing import Any

from scons_mlir.errors import UserError

_LAST_STREAM = 2
_printing = threading.Lock()


def open_closed_streams() -> None:
    """A caller may have closed some. Our pipes would get their numbers, and a note would raise."""
    while (spare := os.open(os.devnull, os.O_RDWR)) <= _LAST_STREAM:
        os.set_inheritable(spare, True)
    if sys.__stderr__:
        os.close(spare)
    else:
        sys.stderr = os.fdopen(spare, "w", errors="replace")


def say(text: str, file: Any = None) -> None:
    with _printing, contextlib.suppress(OSError):  # progress is not worth a failure
        # In one write, or a line from SCons, which takes no lock, could come before the newline.
        print(f"{text}\n", end="", file=file or sys.stdout, flush=True)


@functools.cache
def warn_once(message: str) -> None:
    say(f"warning: {message}", sys.stderr)


def put(result: str) -> None:
    """For what a command is run for. SCons's own standard output ignores a failed write."""
    try:
        with (
            _printing,
            contextlib.suppress(BrokenPipeError),  # the reader, such as head, has enough
            open(sys.stdout.fileno(), "w", encoding="utf-8", closefd=False) as output,
        ):
            print(result, file=output)
    except OSError as error:
        raise UserError(f"cannot write to standard output: {error.strerror}") from None
