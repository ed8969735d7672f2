"""Checks on the host what only run time knows, so that no kernel leaves its buffers.

Upstream's generate-runtime-verification also checks static sizes and names files in its messages.
Canonicalization removes the checks that always hold.
"""

from scons_mlir.ir import Builder, Module, Op, Value, linalg
from scons_mlir.program.host import expanded_sizes, rewrite_ops, slice_bounds
from scons_mlir.program.partial import last_position

_MISMATCH = "sizes that the model needs to be equal differ; check the inputs' shapes"
_OUTSIDE = "an index or a slice lies outside its tensor; check the inputs' shapes and values"


def guard_sizes(module: Module) -> None:
    for function in module.functions():
        rewrite_ops(function, _guard)


def _guard(build: Builder, op: Op) -> None:
    if op.name == linalg.GENERIC:
        _guard_loops(build, op)
    elif op.name == "memref.copy":
        for sizes in zip(*(build.sizes(value) for value in op.operands), strict=True):
            _require(build, "eq", *sizes, message=_MISMATCH)
    elif op.name == "memref.subview":
        _guard_slice(build, op)
    elif op.name in ("memref.load", "memref.store"):
        buffer, *indices = op.operands[op.name == "memref.store" :]
        for index, size in zip(indices, build.sizes(buffer), strict=True):
            _require(build, "ult", index, size, message=_OUTSIDE)
    build.add(op)
    if op.name in ("memref.expand_shape", "memref.cast"):
        _guard_reshape(build, op)


def _guard_loops(build: Builder, op: Op) -> None:
    axes = [
        (loop, axis, size)
        for value, access in zip(op.operands, linalg.accesses(op), strict=True)
        if linalg.is_shaped(value)
        for loop, axis, size in zip(
            access.plain_loops, access.axes, build.sizes(value), strict=True
        )
    ]
    if all(isinstance(size, int) for _, _, size in axes):
        return
    extents: dict[int, Value | int] = {}
    for loop, _, size in axes:
        if loop is not None:
            _require(build, "eq", extents.setdefault(loop, size), size, message=_MISMATCH)
    for loop, axis, size in axes:
        if loop is None:  # a window, as in a convolution: its last position must fit
            fits = build.compare("slt", last_position(build, axis, extents), size)
            idle = build.compare("eq", build.product(list(extents.values())), 0)
            build.require(build.binary("ori", fits, idle), _OUTSIDE)


def _guard_slice(build: Builder, op: Op) -> None:
    for bounds, limit in zip(slice_bounds(op), build.sizes(op.operands[0]), strict=True):
        if all(isinstance(number, int) for number in (*bounds, limit)):
            continue
        offset, size, step = (build.index(number) for number in bounds)
        last = build.binary(
            "addi", offset, build.binary("muli", build.binary("subi", size, 1), step)
        )
        inside = build.binary(
            "andi", build.compare("ult", offset, limit), build.compare("ult", last, limit)
        )
        inside = build.binary("andi", inside, build.compare("sgt", size, 0))
        build.require(build.binary("ori", inside, build.compare("eq", size, 0)), _OUTSIDE)


def _guard_reshape(build: Builder, op: Op) -> None:
    before = build.sizes(op.operands[0])
    after = expanded_sizes(op) if op.name == "memref.expand_shape" else build.sizes(op.result)
    if all(isinstance(size, int) for size in before + after):
        return
    if op.name == "memref.expand_shape":
        for size in after:
            _require(build, "sge", size, 0, message=_MISMATCH)
        before, after = [build.product(before)], [build.product(after)]
    for sizes in zip(before, after, strict=True):
        _require(build, "eq", *sizes, message=_MISMATCH)


def _require(
    build: Builder, predicate: str, left: Value | int, right: Value | int, *, message: str
) -> None:
    if left is not right and not (isinstance(left, int) and isinstance(right, int)):
        build.require(build.compare(predicate, build.index(left), right), message)
