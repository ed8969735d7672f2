"""Steers upstream's fusion, which merges every producer that has one user and no other.

An op that reads each element of an input many times, as a matrix product does, would redo the
producer's work each time, so a fence goes between them. A producer that only moves or widens
elements is the opposite case: it should never be a kernel, so each user gets a copy to fuse.
"""

from scons_mlir.analysis.generic import Generic, as_map
from scons_mlir.analysis.scheduled import open_blocks
from scons_mlir.ir import Builder, Op, Value, rewrite
from scons_mlir.ir.tensors import RESHAPES

_FENCE = "scons_mlir.fence"
_FREE = {"arith.extf", "arith.extsi", "arith.extui", "linalg.yield"}


@rewrite(Generic, within=open_blocks)
def fence_contractions(build: Builder, generic: Generic) -> None:
    for position, (value, read) in enumerate(generic.reads if generic.reductions else ()):
        is_reread = len(read.loops) < generic.loop_count
        generic.op.operands[position] = _own_copy(build, value, fenced=is_reread)


@rewrite("bufferization.alloc_tensor")
def remove_fences(_: Builder, op: Op) -> Value | None:
    return op.operands[0] if _FENCE in op.attributes else None


def _own_copy(build: Builder, value: Value, fenced: bool) -> Value:
    producer = value.producer
    if producer and _only_moves(producer):
        moved = producer.clone()
        moved.operands[0] = _own_copy(build, moved.operands[0], fenced)
        return build.add(moved).result
    if fenced and Generic.of(producer):
        fence = f"bufferization.alloc_tensor() copy($0) {{{_FENCE}}} : {value.type}"
        return build.value(value.type, fence, value)
    return value


def _only_moves(op: Op) -> bool:
    is_unary = as_map(op) is not None and len(op.operands) == 2
    return op.name in RESHAPES or (is_unary and all(each.name in _FREE for each in op.body.ops))
