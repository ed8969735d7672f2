"""What the CUDA emulator counts while it runs a program."""

import json
import math
import os
import shlex
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from scons_mlir.errors import UserError
from scons_mlir.ir.types import byte_width
from scons_mlir.system import processes

_FORMAT = 1  # of emulator/counts.cpp
#: A run that nobody asked for must neither fill the memory nor hold the report up.
_MOST_BYTES, _MOST_SECONDS = 2**30, 60


@dataclass
class Counts:
    #: What was run.
    source: str
    #: What was left out, and why.
    gaps: list[str] = field(default_factory=list)
    totals: Counter[str] = field(default_factory=Counter)
    kernels: dict[str, Counter[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class CountedRun:
    executable: Path
    emulator: Path
    #: With none, the executable is the generic runner, and each entry runs on random inputs.
    arguments: Sequence[str]
    folder: Path
    input: str = ""

    def count(self) -> Counts:
        if self.arguments:
            counts = Counts(f"Counted on the emulator, with {shlex.join(self.arguments)}")
            self._add_run(counts, self.arguments, None)
            return counts
        counts, done = Counts(""), []
        for entry in json.loads(self._run(["--signature"], {}, None))["entries"]:
            try:
                self._add_entry(counts, entry)
                done.append(entry["name"])
            except UserError as error:
                counts.gaps.append(f"@{entry['name']} was not counted: {str(error).rstrip('.')}")
        if done:
            counts.source = f"Counted on the emulator, running {', '.join(done)} on random inputs"
        return counts

    def _add_entry(self, counts: Counts, entry: dict[str, Any]) -> None:
        sizes = (
            abs(math.prod(each["shape"])) * byte_width(each["element"])
            for each in entry["arguments"]
        )
        if entry["arena"] + sum(sizes) > _MOST_BYTES:
            raise UserError(f"it needs over {_MOST_BYTES >> 30} GiB")
        try:
            self._add_run(counts, ["--random", f"--entry={entry['name']}"], _MOST_SECONDS)
        except subprocess.TimeoutExpired:
            raise UserError(f"it takes over {_MOST_SECONDS} s on the emulator") from None

    def _add_run(self, counts: Counts, arguments: Sequence[str], seconds: int | None) -> None:
        with tempfile.NamedTemporaryFile() as file:
            self._run(arguments, {"SCONS_MLIR_EMULATOR_COUNTS": file.name}, seconds)
            text = file.read()
        if not text:
            raise UserError(f"with args={shlex.join(arguments)!r} the program never uses the GPU")
        found = json.loads(text)
        assert found.pop("format") == _FORMAT  # this build made the emulator that wrote it
        for name, numbers in found.pop("kernels").items():
            del numbers["arguments"]
            counts.kernels.setdefault(name, Counter()).update(numbers)
        counts.totals.update(found)

    def _run(self, arguments: Iterable[str], variables: dict[str, str], seconds: int | None) -> str:
        folders = [str(self.emulator.parent), os.environ.get("LD_LIBRARY_PATH")]
        done: subprocess.CompletedProcess[str] = processes.run(
            [self.executable, *arguments],
            env=os.environ | variables | {"LD_LIBRARY_PATH": ":".join(filter(None, folders))},
            cwd=self.folder,
            input=self.input,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=seconds,
        )
        if done.returncode:
            said = " ".join(done.stderr.splitlines()[-2:]) or f"status {done.returncode}"
            raise UserError(f"the program failed on the emulator: {said}")
        return done.stdout
