"""Runs executables that have the generic runner, for their results or their traces."""

import contextlib
import json
import re
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from scons_mlir.commands.machines.machine import Machine, Program
from scons_mlir.errors import UserError

#: trace.h starts each of its lines with it.
_TRACE = b"scons-mlir-trace "


@dataclass(frozen=True)
class Written:
    kernel: str
    element: str
    array: Any


@dataclass(frozen=True)
class Runner:
    #: How messages name it.
    title: str
    program: Program
    machine: Machine

    def entries(self) -> list[dict[str, Any]]:
        return entries_in(self._run(["--signature"]))

    def results(self, arguments: Sequence[str]) -> list[Any]:
        with self.machine.scratch() as folder:
            self._run([*arguments, "--output", folder])
            count = len(list(Path(folder).iterdir()))
            return [np.load(Path(folder, f"{position}.npy")) for position in range(count)]

    @contextlib.contextmanager
    def trace(self, arguments: Sequence[str]) -> Iterator[Iterator[Written]]:
        """What each kernel writes, as it runs. Leaving early ends the program."""
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with self.machine.start(self.program, arguments, **streams) as process:
            assert process.stdout
            with process.stdout:
                yield read_trace(process.stdout)

    def _run(self, arguments: Sequence[str]) -> bytes:
        done = self.machine.run(self.program, arguments)
        if done.returncode:
            said = done.stderr.decode(errors="replace").strip().removeprefix("error: ")
            where = f" through {self.machine.name}" if self.machine.name else ""
            raise UserError(
                f"{self.title} failed{where}: {said or f'exit status {done.returncode}'}\n"
                "If its inputs do not suit the model, give others with args='--input FILE ...'."
            )
        return bytes(done.stdout)


def entries_in(printed: bytes) -> list[dict[str, Any]]:
    """From the output of --signature, around which a runner may print lines of its own."""
    text = printed.decode(errors="replace")
    for start in re.finditer(r"^\{", text, re.MULTILINE):
        with contextlib.suppress(ValueError, KeyError):
            return list(json.JSONDecoder().raw_decode(text, start.start())[0]["entries"])
    raise UserError(
        "the program's output did not arrive. runner= must run the words that follow it, wait for "
        "them, and pass their output on."
    )


def read_trace(pipe: IO[bytes]) -> Iterator[Written]:
    while line := pipe.readline():
        if not line.startswith(_TRACE):
            continue
        _, kernel, element, *numbers = line.decode().split()
        width, span, *extents = map(int, numbers)
        data = pipe.read(span * width)
        if len(data) < span * width:
            return
        kind = "c" if element.startswith("complex") else "f" if element[0] == "f" else "i"
        flat = np.frombuffer(data, f"<{kind}{width}")
        if element == "bf16":
            flat = (flat.astype(np.int32) << 16).view(np.float32)
        sizes, strides = extents[: len(extents) // 2], extents[len(extents) // 2 :]
        steps = [stride * flat.itemsize for stride in strides]
        yield Written(kernel, element, np.lib.stride_tricks.as_strided(flat, sizes, steps))
