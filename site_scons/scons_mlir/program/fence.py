"""Steers upstream's fusion, which merges every producer that has one user and no other.

An op that reads each element of an input many times, as a matrix product does, would redo the
producer's work each time, so a fence goes between them. A producer that only moves or widens
elements is the opposite case: it should never be a kernel, so each user gets a copy to fuse.
"""

from scons_mlir.ir import Builder, Module, Op, Value, linalg
from scons_mlir.ir.tensors import RESHAPES
from scons_mlir.program.host import rewrite_ops

_FENCE = "scons_mlir.fence"
_FREE = {"arith.extf", "arith.extsi", "arith.extui", "linalg.yield"}


def fence_contractions(module: Module) -> None:
    for function in module.functions():
        rewrite_ops(function, _prepare_inputs)


def remove_fences(module: Module) -> None:
    def drop(build: Builder, op: Op) -> Value | None:
        if _FENCE not in op.attributes:
            build.add(op)
            return None
        return op.operands[0]

    for function in module.functions():
        rewrite_ops(function, drop)


def _prepare_inputs(build: Builder, op: Op) -> None:
    if op.name == linalg.GENERIC and linalg.reduction_loops(op):
        for position, value in enumerate(linalg.inputs(op)):
            reread = len(linalg.accesses(op)[position].loops) < linalg.loop_count(op)
            op.operands[position] = _own_copy(build, value, fenced=reread)
    build.add(op)


def _own_copy(build: Builder, value: Value, fenced: bool) -> Value:
    producer = value.producer
    if producer and _only_moves(producer):
        moved = producer.clone()
        moved.operands[0] = _own_copy(build, moved.operands[0], fenced)
        return build.add(moved).result
    if producer and fenced and producer.name == linalg.GENERIC:
        fence = f"bufferization.alloc_tensor() copy($0) {{{_FENCE}}} : {value.type}"
        return build.value(value.type, fence, value)
    return value


def _only_moves(op: Op) -> bool:
    return op.name in RESHAPES or (
        linalg.is_map(op)
        and len(op.operands) == 2
        and all(inner.name in _FREE for inner in op.body.ops)
    )
