"""Keeps LLVM's tools loaded during a build, and forks them for each run."""

import atexit
import contextlib
import functools
import os
import signal
import socket
import struct
import subprocess
from collections import deque
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from scons_mlir.engine.preloading import file_in_memory, preloadable
from scons_mlir.errors import UserError
from scons_mlir.job import Call, read_diagnostics
from scons_mlir.system import processes
from scons_mlir.toolchain import Toolchain

#: These read only their input, and the files that their options name.
PLAIN_TOOLS = ("mlir-opt", "mlir-translate", "opt", "llc")

_SOURCE = Path(__file__).with_name("server.cpp")
_STATUS = struct.Struct("i")
_LONGEST_REQUEST = 2**16  # bytes


class _Server:
    def __init__(self, call: Call, library: str) -> None:
        self.socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            environment = {**call.environment, "LD_PRELOAD": library}
            process = processes.spawn([call.program, "--version"], environment, theirs.fileno())
        atexit.register(self._end, process)

    @functools.cached_property
    def has_started(self) -> bool:
        return self.status() is not None

    def status(self) -> int | None:
        """None once it is gone."""
        with contextlib.suppress(ConnectionError):
            if answer := self.socket.recv(_STATUS.size):
                return os.waitstatus_to_exitcode(*_STATUS.unpack(answer))
        return None

    def run(self, call: Call, request: bytes) -> subprocess.CompletedProcess[bytes] | None:
        """The texts lie in memory. Each read of a pipe would wait for the interpreter's lock."""
        with contextlib.ExitStack() as opened:
            stdin, stdout = (
                opened.enter_context(os.fdopen(file_in_memory(), "r+b")) for _ in (0, 1)
            )
            stdin.write(call.stdin.read_bytes() if isinstance(call.stdin, Path) else call.stdin)
            stdin.seek(0)
            (said, stderr), folder = os.pipe(), os.open(".", os.O_PATH)
            with contextlib.suppress(ConnectionError):
                descriptors = [stdin.fileno(), stdout.fileno(), stderr, folder]
                socket.send_fds(self.socket, [request], descriptors)
            os.close(stderr)
            os.close(folder)
            diagnostics = read_diagnostics(said)
            if (status := self.status()) is None:
                return None
            stdout.seek(0)
            return subprocess.CompletedProcess(call.arguments, status, stdout.read(), diagnostics)

    def _end(self, process: int) -> None:
        """Waiting for it counts the tools' time as the build's."""
        self.socket.close()
        with contextlib.suppress(OSError):
            os.kill(process, signal.SIGKILL)
            os.waitpid(process, 0)


class _Pool:
    """The servers of one tool."""

    def __init__(self, program: Path) -> None:
        with program.open("rb") as file:
            self.is_fit = file.read(4) == b"\x7fELF"  # the library would take over a script's shell
        self.idle: deque[_Server] = deque()
        self.count = 0

    def add(self, call: Call, library: str) -> _Server:
        self.count += 1
        return _Server(call, library)


@functools.cache
def _pool(program: Path, library_path: str | None) -> _Pool:
    return _Pool(program)


@functools.cache
def _library(compiler: Toolchain) -> str | None:
    """Speed is not worth a failure, or installing a compiler."""
    with contextlib.suppress(UserError):
        return preloadable(compiler, _SOURCE)
    return None


@dataclass(frozen=True)
class WarmTools:
    """For a Job. It gives None for a call that needs a process of its own."""

    library: str
    tools: Collection[str]

    @staticmethod
    def built_by(compiler: Toolchain, tools: Collection[str]) -> "WarmTools | None":
        library = _library(compiler) if all(each.installed for each in compiler.members) else None
        return WarmTools(library, tools) if library else None

    def __call__(self, call: Call) -> subprocess.CompletedProcess[bytes] | None:
        variables = (f"{name}={value}" for name, value in call.environment.items())
        words = [str(1 + len(call.arguments)), str(call.program), *call.arguments, *variables]
        request = b"".join(os.fsencode(word) + b"\0" for word in words)
        is_plain = len(request) <= _LONGEST_REQUEST and request.count(0) == len(words)
        if not is_plain or not (pool := self._pool_for(call)):
            return None
        try:
            server = pool.idle.pop()
        except IndexError:
            server = pool.add(call, self.library)
        pool.is_fit &= server.has_started
        if not pool.is_fit or processes.stopped.is_set() or not (done := server.run(call, request)):
            return None
        pool.idle.append(server)
        return done

    def prepare(self, call: Call, copies: int) -> None:
        """Starts loading its tool, and does not wait."""
        while (pool := self._pool_for(call)) and pool.count < copies:
            pool.idle.appendleft(pool.add(call, self.library))

    def _pool_for(self, call: Call) -> _Pool | None:
        if call.program.name not in self.tools or "LD_PRELOAD" in call.environment:
            return None
        pool = _pool(call.program, call.environment.get("LD_LIBRARY_PATH"))
        return pool if pool.is_fit else None
