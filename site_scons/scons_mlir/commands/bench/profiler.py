"""Runs the executable that profiler.cpp is the main of."""

import json
import signal
import subprocess
import tempfile
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scons_mlir.errors import UserError
from scons_mlir.ir import Shaped
from scons_mlir.system import processes


@dataclass(frozen=True)
class Profile:
    """One entry's runs, without those that warm up."""

    inputs: list[Shaped]
    results: list[Shaped]
    seconds: list[float]
    #: By kernel: the seconds of all its calls together, for each of some further runs.
    kernel_seconds: dict[str, list[float]]
    #: By kernel: how often one run calls it with these arguments of type index.
    calls: dict[str, Counter[tuple[int, ...]]]


@dataclass(frozen=True)
class Profiler:
    path: Path
    #: Options of the generic runner, such as --input and --threads.
    arguments: Sequence[str]
    #: Where the user's paths start.
    folder: Path

    def entries(self, only: str | None) -> list[dict[str, Any]]:
        entries: list[dict[str, Any]] = json.loads(self.run("--signature"))["entries"]
        if only and not (entries := [entry for entry in entries if entry["name"] == only]):
            self.run("--entry", only)  # which fails, and lists the entries
        return entries

    def profile(self, entry: str, *options: str) -> Profile:
        report = self.report("--entry", entry, *options)
        calls: dict[str, Counter[tuple[int, ...]]] = defaultdict(Counter)
        for name, indices in report["calls"]:
            calls[name][tuple(indices)] += 1
        seconds = {name: seconds_of(name, report["kernels"]) for name in calls}
        inputs, results = (
            [Shaped.of(f"tensor<{type}>") for type in report[part]]
            for part in ("inputs", "results")
        )
        return Profile(inputs, results, report["seconds"], seconds, dict(calls))

    def report(self, *options: str, timeout: float | None = None) -> Any:
        with tempfile.NamedTemporaryFile() as file:
            self.run("--report", file.name, *options, timeout=timeout)
            return json.loads(Path(file.name).read_bytes())

    def run(
        self,
        *options: str,
        timeout: float | None = None,
        environment: Mapping[str, str] | None = None,
        descriptors: Collection[int] = (),
    ) -> bytes:
        try:
            done: subprocess.CompletedProcess[bytes] = processes.run(
                [self.path, "--random", *self.arguments, *options],
                cwd=self.folder,
                env=environment,
                pass_fds=descriptors,
                timeout=timeout,
                capture_output=True,
            )
        except subprocess.TimeoutExpired:
            raise UserError(f"the model did not finish in {timeout:.0f} s") from None
        if done.returncode < 0:
            raise UserError(f"the model died: {signal.strsignal(-done.returncode)}")
        if done.returncode:
            said = done.stderr.decode(errors="replace").strip().removeprefix("error: ")
            raise UserError(said or f"the model exited with status {done.returncode}")
        return done.stdout


def seconds_of(kernel: str, runs: Sequence[Mapping[str, float]]) -> list[float]:
    """On a GPU a kernel may be several launches, whose names start with its own."""
    return [sum(took for name, took in run.items() if name.startswith(kernel)) for run in runs]
