"""Times building large models of several kinds, each against one of a tenth of its size.

    .venv/bin/python benchmarks/scaling.py [TARGET] [KIND ...]

It first builds a small one, so that the toolchains and the shared runtime are there.
"""

import re
import sys
import tempfile
from functools import partial
from pathlib import Path

from checkouts import compare, run, seconds

_SCONSTRUCT = "import scons_mlir\nEnvironment(tools=[scons_mlir.generate]).MlirModels()\n"
_MATRICES = 7
_WIDTH = 256
_SQUARE = "tensor<8x8xf32>"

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


def function(types: list[str], steps: list[str]) -> str:
    """Step n makes %x(n+1), of the next type, from %xn and %w."""
    head = f"func.func @f(%x0: {types[0]}, %w: {_SQUARE}) -> {types[-1]} {{"
    return "\n".join([head, *steps, f"return %x{len(steps)} : {types[-1]}", "}"])


def chain(ops: int) -> str:
    """Everything fuses."""
    names = ("addf", "mulf")
    steps = [f"%x{n + 1} = arith.{names[n % 2]} %x{n}, %w : {_SQUARE}" for n in range(ops)]
    return function([_SQUARE], steps)


def products(ops: int) -> str:
    """One kernel is called again and again."""
    steps = [
        f"%p{n} = linalg.matmul ins(%x{n}, %w : {_SQUARE}, {_SQUARE}) outs(%x{n} : {_SQUARE})"
        f" -> {_SQUARE}\n%x{n + 1} = math.tanh %p{n} : {_SQUARE}"
        for n in range(ops // 2)
    ]
    return function([_SQUARE], steps)


def kernels(count: int) -> str:
    """Each step's result is one element shorter, so no two share a kernel."""
    sizes = range(count + 8, 7, -1)
    types = [f"tensor<{size}xf32>" for size in sizes]
    part = "%s{0}_{1} = tensor.extract_slice %x{0}[{1}] [{2}] [1] : {3} to {4}\n"
    steps = [
        "".join(part.format(n, first, sizes[n + 1], *types[n : n + 2]) for first in (0, 1))
        + f"%x{n + 1} = arith.maximumf %s{n}_0, %s{n}_1 : {types[n + 1]}"
        for n in range(count)
    ]
    return function(types, steps)


#: Each with its large size.
KINDS = {transformer: 320, chain: 20_000, products: 20_000, kernels: 3_000}


def build(project: Path, target: str, name: str, text: str) -> float:
    (project / f"{name}.mlir").write_text(text)
    arguments = [f"model={name}.mlir", f"target={target}", "cache=off"]
    return seconds(partial(run, sys.executable, "-m", "SCons", *arguments, folder=project))


def main() -> None:
    target, *wanted = sys.argv[1:] or ["sm_80"]
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "SConstruct").write_text(_SCONSTRUCT)
        run_build = partial(build, Path(folder), target)
        run_build("first", chain(1))
        for kind, size in KINDS.items():
            if not wanted or kind.__name__ in wanted:
                contestants = {
                    name: partial(run_build, f"{kind.__name__}{count}", kind(count))
                    for name, count in (("all", size), ("a tenth", size // 10))
                }
                compare(f"{kind.__name__}, {size}", contestants, rounds=1)


if __name__ == "__main__":
    main()
