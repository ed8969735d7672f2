"""The tools of a build run in one process group, which does not outlive the build."""

import contextlib
import functools
import os
import signal
import subprocess
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

_PR_SET_PDEATHSIG = 1
_in_front: list[subprocess.Popen[bytes]] = []
_lock = threading.Lock()
#: Set once the build has been told to stop. Its tools' failures are then no news.
stopped = threading.Event()


def group() -> int:
    """For `process_group=`."""
    with _lock:
        _harden_cpu_limit()
        return _leader()


def run(command: Sequence[str | Path], **options: Any) -> subprocess.CompletedProcess[Any]:
    """Outside the terminal's group, a tool that read from it would be suspended."""
    if stopped.is_set():
        raise InterruptedError("the build was interrupted")
    options = options if "input" in options else {"stdin": subprocess.DEVNULL, **options}
    return subprocess.run(command, process_group=group(), **options)


def spawn(command: Sequence[str | Path], environment: Mapping[str, str], stdin: int) -> int:
    """For a server, which prints nothing. Returns its process id."""
    quiet = [(os.POSIX_SPAWN_OPEN, n, os.devnull, os.O_WRONLY, 0) for n in (1, 2)]
    return os.posix_spawn(
        command[0],
        tuple(command),
        environment,
        file_actions=[(os.POSIX_SPAWN_DUP2, stdin, 0), *quiet],
        setpgroup=group(),
        setsigdef=[signal.SIGPIPE, signal.SIGXFSZ],  # Python ignores them
    )


def run_in_front(command: Sequence[str], **options: Any) -> int:
    """For a program that may use the terminal, and so cannot join the group."""
    import ctypes

    end_with_us = functools.partial(ctypes.CDLL(None).prctl, _PR_SET_PDEATHSIG, signal.SIGKILL)
    with subprocess.Popen(command, preexec_fn=end_with_us, **options) as process:
        _in_front.append(process)
    return process.returncode


def stop(is_from_terminal: bool) -> None:
    """The terminal itself tells the programs in front."""
    stopped.set()
    for process in () if is_from_terminal else _in_front:
        process.terminate()
    with contextlib.suppress(OSError):
        os.killpg(group(), signal.SIGTERM)


@functools.cache
def _harden_cpu_limit() -> None:
    """Tools inherit it. At a soft limit LLVM gets a signal, and may hang in its own handler."""
    import resource

    soft, _ = resource.getrlimit(resource.RLIMIT_CPU)
    resource.setrlimit(resource.RLIMIT_CPU, (soft, soft))


@functools.cache
def _leader() -> int:
    """Its input ends when this process does, even after SIGKILL."""
    reading, _ = os.pipe()
    script = "trap '' TERM HUP; read line; kill -KILL 0"
    streams = [(os.POSIX_SPAWN_DUP2, reading, 0), *((os.POSIX_SPAWN_CLOSE, n) for n in (1, 2))]
    leader = os.posix_spawn("/bin/sh", ["sh", "-c", script], {}, file_actions=streams, setpgroup=0)
    os.close(reading)
    return leader
