"""Times building a transformer for sm_80, and one with ten times the layers.

    .venv/bin/python benchmarks/scaling.py [LAYERS]

It first builds a single layer, so that the toolchains and the shared runtime are there.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

_SCONSTRUCT = "import scons_mlir\nEnvironment(tools=[scons_mlir.generate]).MlirModels()\n"
_MATRICES = 7
_WIDTH = 256

_LAYER = """
!x = tensor<80x256xf32>
!half = tensor<80x128xf32>
!row = tensor<80xf32>
!scores = tensor<80x80xf32>
!w = tensor<256x256xf32>
func.func private @project(%x: !x, %all: !weights, %first: index, %n: index) -> !x {
  %at = affine.apply affine_map<()[first, n] -> ((first + n) * 65536)>()[%first, %n]
  %flat = tensor.extract_slice %all[%at] [65536] [1] : !weights to tensor<65536xf32>
  %w = tensor.expand_shape %flat [[0, 1]] output_shape [256, 256] : tensor<65536xf32> into !w
  %zeros = arith.constant dense<0.0> : !x
  %y = linalg.matmul_transpose_b ins(%x, %w : !x, !w) outs(%zeros : !x) -> !x
  return %y : !x
}
func.func private @normalize(%x: !x) -> !x {
  %zeros = arith.constant dense<0.0> : !row
  %empty = tensor.empty() : !x
  %squares = arith.mulf %x, %x : !x
  %sums = linalg.reduce { arith.addf } ins(%squares : !x) outs(%zeros : !row) dimensions = [1]
  %scales = math.rsqrt %sums : !row
  %wide = linalg.broadcast ins(%scales : !row) outs(%empty : !x) dimensions = [1]
  %y = arith.mulf %x, %wide : !x
  return %y : !x
}
func.func private @rotate(%x: !x) -> !x {
  %left = tensor.extract_slice %x[0, 0] [80, 128] [1, 1] : !x to !half
  %right = tensor.extract_slice %x[0, 128] [80, 128] [1, 1] : !x to !half
  %negated = arith.negf %right : !half
  %turned = tensor.concat dim(1) %negated, %left : (!half, !half) -> !x
  %y = arith.addf %x, %turned : !x
  return %y : !x
}
func.func private @layer(%x: !x, %all: !weights, %first: index) -> !x {
  CONSTANTS
  %zeros = arith.constant dense<0.0> : !x
  %none = arith.constant dense<0.0> : !scores
  %n = call @normalize(%x) : (!x) -> !x
  %q = PROJECT(%n, 0)
  %k = PROJECT(%n, 1)
  %v = PROJECT(%n, 2)
  %rq = call @rotate(%q) : (!x) -> !x
  %rk = call @rotate(%k) : (!x) -> !x
  %s = linalg.matmul_transpose_b ins(%rq, %rk : !x, !x) outs(%none : !scores) -> !scores
  %p = linalg.softmax dimension(1) ins(%s : !scores) outs(%none : !scores) -> !scores
  %mixed = linalg.matmul ins(%p, %v : !scores, !x) outs(%zeros : !x) -> !x
  %o = PROJECT(%mixed, 3)
  %h = arith.addf %x, %o : !x
  %m = call @normalize(%h) : (!x) -> !x
  %gate = PROJECT(%m, 4)
  %up = PROJECT(%m, 5)
  %open = math.tanh %gate : !x
  %gated = arith.mulf %open, %up : !x
  %down = PROJECT(%gated, 6)
  %y = arith.addf %h, %down : !x
  return %y : !x
}
"""


def transformer(layers: int) -> str:
    """Its weights are slices of one flat argument, as exporters write them."""
    constants = (f"%c{n} = arith.constant {n} : index" for n in range(_MATRICES))
    call = r"call @project(\1, %all, %first, %c\2) : (!x, !weights, index, index) -> !x"
    lines = [
        f"!weights = tensor<{layers * _MATRICES * _WIDTH**2}xf32>",
        re.sub(r"PROJECT\((%\w+), (\d)\)", call, _LAYER).replace("CONSTANTS", " ".join(constants)),
        "func.func @forward(%all: !weights, %x0: !x) -> !x {",
    ]
    for n in range(layers):
        lines += [
            f"%first{n} = arith.constant {n * _MATRICES} : index",
            f"%x{n + 1} = call @layer(%x{n}, %all, %first{n}) : (!x, !weights, index) -> !x",
        ]
    return "\n".join([*lines, f"return %x{layers} : !x", "}"])


def build(project: Path, layers: int) -> tuple[float, float]:
    """The seconds on the clock, and those of all processors."""
    model = project / f"layers{layers}.mlir"
    model.write_text(transformer(layers))
    command = [sys.executable, "-m", "SCons", "-s", f"model={model}", "target=sm_80", "cache=off"]
    start, before = time.perf_counter(), os.times()
    subprocess.run(command, cwd=project, check=True)
    wall, after = time.perf_counter() - start, os.times()
    cpu = sum(after[2:4]) - sum(before[2:4])
    plan = next(project.glob(f"build/{model.name}/**/*-plan.mlir")).read_text()
    calls = re.findall(r"call @(\w+)", plan)
    counts = f"{len(calls)} calls of {len(set(calls))} kernels"
    print(f"{layers} layers: {counts}, {wall:.1f} s, {cpu:.1f} s of CPU")
    return wall, cpu


def main() -> None:
    layers = int(sys.argv[1]) if len(sys.argv) > 1 else 32
    with tempfile.TemporaryDirectory() as folder:
        project = Path(folder)
        (project / "SConstruct").write_text(_SCONSTRUCT)
        build(project, 1)
        few, many = build(project, layers), build(project, 10 * layers)
    print(f"ratio: {many[0] / few[0]:.1f} on the clock, {many[1] / few[1]:.1f} in CPU time")


if __name__ == "__main__":
    main()
