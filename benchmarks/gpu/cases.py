"""Runs the bundle's numeric cases on the GPU and on the emulator, and compares all three results.

    python3 cases.py [--emulate]

run.py runs these too. Alone they need only NumPy.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

HERE = Path(__file__).resolve().parent
_MOST_SECONDS = 120
#: Most of a case's time is the driver's start. Each has a context of its own on the GPU.
_MOST_AT_A_TIME = 6


class Failed(Exception):
    """A program gave no results."""


@dataclass(frozen=True)
class Case:
    """One entry of a program, with inputs and the right results."""

    inputs: Sequence[Any]
    expected: Sequence[Any]
    #: How far a result may be off: as a share of the right one, and beyond that.
    relative: float = 0
    absolute: float = 0
    entry: str = ""

    @classmethod
    def load(cls, file: Path, relative: float = 0, absolute: float = 0) -> "Case":
        with np.load(file) as arrays:
            inputs, expected = (
                [arrays[f"{kind}{n}"] for n in range(sum(key.startswith(kind) for key in arrays))]
                for kind in ("in", "out")
            )
            relative, absolute = arrays.get("tolerances", (relative, absolute))
            return cls(inputs, expected, relative, absolute, str(arrays.get("entry", "")))

    def save(self, file: Path) -> None:
        arrays = {f"in{n}": array for n, array in enumerate(self.inputs)}
        arrays |= {f"out{n}": array for n, array in enumerate(self.expected)}
        np.savez(file, tolerances=(self.relative, self.absolute), entry=self.entry, **arrays)

    def run(self, program: Path, emulator: Path | None) -> list[Any]:
        with tempfile.TemporaryDirectory() as folder:
            command = [
                str(program),
                f"--output={folder}",
                *[f"--entry={self.entry}"] * bool(self.entry),
            ]
            for position, array in enumerate(self.inputs):
                np.save(f"{folder}/in{position}.npy", array)
                command.append(f"--input={folder}/in{position}.npy")
            environment = os.environ | ({"LD_LIBRARY_PATH": str(emulator)} if emulator else {})
            try:
                done = subprocess.run(
                    command, env=environment, capture_output=True, text=True, timeout=_MOST_SECONDS
                )
            except (OSError, subprocess.TimeoutExpired) as error:
                raise Failed(error) from None
            if done.returncode:
                raise Failed(f"it ended with status {done.returncode}: {done.stderr.strip()}")
            return [np.load(f"{folder}/{n}.npy") for n in range(len(self.expected))]

    def difference(self, results: Sequence[Any], others: Sequence[Any]) -> str | None:
        """The first that is beyond the tolerance."""
        for position, (result, other) in enumerate(zip(results, others, strict=True)):
            if (result.shape, result.dtype) != (other.shape, other.dtype):
                return f"result {position} has another type or shape: {result.dtype}{result.shape}"
            if len(places := np.flatnonzero(~self._agree(result, other))):
                place = places[0]
                operands = [x.flat[place].item() for x in self.inputs if x.shape == result.shape]
                return (
                    f"{len(places)} of {result.size} elements of result {position} differ; element "
                    f"{place} is {result.flat[place].item()}, not {other.flat[place].item()}"
                    + f", for {operands}"
                    * bool(operands)
                )
        return None

    def _agree(self, result: Any, other: Any) -> Any:
        if result.dtype.kind not in "fc":
            return result == other
        if self.relative or self.absolute:
            with np.errstate(all="ignore"):
                wider = np.result_type(result, np.float64)
                return np.isclose(result.astype(wider), other, self.relative, self.absolute, True)
        same = (result == other) & (np.signbit(result) == np.signbit(other))
        return same | (np.isnan(result) & np.isnan(other))


def _complaints(case: Case, program: Path, emulator: Path, has_gpu: bool) -> list[str]:
    results, complaints = {}, []
    for device, driver in {
        "the emulator": emulator,
        **({"the GPU": None} if has_gpu else {}),
    }.items():
        try:
            results[device] = case.run(program, driver)
        except Failed as error:
            complaints.append(f"FAILED on {device}: {error}")
            continue
        if difference := case.difference(results[device], case.expected):
            complaints.append(f"WRONG on {device}: {difference}")
    if len(results) == 2:
        if difference := case.difference(results["the GPU"], results["the emulator"]):
            complaints.append(f"the GPU and the emulator DISAGREE: on the GPU, {difference}")
    elif results and has_gpu:
        complaints.append("the GPU and the emulator DISAGREE: only one gives results")
    return complaints


def try_cases(bundle: Path, has_gpu: bool) -> list[str]:
    """Prints what is amiss, and returns the names of those cases."""
    files, bad = sorted(bundle.glob("cases/*/*.npz")), []
    if not files:
        sys.exit("error: there are no cases here. Unpack the archive that make_bundle.py writes.")

    def complain(file: Path) -> list[str]:
        return _complaints(Case.load(file), file.with_name("program"), bundle / "emulator", has_gpu)

    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_AT_A_TIME)) as pool:
        for file, complaints in zip(files, pool.map(complain, files), strict=True):
            for complaint in complaints:
                print(f"case {file.stem}: {complaint}", flush=True)
            bad += [file.stem] * bool(complaints)
    where = "the GPU and on the emulator, which agree" if has_gpu else "the emulator"
    print(f"cases: {len(files) - len(bad)} of {len(files)} are right on {where}", flush=True)
    return bad


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--emulate", action="store_true", help="without a GPU")
    if bad := try_cases(HERE, not parser.parse_args().emulate):
        sys.exit(f"error: these cases are wrong: {', '.join(bad)}")


if __name__ == "__main__":
    main()
