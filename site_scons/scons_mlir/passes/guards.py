"""Checks on the host what only run time knows, so that no kernel leaves its buffers.

Upstream's generate-runtime-verification also checks static sizes and names files in its messages.
Canonicalization removes the checks that always hold.
"""

from collections.abc import Sequence

from scons_mlir.analysis.generic import Generic
from scons_mlir.analysis.host import expanded_sizes, slice_bounds
from scons_mlir.ir import Builder, Op, Value, rewrite
from scons_mlir.ir.affine import Affine
from scons_mlir.ir.arith import DIVISIONS
from scons_mlir.ir.linalg import Access
from scons_mlir.ir.rewriting import host_blocks
from scons_mlir.passes.divisions import guard_division

_MISMATCH = "sizes that the model needs to be equal differ; check the inputs' shapes"
_OUTSIDE = "an index or a slice lies outside its tensor; check the inputs' shapes and values"

_Extents = dict[int, Value | int]


@rewrite(within=host_blocks)
def guard_sizes(build: Builder, op: Op) -> None:
    if generic := Generic.of(op):
        shaped = generic.shaped
        if any(not value.shaped.is_static or None in read.plain_loops for value, read in shaped):
            guard_loops(build, shaped)
    elif op.name == "memref.copy":
        for sizes in zip(*(build.sizes(value) for value in op.operands), strict=True):
            _require(build, "eq", *sizes, message=_MISMATCH)
    elif op.name in DIVISIONS:
        guard_division(build, op)
    elif op.name in ("memref.subview", "memref.load", "memref.store"):
        guard_access(build, op)
    elif op.name in ("memref.expand_shape", "memref.cast"):
        guard_reshape(build, op)


def guard_access(build: Builder, op: Op) -> None:
    """Of a slice or one element, in a buffer or a tensor."""
    writes = op.name in ("memref.store", "tensor.insert", "tensor.insert_slice")
    buffer, *indices = op.operands[writes:]
    if "static_offsets" in op.properties:
        _guard_slice(build, op, buffer)
        return
    for index, size in zip(indices, build.sizes(buffer), strict=True):
        _require(build, "ult", index, size, message=_OUTSIDE)


def guard_loops(build: Builder, shaped: Sequence[tuple[Value, Access]]) -> None:
    """Of a linalg op's operands."""
    axes = [
        pair
        for value, access in shaped
        for pair in zip(access.axes, build.sizes(value), strict=True)
    ]
    extents: dict[int, Value | int] = {}
    for axis, size in axes:
        if axis.plain_loop is not None:
            extent = extents.setdefault(axis.plain_loop, size)
            _require(build, "eq", extent, size, message=_MISMATCH)
    for axis, size in axes:
        if axis.plain_loop is None and not _is_known_to_fit(axis, size, extents):
            _guard_index(build, axis, size, extents)


def _is_known_to_fit(index: Affine, size: Value | int, extents: _Extents) -> bool:
    lasts = {loop: extent - 1 for loop, extent in extents.items() if isinstance(extent, int)}
    low, high = index.bounds()
    if isinstance(size, Value) or not (low.loops | high.loops) <= lasts.keys():
        return -1 in lasts.values()
    return -1 in lasts.values() or 0 <= low.at(lasts) <= high.at(lasts) < size


def _guard_index(build: Builder, index: Affine, size: Value | int, extents: _Extents) -> None:
    """A computed index, such as a convolution's window, must stay inside its axis."""
    low, high = index.bounds()
    fits = build.compare("slt", build.at_last_turn(high, extents), size)
    if low.loops or low.at(()) < 0:
        fits = build.binary("andi", fits, build.compare("sge", build.at_last_turn(low, extents), 0))
    idle = build.compare("eq", build.product(list(extents.values())), 0)
    is_safe = build.binary("ori", fits, idle)
    if index.reaches_bounds:
        build.require(is_safe, _OUTSIDE)
        return
    each = Builder()  # the bounds may be too wide, so try every point
    _guard_points(each, index, size, extents, {})
    build.when(is_safe, [], each.ops)


def _guard_points(
    build: Builder, index: Affine, size: Value | int, extents: _Extents, point: dict[int, Value]
) -> list[Value]:
    if left := index.loops - point.keys():
        loop = min(left)
        return build.loop(
            0,
            extents[loop],
            1,
            lambda inner, turn, _: _guard_points(inner, index, size, extents, point | {loop: turn}),
        )
    build.require(build.compare("ult", build.affine(index, point), size), _OUTSIDE)
    return []


def _guard_slice(build: Builder, op: Op, whole: Value) -> None:
    for bounds, limit in zip(slice_bounds(op), build.sizes(whole), strict=True):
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


def guard_reshape(build: Builder, op: Op) -> None:
    """Of a cast or an expansion."""
    before = build.sizes(op.operands[0])
    if op.name.endswith(".cast"):
        pairs = zip(before, op.result.shaped.sizes, strict=True)
        for size, claimed in pairs:
            _require(build, "eq", size, size if claimed is None else claimed, message=_MISMATCH)
        return
    after = expanded_sizes(op)
    if not all(isinstance(size, int) for size in before + after):
        for size in after:
            _require(build, "sge", size, 0, message=_MISMATCH)
        _require(build, "eq", build.product(before), build.product(after), message=_MISMATCH)


def require_equal(build: Builder, size: Value | int, other: Value | int) -> None:
    _require(build, "eq", size, other, message=_MISMATCH)


def require_shape(
    build: Builder, sizes: Sequence[Value | int], wanted: Sequence[Value | int]
) -> None:
    """Also where both are known, as no verifier has compared them."""
    for size, other in zip(sizes, wanted, strict=True):
        if size != other:
            build.require(build.compare("eq", build.index(size), other), _MISMATCH)


def _require(
    build: Builder, predicate: str, left: Value | int, right: Value | int, *, message: str
) -> None:
    if left is not right and not (isinstance(left, int) and isinstance(right, int)):
        build.require(build.compare(predicate, build.index(left), right), message)
