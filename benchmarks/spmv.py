"""models/spmv beside SciPy, on matrices of 10 million entries.

python benchmarks/spmv.py [--targets cpu,kokkos] [--entries N] [--threads N]

Each time is the median of 20 products, with the matrix in memory. SciPy uses one thread.
"""

import argparse
import re
import statistics
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse

ROOT = Path(__file__).resolve().parents[1]
RUNS = 20


def matrix(entries: int, in_a_row: int, is_banded: bool) -> Any:
    random, size = np.random.default_rng(0), entries // in_a_row
    if is_banded:
        columns = (np.arange(size)[:, None] + np.arange(in_a_row) * 31) % size
    else:
        columns = random.integers(size, size=(size, in_a_row))
    starts = np.arange(size + 1, dtype=np.int32) * in_a_row
    values = random.integers(1, 100, columns.size) / 4  # short in a file
    made = scipy.sparse.csr_array((values, columns.ravel().astype(np.int32), starts), (size, size))
    made.sum_duplicates()
    return made


def compare(title: str, a: Any, targets: list[str], options: list[str], folder: Path) -> None:
    x = np.random.default_rng(1).standard_normal(a.shape[1])
    scipy.io.mmwrite(folder / "a.mtx", a, symmetry="general")
    np.save(folder / "x.npy", x)
    files = ["--input", "a.mtx", "--input", "x.npy", "--output", "."]
    for target in targets:
        command = [str(ROOT / "build/spmv" / target / "spmv"), *files, "--benchmark", str(RUNS)]
        printed = subprocess.check_output([*command, *options], cwd=folder, text=True)
        ours = float(re.findall(r"P50 (\S+) ms", printed)[0])
        theirs = 1e3 * statistics.median(timeit.repeat(lambda: a @ x, number=1, repeat=RUNS))
        np.testing.assert_allclose(np.load(folder / "0.npy"), a @ x, atol=1e-9)
        print(f"{title}: {target} {ours:.1f} ms, SciPy {theirs:.1f} ms, ratio {ours / theirs:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--targets", default="cpu,kokkos")
    parser.add_argument("--entries", type=int, default=10_000_000)
    parser.add_argument("--threads")
    given = parser.parse_args()
    targets = given.targets.split(",")
    for target in targets:
        scons = [sys.executable, "-m", "SCons", "-Q", "model=spmv", f"target={target}"]
        subprocess.run(scons, cwd=ROOT, check=True)
    options = ["--threads", given.threads] if given.threads else []
    for in_a_row, is_banded in [(10, False), (5, True), (100, False)]:
        title = f"{in_a_row} in a row, {'banded' if is_banded else 'scattered'}"
        with tempfile.TemporaryDirectory() as folder:
            compare(
                title, matrix(given.entries, in_a_row, is_banded), targets, options, Path(folder)
            )


if __name__ == "__main__":
    main()
