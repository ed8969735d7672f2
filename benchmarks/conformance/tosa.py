"""Runs each TOSA op of each release of MLIR, and compares it with the specification in NumPy.

    python benchmarks/conformance/tosa.py --era 19 21 --target sm_80 --op cast clamp

It exits with 1 if any case is wrong or refused. docs/tosa.md describes the cases.
"""

import argparse
import collections
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tosa_cases import FORMS, cases
from tosa_numbers import Array, Tensor, mistakes
from tosa_semantics import OPERATORS
from tosa_text import ERAS, Function

_CASES_IN_A_BUILD = 250
_SCONSTRUCT = "import scons_mlir\nEnvironment(tools=[scons_mlir.generate]).MlirModels()\n"


class Case(NamedTuple):
    form: str
    expected: Tensor

    def __str__(self) -> str:
        case = self.expected
        operands = ", ".join(f"{x.op}{list(x.data.shape)} {x.type}" for x in case.operands)
        return f"{case.op}({operands}) -> {case.type} {case.attributes or ''} on {self.form}"


class Failure(Exception):
    """A build or a run did not end well."""


def run(batch: Sequence[Case], era: int, target: str, folder: Path) -> list[Array]:
    function = Function(era)
    for case in batch:
        function.add(case.expected, case.form)
    (folder / "SConstruct").write_text(_SCONSTRUCT)
    (folder / "cases.mlir").write_text(str(function))
    built = folder / "build/cases.mlir" / target
    program: list[str | Path] = [built / "cases", "--output", folder]
    for number, array in enumerate(function.inputs):
        np.save(folder / f"input{number}.npy", array)
        program += ["--input", f"input{number}.npy"]
    build = [sys.executable, "-m", "SCons", "-s", "-j1", "model=cases.mlir", f"target={target}"]
    emulated = os.environ | {"LD_LIBRARY_PATH": str(built / "emulator")}
    for command, environment in (([*build, "emulate=yes"], None), (program, emulated)):
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        if done.returncode:
            _, mark, message = done.stderr.partition("error: ")
            raise Failure(message if mark else f"status {done.returncode}: {done.stderr}")
    return [np.load(folder / f"{number}.npy") for number in range(len(batch))]


def verdicts(
    batch: Sequence[Case], era: int, target: str, folder: Path
) -> Iterator[tuple[Case, str, str]]:
    """Each case is right, wrong or refused, with the reason. A batch that fails is halved."""
    try:
        results = run(batch, era, target, folder)
    except Failure as failure:
        if len(batch) == 1:
            yield batch[0], "refused", " ".join(str(failure).split())[:400]
            return
        for half in (batch[: len(batch) // 2], batch[len(batch) // 2 :]):
            yield from verdicts(half, era, target, folder)
        return
    for case, result in zip(batch, results, strict=True):
        reason = _difference(result, case.expected)
        yield case, "wrong" if reason else "right", reason


def _difference(result: Array, expected: Tensor) -> str:
    if result.shape != expected.data.shape:
        return f"its shape is {result.shape}, not {expected.data.shape}"
    wrong = np.argwhere(mistakes(result, expected))
    if not len(wrong):
        return ""
    at = tuple(wrong[0].tolist())
    inputs = [x.data[at].item() for x in expected.operands if x.data.shape == result.shape]
    first = f"{result[at]} at {list(at)}, not {expected.data[at]}"
    return f"{len(wrong)} of {result.size}, first {first}{f', from {inputs}' * bool(inputs)}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--era", nargs="+", type=int, choices=ERAS, default=ERAS)
    parser.add_argument("--form", nargs="+", choices=FORMS, default=FORMS)
    parser.add_argument("--op", nargs="+", choices=OPERATORS, default=OPERATORS, metavar="OP")
    parser.add_argument("--target", default="cpu")
    parser.add_argument("--seed", type=int, default=0, help="of the inputs and the sample")
    parser.add_argument("--sample", type=int, help="run only this many cases of each era")
    parser.add_argument("--keep", type=Path, help="build in this folder, and leave the last build")
    options = parser.parse_args()
    np.seterr(all="ignore")
    failed = 0
    with tempfile.TemporaryDirectory() as temporary:
        folder = (options.keep or Path(temporary)).absolute()
        folder.mkdir(parents=True, exist_ok=True)
        for era in options.era:
            every = (Case(form, x) for form in options.form for x in cases(era, form, options.seed))
            chosen = [case for case in every if case.expected.op in options.op]
            if options.sample:
                sampler = random.Random(f"{options.seed} {era}")
                chosen = sampler.sample(chosen, min(options.sample, len(chosen)))
            counts = collections.Counter(dict.fromkeys(("right", "wrong", "refused"), 0))
            for start in range(0, len(chosen), _CASES_IN_A_BUILD):
                batch = chosen[start : start + _CASES_IN_A_BUILD]
                for case, verdict, reason in verdicts(batch, era, options.target, folder):
                    counts[verdict] += 1
                    if reason:
                        print(f"{verdict}: MLIR {era}: {case}: {reason}", flush=True)
            summary = ", ".join(f"{count} {verdict}" for verdict, count in counts.items())
            print(f"MLIR {era} on {options.target}: {summary}", flush=True)
            failed += counts["wrong"] + counts["refused"]
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
