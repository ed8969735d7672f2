"""Builds many functions as the entries of one executable, and calls them."""

import os
import re
import subprocess
from pathlib import Path
from typing import Any

import numpy as np

from .children import Failed

_SCONSTRUCT = """\
import scons_mlir

Environment(tools=[scons_mlir.generate]).MlirModels()
"""
_MOST_SECONDS = 60


class Program:
    def __init__(self, python: str, folder: Path, target: str) -> None:
        self.python, self.folder, self.target = python, folder, target
        self.executable = folder / "build/cases.mlir" / target / "cases"
        (folder / "SConstruct").write_text(_SCONSTRUCT)

    def build(self, functions: list[str]) -> None:
        named = (
            re.sub(r"@(?=[a-z]+\.\d)", f"@of{n}.", text).replace("@forward", f"@entry{n}", 1)
            for n, text in enumerate(functions)
        )
        (self.folder / "cases.mlir").write_text("\n".join(named))
        variables = ["model=cases.mlir", f"target={self.target}", "emulate=yes"]
        self._run([self.python, "-m", "SCons", "-Q", "-j1", *variables], None)

    def call(self, entry: int, inputs: list[Any]) -> list[Any]:
        results = self.folder / "results"
        for old in results.glob("*.npy"):
            old.unlink()
        command = [self.executable, "--entry", f"entry{entry}", "--output", results, "--threads", 1]
        for position, array in enumerate(inputs):
            np.save(self.folder / f"input{position}.npy", array)
            command += ["--input", f"input{position}.npy"]
        self._run(command, _MOST_SECONDS, LD_LIBRARY_PATH=str(self.executable.parent / "emulator"))
        return [np.load(results / f"{n}.npy") for n in range(len(list(results.iterdir())))]

    def _run(self, command: list[Any], seconds: int | None, **variables: str) -> None:
        environment = os.environ | variables
        del environment["PYTHONPATH"]
        try:
            done = subprocess.run(
                list(map(str, command)),
                cwd=self.folder,
                env=environment,
                capture_output=True,
                text=True,
                timeout=seconds,
            )
        except subprocess.TimeoutExpired:
            raise Failed("it did not finish") from None
        if done.returncode:
            raise Failed(done.stderr.strip() or f"it ended with status {done.returncode}")
