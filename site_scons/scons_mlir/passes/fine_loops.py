"""Makes one kernel of a model's own scf.forall if its turns are too short to repay launches."""

import math

from scons_mlir.analysis.generic import Generic
from scons_mlir.analysis.host import RESHAPES
from scons_mlir.analysis.kernel import typical
from scons_mlir.analysis.parallel import Parallel
from scons_mlir.ir import Builder, Op, Value, linalg
from scons_mlir.ir.rewriting import rewrite_ops
from scons_mlir.passes.partial import forget_kept_outputs

#: The points that one turn may have for each of the loop's turns, and in all.
_POINTS_PER_TURN, _MOST_POINTS = 64, 16384
_MOST_PRIVATE = 4096  # bytes
_ON_BUFFERS = (*RESHAPES, "memref.subview", "memref.dim", "memref.load", "memref.store")
_SCALAR = ("arith.", "affine.apply", "affine.min", "affine.max", "math.", "cf.assert")


def is_fine_grained(op: Op) -> bool:
    """And whether every back end could run it whole."""
    if op.name != "scf.forall" or not (loop := Parallel.of(op)):
        return False
    points, private = 0, 0
    for inner in op.body.ops[:-1]:
        if generic := Generic.of(inner):
            points += math.prod(map(typical, generic.sizes))
        elif inner.name == "memref.copy":
            points += math.prod(map(typical, inner.operands[0].shaped.sizes))
        elif inner.name == "memref.alloc" and not inner.operands:
            private += inner.result.shaped.static_bytes
        elif inner.name.startswith(_SCALAR):
            if any(value.is_shaped for value in inner.values):
                return False
        elif inner.name not in _ON_BUFFERS:
            return False
    turns = math.prod(map(typical, loop.most))
    return private <= _MOST_PRIVATE and points <= min(_POINTS_PER_TURN * turns, _MOST_POINTS)


def as_kernel_loop(build: Builder, op: Op) -> Op:
    """It counts from 0 in steps of 1, and each thread has its own temporaries."""

    def lower(inner: Builder, each: Op) -> list[Value] | None:
        if each.name == "memref.copy":
            inner.add(linalg.copy(each.operands[0], each.operands[1]))
            return []
        if each.name == "memref.alloc":
            each.name = "memref.alloca"
        else:
            forget_kept_outputs(Generic(each))
            each.attributes.clear()
        return None

    rewrite_ops(op, lower, "memref.copy", "memref.alloc", Generic.NAME)
    loop = Parallel(op)
    with build.every(*loop.counts(build)) as turns:
        body = loop.at(build, turns)
        build.ops += body
    return build.ops[-1]
