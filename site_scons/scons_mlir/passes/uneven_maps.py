"""Reads through a lookup what an indexing map reads backwards, or with a division.

Upstream's tiling takes a slice from where the map points at a tile's start, and applies the map
again within it. That is right only for a sum of loops with positive factors.
"""

from scons_mlir.analysis.generic import Generic
from scons_mlir.ir import Builder, affine, rewrite
from scons_mlir.ir.linalg import Access


@rewrite(Generic)
def look_up_uneven_reads(_: Builder, generic: Generic) -> None:
    body, accesses = generic.op.body, list(generic.accesses)
    for position, (table, access) in enumerate(generic.reads):
        if all(axis.is_increasing for axis in access.axes):
            continue
        build = Builder()
        point = {loop: build.loop_index(loop) for loop in sorted(access.loops)}
        element = build.load(table, *(build.affine(axis, point) for axis in access.axes))
        generic.op.substitute({body.arguments[position]: element})
        body.ops[:0] = build.ops
        # It stays an operand, as a loop may take its size from one of the other axes.
        axes = (affine.constant(0) if axis.plain_loop is None else axis for axis in access.axes)
        accesses[position] = Access(tuple(axes))
        generic.accesses = tuple(accesses)
