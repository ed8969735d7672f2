"""Builds JAX's own test cases for its primitives as StableHLO files, and judges the results.

    .venv/bin/python benchmarks/conformance/jax_primitives.py ['scatter*' ...] [--samples 20]

docs/jax.md gives the rules.
"""

import argparse
import bisect
import itertools
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from scons_mlir.frontends.stablehlo import TOOLCHAIN
from scons_mlir.toolchain import Toolchains

HERE = Path(__file__).resolve().parent
_BATCH = 150
_SCONSTRUCT = "import scons_mlir\nEnvironment(tools=[scons_mlir.generate]).MlirModels()\n"
#: Relative and absolute, by the least exact type of a case.
_TOLERANCES = {"bfloat16": 3e-2, "float16": 4e-3, "float32": 1e-4, "float64": 1e-9}


@dataclass(frozen=True)
class Case:
    name: str
    stem: Path
    types: list[str]

    @property
    def entry(self) -> str:
        return f"case{self.stem.name}"

    def text(self) -> str:
        """Its functions, with names of their own."""
        text = self.stem.with_suffix(".mlir").read_text()
        for number, name in enumerate(re.findall(r'func\.func (?:\w+ )?@("[^"]*"|[\w.]+)', text)):
            own = self.entry if name == "main" else f"{self.entry}_{number}"
            text = re.sub(rf"@{re.escape(name)}(?![\w.])", f"@{own}", text)
        return "".join(text.strip().splitlines(keepends=True)[1:-1])


def sweep(cases: list[Case], folder: Path, target: str) -> Iterator[tuple[Case, str, str]]:
    """Each case with its class and the reason. They share a build, unless that fails."""
    while cases:
        texts = [case.text() for case in cases]
        (folder / "cases.mlir").write_text("".join(texts))
        command = [sys.executable, "-m", "SCons", "-Qj1", "model=cases.mlir", f"target={target}"]
        done = subprocess.run([*command, "emulate=yes"], cwd=folder, capture_output=True, text=True)
        if not done.returncode:
            for case in cases:
                fault = judge(case, folder / "build/cases.mlir" / target / "cases")
                yield case, "wrong" if fault else "right", fault
            return
        said = " ".join(done.stderr.split())[:300]
        line = re.search(r"'stablehlo-to-linalg'.*?cases\.mlir:(\d+): (.*?)\.\n", done.stderr, re.S)
        if line or len(cases) == 1:
            ends = list(itertools.accumulate(text.count("\n") for text in texts))
            culprit = cases.pop(bisect.bisect_left(ends, int(line[1])) if line else 0)
            yield culprit, "refused", line[2] if line else said
        else:
            yield from sweep(cases[: len(cases) // 2], folder, target)
            cases = cases[len(cases) // 2 :]


def judge(case: Case, executable: Path) -> str:
    """What is wrong, if anything."""
    with np.load(case.stem.with_suffix(".npz")) as file, tempfile.TemporaryDirectory() as scratch:
        command: list[Any] = [executable, "--entry", case.entry, "--output", scratch]
        for name in (name for name in file if name.startswith("in")):
            np.save(path := Path(scratch, f"{name}.npy"), file[name])
            command += ["--input", path]
        environment = os.environ | {"LD_LIBRARY_PATH": str(executable.parent / "emulator")}
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        if done.returncode:
            return done.stderr.strip() or f"it ended with status {done.returncode}"
        tolerance = max(_TOLERANCES.get(type, 0) for type in case.types)
        for name in (name for name in file if name.startswith("out")):
            got, expected = np.load(Path(scratch, f"{name[3:]}.npy")), file[name]
            if (got.dtype, got.shape) != (expected.dtype, expected.shape):
                return f"{name} is {got.dtype}{list(got.shape)}"
            is_float = expected.dtype.kind == "f"
            agree = (
                np.isclose(got, expected, tolerance, tolerance, True)
                if is_float
                else got == expected
            )
            if not agree.all():
                return f"{name} has {got[~agree][:3]}, and JAX has {expected[~agree][:3]}"
    return ""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", help="of the primitives' names")
    parser.add_argument("--samples", type=int, default=8, help="the most cases of each primitive")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--target", default="cpu")
    options = parser.parse_args()
    chain = Toolchains.for_project(HERE.parents[1])[TOOLCHAIN]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        given = map(str, (folder, options.seed, options.samples, *options.patterns))
        environment = os.environ | chain.environment() | {"JAX_ENABLE_X64": "1"}
        command = [str(chain.tool("python")), "-P", str(HERE / "jax_cases.py"), *given]
        subprocess.run(command, env=environment, check=True)
        listed = json.loads((folder / "cases.json").read_bytes())
        cases = [
            Case(name, folder / str(n), types) for n, (name, types) in enumerate(listed) if types
        ]
        (folder / "SConstruct").write_text(_SCONSTRUCT)
        counts = Counter({"right": 0, "refused": 0, "wrong": 0})
        for first in range(0, len(cases), _BATCH):
            for case, kind, reason in sweep(cases[first : first + _BATCH], folder, options.target):
                counts[kind] += 1
                if reason:
                    print(f"{kind}: {case.name[:100]}: {reason}", flush=True)
    counts["out of scope"] = len(listed) - len(cases)
    print(", ".join(f"{count} {kind}" for kind, count in counts.items()))
    return int(counts["wrong"] > 0 or not cases)


if __name__ == "__main__":
    sys.exit(main())
