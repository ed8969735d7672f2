"""The steps that are running: it names the slow ones, and ends them all on a signal."""

import contextlib
import functools
import os
import select
import signal
import sys
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass

import SCons.Action

from scons_mlir.graph.console import say
from scons_mlir.system import processes

_FIRST_NEWS = 10  # seconds; each later wait is twice as long
_GRACE = 1  # seconds for a step to end by itself
_HEAD_START = 0.1  # seconds
_STOPPING = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
_starting = threading.Lock()


@dataclass(eq=False)
class _Step:
    line: str
    #: It has the terminal, so it shows its own progress and gets Ctrl-C itself.
    is_in_front: bool
    started: float
    next_news: float = _FIRST_NEWS


_steps: set[_Step] = set()


@functools.cache
def hear_signals() -> int:
    """Only the main thread can do this. SCons's handlers stay, and wait for the running steps."""
    reading, writing = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(writing, warn_on_full_buffer=False)
    return reading


@contextlib.contextmanager
def step(line: str, is_in_front: bool = False) -> Iterator[None]:
    with _starting:
        _start_minding()
    _steps.add(running := _Step(line, is_in_front, time.monotonic()))
    try:
        yield
    finally:
        _steps.remove(running)
        if processes.stopped.is_set():
            time.sleep(_HEAD_START)  # for SCons's handler, or it would report a failure


@functools.cache
def _start_minding() -> None:
    threading.Thread(target=_mind, args=[hear_signals()], daemon=True).start()


def _mind(signals: int) -> None:
    while True:
        if select.select([signals], [], [], 1)[0]:
            if heard := _STOPPING.intersection(os.read(signals, 256)):
                _stop(is_from_terminal=heard == {signal.SIGINT})
            continue
        for each in list(_steps):
            seconds = time.monotonic() - each.started
            if seconds >= each.next_news and SCons.Action.print_actions and not each.is_in_front:
                each.next_news *= 2
                say(f"{each.line} (still running after {seconds:.0f} s)")


def _stop(is_from_terminal: bool) -> None:
    """Python code cannot be stopped from outside. Leaving is safe, as files appear whole."""
    processes.stop(is_from_terminal)
    time.sleep(_GRACE)
    if any(not (each.is_in_front and is_from_terminal) for each in list(_steps)):
        say("scons: Build interrupted.", sys.stderr)
        os._exit(2)
