"""Removes work on tensors that have no elements.

MLIR 21 rejects any slice along an axis of 0, and crashes when it tiles a loop of 0.
"""

from scons_mlir.analysis.generic import Generic
from scons_mlir.ir import Builder, Op, Value, rewrite, tensors
from scons_mlir.ir.rewriting import host_blocks

_SLICING = ("tensor.concat", "tensor.pad", "tensor.extract_slice", "tensor.insert_slice")


@rewrite(*_SLICING, within=host_blocks)
def skip_empty_slices(build: Builder, op: Op) -> Value | None:
    if op.name == "tensor.insert_slice" and _is_empty(op.operands[1]):
        return op.operands[1]
    if not _is_empty(op.result):
        return None
    measured = build.add(op.clone()).result  # goes once its sizes are resolved
    return tensors.empty_like(build, measured)


@rewrite("memref.copy", Generic.NAME, within=host_blocks)
def drop_empty_loops(_: Builder, op: Op) -> list[Value] | None:
    """After bufferization, when such an op has no results to replace."""
    generic = Generic.of(op)
    never_runs = 0 in generic.sizes if generic else any(map(_is_empty, op.operands))
    return [] if never_runs else None


def _is_empty(tensor: Value) -> bool:
    cast = tensor.made_by("tensor.cast")
    return 0 in tensor.shaped.sizes or bool(cast and _is_empty(cast.operands[0]))
