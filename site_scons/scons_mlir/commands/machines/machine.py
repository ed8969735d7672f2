"""This machine, and what every other has in common with it.

A machine that cannot be used raises ConnectionError, which nobody takes for a program's failure.
"""

import contextlib
import os
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from scons_mlir.system import processes

_GRACE = 5  # seconds


class Program(NamedTuple):
    path: Path
    #: Where the user's paths start.
    folder: Path
    #: The file that stands in for the device's driver.
    emulator: Path | None = None


class Command(NamedTuple):
    words: list[str]
    environment: dict[str, str]


class Machine:
    #: How messages and saved results name the runner. It never holds a password.
    name = ""

    @contextlib.contextmanager
    def command(self, program: Program, arguments: Sequence[str]) -> Iterator[Command]:
        """What to start here. On leaving, the files that the program wrote are here too."""
        environment = dict(os.environ)
        if program.emulator:
            folders = [str(program.emulator.parent), environment.get("LD_LIBRARY_PATH")]
            environment["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))
        yield Command([str(program.path), *arguments], environment)

    def scratch(self) -> "tempfile.TemporaryDirectory[str]":
        """For files that a program's arguments name."""
        return tempfile.TemporaryDirectory()

    @contextlib.contextmanager
    def start(
        self, program: Program, arguments: Sequence[str], **streams: Any
    ) -> Iterator["subprocess.Popen[bytes]"]:
        """Leaving early ends the program."""
        if processes.stopped.is_set():
            raise InterruptedError("the build was interrupted")
        with (
            self.command(program, arguments) as command,
            subprocess.Popen(
                command.words,
                env=command.environment,
                cwd=program.folder,
                process_group=processes.group(),
                stdin=subprocess.DEVNULL,
                **streams,
            ) as process,
        ):
            try:
                yield process
            finally:
                process.terminate()  # a launcher can pass this signal on, unlike SIGKILL
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(_GRACE)
                process.kill()

    def run(
        self, program: Program, arguments: Sequence[str], timeout: float | None = None
    ) -> "subprocess.CompletedProcess[bytes]":
        with self.start(program, arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as one:
            printed = one.communicate(timeout=timeout)
        return subprocess.CompletedProcess(program.path, one.returncode, *printed)


class OtherMachine(Machine):
    def shell(self, script: str) -> bytes:
        """What the script prints there."""
        raise NotImplementedError

    def has_device(self, library: str, device_files: Sequence[str] = ()) -> bool:
        """Whether the library loads there, and one of the patterns, if any, matches in /dev."""
        # The loader complains of a library that it cannot preload, and carries on.
        script = f"""
            for file in {" ".join(f"/dev/{name}" for name in device_files) or "/"}; do
              if [ -e "$file" ] && [ -z "$(LD_PRELOAD={library} /bin/sh -c : 2>&1)" ]; then
                echo has-device
              fi
            done"""
        return b"has-device" in self.shell(script)
