"""Times scatters, sorts, top-k and scans on the CPU, each at one size and at ten times that.

    .venv/bin/python benchmarks/whole_kernels.py [CASE ...]

One executable serves both sizes. It exits with 1 if any takes over 15 times as long at the larger.
"""

import re
import sys
import tempfile
from pathlib import Path

import numpy as np
from checkouts import run

_SCONSTRUCT = "import scons_mlir\nEnvironment(tools=[scons_mlir.generate]).MlirModels()\n"
_MOST = 15
_ROUNDS, _RUNS = 3, 9
#: An expression of `x`, with n rows, and of n `places` below n / 10. Then a row's length, and n.
_CASES = {
    "index_add": ("x.new_zeros(x.shape[0] // 10 + 1, 64).index_add(0, places, x)", [64], 100_000),
    "scatter_add": ("torch.zeros_like(x).scatter_add(0, places, x)", [], 100_000),
    "sort": ("x.sort()", [], 100_000),
    "topk": ("x.topk(10)", [], 100_000),
    "cumsum": ("x.cumsum(0)", [], 100_000),
}
_MODEL = """import torch

class Model(torch.nn.Module):
    def forward(self, x, places):
        return {expression}

def model():
    n = {{0: torch.export.Dim("n", min=100)}}
    return Model(), (torch.randn(200, *{row}), torch.randint(20, (200,))), {{}}, [n, n]
"""


def measure(name: str, folder: Path) -> float:
    """Prints both times, and returns their ratio."""
    expression, row, smaller = _CASES[name]
    (folder / f"{name}.py").write_text(_MODEL.format(expression=expression, row=row))
    run(sys.executable, "-m", "SCons", "-Q", f"model={name}.py", folder=folder)
    random, times = np.random.default_rng(0), {n: list[float]() for n in (smaller, 10 * smaller)}
    for n in times:
        np.save(folder / f"x{n}.npy", random.standard_normal((n, *row), "f4"))
        np.save(folder / f"places{n}.npy", random.integers(n // 10, size=n))
    for n in [*times] * _ROUNDS:
        inputs = "--input", f"x{n}.npy", "--input", f"places{n}.npy"
        program = folder / f"build/{name}.py/cpu/{name}"
        printed = run(program, *inputs, "--benchmark", str(_RUNS), folder=folder)
        times[n].append(float(re.findall(r"P50 (\S+) ms", printed)[0]))
    short, long = map(min, times.values())
    print(f"{name:<12} n = {smaller:,}: {short:.3f} ms, 10 n: {long:.3f} ms, {long / short:.1f}x")
    return long / short


def main() -> None:
    if unknown := sorted({*sys.argv[1:]} - _CASES.keys()):
        sys.exit(f"there is no case {unknown[0]}. Choose from: {', '.join(_CASES)}.")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "SConstruct").write_text(_SCONSTRUCT)
        ratios = [measure(name, Path(folder)) for name in sys.argv[1:] or _CASES]
    sys.exit(max(ratios) > _MOST)


if __name__ == "__main__":
    main()
