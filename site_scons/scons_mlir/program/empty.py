"""Removes work on tensors that have no elements.

MLIR 21 rejects any slice along an axis of 0, and crashes when it tiles a loop of 0.
"""

from scons_mlir.ir import Builder, Module, Op, Shaped, Value, linalg
from scons_mlir.program.host import host_blocks, rewrite_ops

_SLICING = ("tensor.concat", "tensor.pad", "tensor.extract_slice", "tensor.insert_slice")


def skip_empty_slices(module: Module) -> None:
    for function in module.functions():
        rewrite_ops(function, _skip)


def drop_empty_loops(module: Module) -> None:
    """After bufferization, when such an op has no results to replace."""
    for function in module.functions():
        for block in host_blocks(function):
            block.ops = [op for op in block.ops if not _never_runs(op)]


def _never_runs(op: Op) -> bool:
    if op.name == "memref.copy":
        return any(map(_is_empty, op.operands))
    return op.name == linalg.GENERIC and 0 in linalg.loop_sizes(op)


def _skip(build: Builder, op: Op) -> Value | None:
    if op.name == "tensor.insert_slice" and _is_empty(op.operands[1]):
        return op.operands[1]
    if op.name in _SLICING and _is_empty(op.result):
        measured = build.add(op.clone()).result  # goes once its sizes are resolved
        return build.empty(op.result.type, build.open_sizes(measured))
    build.add(op)
    return None


def _is_empty(tensor: Value) -> bool:
    cast = tensor.made_by("tensor.cast")
    return 0 in Shaped.of(tensor.type).sizes or bool(cast and _is_empty(cast.operands[0]))
