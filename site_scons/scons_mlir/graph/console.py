"""Printing from rules that run at the same time."""

import contextlib
import functools
import sys
import threading
from typing import Any

from scons_mlir.errors import UserError

_printing = threading.Lock()


def say(text: str, file: Any = None) -> None:
    with _printing, contextlib.suppress(OSError):  # progress is not worth a failure
        print(text, file=file or sys.stdout, flush=True)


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
