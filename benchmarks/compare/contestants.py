"""Building and running our programs, and the peers that run in the `torch` toolchain."""

import argparse
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from scons_mlir.frontends.checkpoint import read_location
from scons_mlir.toolchain import Toolchains

ROOT = Path(__file__).resolve().parents[2]
_SCONSTRUCT = "import scons_mlir\nenv = Environment(tools=[scons_mlir.generate])\n"
#: How long a turn is timed for.
_SECONDS = 1.0
#: Idle threads of PyTorch and ONNX Runtime spin for a while before they sleep.
_SETTLING = 0.4


def output_of(*command: object, **options: Any) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    if done.returncode:
        sys.exit(f"error: {command[0]} failed:\n{done.stdout[-2000:]}{done.stderr[-4000:]}")
    return str(done.stdout)


def checkpoint_of(executable: Path) -> Path:
    """The checkpoint as it was published."""
    return read_location(executable.parents[1] / ".checkpoint-location").folder


class Setup:
    """One row's own project, in which nothing is tuned."""

    def __init__(self, row: str, options: argparse.Namespace, peers: ExitStack) -> None:
        self.options = options
        self.threads = str(options.threads)
        self.folder = Path(options.work).resolve() / row
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "SConstruct").write_text(f"{_SCONSTRUCT}env.MlirModels()\n")
        self._peers = peers

    def path(self, option: str) -> Path:
        if not (given := getattr(self.options, option.replace("-", "_"))):
            sys.exit(
                f"error: the row {self.folder.name} needs --{option}. See docs/performance.md."
            )
        return Path(given).resolve()

    def scons(self, *words: str) -> str:
        return output_of(sys.executable, "-m", "SCons", "-s", "target=cpu", *words, cwd=self.folder)

    def build(self, model: str, *variables: str) -> Path:
        self.scons(f"model={ROOT / 'models' / model}", *variables)
        return self.folder / "build" / model / "cpu" / model

    def export(self, file: Path, function: str) -> Path:
        exported = f"env.MlirExport('net', {str(file)!r}, function={function!r})"
        (self.folder / "SConstruct").write_text(f"{_SCONSTRUCT}env.MlirProgram('net', {exported})")
        self.scons()
        return self.folder / "build/net/cpu/net"

    def problem(self, name: str, *words: object) -> Path:
        """Made anew, as its script holds the back end's choice of the day."""
        output_of("rm", "-rf", self.folder / "problems" / name)
        command = [Path(sys.executable).with_name("scons-mlir"), "problem", "create", *words]
        output_of(*command, "--target=cpu", f"--name={name}", cwd=self.folder)
        self.scons(f"model=problems/{name}")
        return self.folder / "build" / name / "cpu" / name

    def bench(self, problem: Path) -> Any:
        arguments = f"args=--json --threads {self.threads}"
        return json.loads(self.scons(f"model=problems/{problem.name}", "bench", arguments))

    def python(self, *arguments: object) -> tuple[list[str], dict[str, str]]:
        """The command and the environment for the Python that has PyTorch."""
        torch = Toolchains.for_project(ROOT)["torch"]
        environment = os.environ | torch.environment() | {"OMP_NUM_THREADS": self.threads}
        return [str(torch.tool("python")), *map(str, arguments)], environment

    def peer(self, runtime: str, case: str, *arguments: object) -> "Peer":
        packages = ["--packages", self.path("packages")] if runtime == "onnx" else []
        script = Path(__file__).with_name("peer.py")
        command, environment = self.python(script, *packages, runtime, case, *arguments)
        log = self.folder / f"{runtime}-{case}.log"
        process = subprocess.Popen(
            command,
            env=environment,
            cwd=self.folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._peers.enter_context(log.open("w")),
            text=True,
        )
        return Peer(self._peers.enter_context(process), log)


class Peer:
    """It loads its model once, and waits between its turns."""

    def __init__(self, process: "subprocess.Popen[str]", log: Path) -> None:
        self._process, self._log = process, log
        started = json.loads(self._answer())
        self.name: str = started["name"]
        self.inputs: list[str] = started["inputs"]
        self.result: str = started["result"]

    def seconds(self) -> float:
        print(_SECONDS, file=self._process.stdin, flush=True)
        return float(self._answer())

    def _answer(self) -> str:
        assert self._process.stdout
        if not (line := self._process.stdout.readline()):
            sys.exit(f"error: a peer failed:\n{self._log.read_text()[-4000:]}")
        time.sleep(_SETTLING)
        return line


class Ours:
    """An executable with the generic runner's options, which must give the peer's numbers."""

    def __init__(self, setup: Setup, executable: Path, peer: Peer, tolerance: float = 1e-3) -> None:
        inputs = [word for file in peer.inputs for word in ("--input", file)]
        self._command: Sequence[object] = [executable, "--threads", setup.threads, *inputs]
        output_of(*self._command, "--output", setup.folder / "results")
        got, expected = np.load(setup.folder / "results/0.npy"), np.load(peer.result)
        if not np.abs(got - expected).max() <= tolerance * np.abs(expected).max():
            sys.exit(f"error: {executable} does not give the numbers of {peer.name}")
        self._runs = 3
        self._runs = max(5, round(_SECONDS / self.seconds()))

    def seconds(self) -> float:
        printed = output_of(*self._command, "--benchmark", self._runs)
        return float(re.findall(r"P50 ([\d.]+) ms", printed)[0]) / 1e3
