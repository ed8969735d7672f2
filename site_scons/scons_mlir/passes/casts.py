"""Copies a strided view that must become contiguous, where bufferization only casts it.

It takes any strides to fit those that a contiguous type leaves open. So a function that returns a
slice of dynamic width would return the wrong elements.
"""

from scons_mlir.ir import Builder, Op, Shaped, rewrite
from scons_mlir.ir.rewriting import host_blocks
from scons_mlir.ir.types import is_unranked


@rewrite("memref.cast", within=host_blocks)
def copy_views_cast_to_contiguous(build: Builder, op: Op) -> None:
    (view,) = op.operands
    if is_unranked(view.type) or is_unranked(op.result.type):
        return
    source, result = view.shaped, op.result.shaped
    if source.layout is not None and result.layout is None and None in result.strides:
        type = Shaped(source.sizes, source.element).memref
        copy = build.allocate(type, sizes=build.open_sizes(view))
        build.add(Op("memref.copy", [view, copy]))
        op.operands = [copy]
