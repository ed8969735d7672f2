"""Runs executables that have the generic runner, for their results or their traces."""

import contextlib
import json
import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from scons_mlir.errors import UserError
from scons_mlir.system import processes


@dataclass(frozen=True)
class Written:
    kernel: str
    element: str
    array: Any


@dataclass(frozen=True)
class Runner:
    #: How messages name it.
    title: str
    path: Path
    environment: Mapping[str, str]
    folder: Path

    def entries(self) -> list[dict[str, Any]]:
        return list(json.loads(self._run(["--signature"]))["entries"])

    def results(self, arguments: Sequence[str]) -> list[Any]:
        with tempfile.TemporaryDirectory() as folder:
            self._run([*arguments, "--output", folder])
            count = len(list(Path(folder).iterdir()))
            return [np.load(Path(folder, f"{position}.npy")) for position in range(count)]

    @contextlib.contextmanager
    def trace(self, arguments: Sequence[str]) -> Iterator[Iterator[Written]]:
        """What each kernel writes, as it runs. Leaving early ends the program."""
        reading, writing = os.pipe()
        process = subprocess.Popen(
            [self.path, *arguments],
            env={**self.environment, "SCONS_MLIR_TRACE": str(writing)},
            cwd=self.folder,
            pass_fds=[writing],
            process_group=processes.group(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        os.close(writing)
        with process, os.fdopen(reading, "rb") as pipe:
            try:
                yield _read_trace(pipe)
            finally:
                process.kill()

    def _run(self, arguments: Sequence[str]) -> bytes:
        command = [str(self.path), *arguments]
        done = processes.run(command, env=self.environment, cwd=self.folder, capture_output=True)
        if done.returncode:
            said = done.stderr.decode(errors="replace").strip().removeprefix("error: ")
            raise UserError(
                f"{self.title} failed: {said or f'exit status {done.returncode}'}\n"
                "If its inputs do not suit the model, give others with args='--input FILE ...'."
            )
        return bytes(done.stdout)


def _read_trace(pipe: BinaryIO) -> Iterator[Written]:
    while line := pipe.readline():
        kernel, element, *numbers = line.decode().split()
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
