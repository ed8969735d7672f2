"""Runs the executable that profiler.cpp is the main of."""

import json
import signal
import subprocess
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from scons_mlir.commands.check.runs import entries_in
from scons_mlir.commands.machines.machine import Machine, Program
from scons_mlir.errors import UserError
from scons_mlir.ir import Shaped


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
    program: Program
    machine: Machine
    #: Options of the generic runner, such as --input and --threads.
    arguments: Sequence[str]
    #: The hardware that the first report came from. Copies of this profiler share it.
    hardware: dict[str, str] = field(default_factory=dict)

    def entries(self, only: str | None) -> list[dict[str, Any]]:
        entries = entries_in(self.run("--signature"))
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
        with self.machine.scratch() as folder:
            file = Path(folder, "report.json")
            self.run("--report", str(file), *options, timeout=timeout)
            report = json.loads(file.read_bytes())
        for part in ("device", "cpu"):  # a cluster may give each run another node
            if (first := self.hardware.setdefault(part, report[part])) != report[part]:
                raise ConnectionError(
                    f"one run was on {first} and another on {report[part]}, so their times cannot "
                    "be compared. Make runner= choose one kind of machine."
                )
        return report

    def run(self, *options: str, timeout: float | None = None) -> bytes:
        try:
            done = self.machine.run(self.program, ["--random", *self.arguments, *options], timeout)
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
