"""Upstream converts an scf.for so that its results are undefined if it runs no round."""

from collections.abc import Sequence

from scons_mlir.backends.spirv.rewriting import rewrite_kernels
from scons_mlir.ir import Builder, Module, Op, Value


def guard_empty_loops(module: Module) -> None:
    rewrite_kernels(module, _guard)


def _guard(build: Builder, op: Op) -> Sequence[Value] | None:
    if op.name != "scf.for" or not op.results:
        return None
    lower, upper, _, *starts = op.operands
    results = [Value(value.type) for value in op.results]
    build.add(Op(op.name, op.operands, results, regions=op.regions))
    runs = build.compare("slt", lower, upper)
    return [build.select(runs, *pair) for pair in zip(results, starts, strict=True)]
