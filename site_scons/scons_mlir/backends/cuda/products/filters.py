"""Makes a convolution sum along its image's channels last, and stores its filters in that order.

Then both factors are contiguous along K, and move 16 bytes at a time.
"""

from scons_mlir.analysis.generic import Generic
from scons_mlir.analysis.scheduled import open_blocks
from scons_mlir.ir import Builder, rewrite, tensors
from scons_mlir.ir.linalg import Access


@rewrite(Generic, within=open_blocks)
def order_filters(build: Builder, generic: Generic) -> None:
    if len(generic.op.operands) != 3 or len(generic.op.results) != 1:
        return
    (image, filters, _), summed = generic.accesses, generic.reductions
    has_filters = filters.is_permutation and filters.loops - image.loops
    channel = image.plain_loops[-1] if image.has_window and has_filters else None
    if channel is None or channel not in summed[:-1] or channel not in filters.loops:
        return
    summed.remove(channel)
    generic.reorder_loops([*generic.parallel, *summed, channel])
    image, filters, result = generic.accesses
    order = sorted(range(len(filters.axes)), key=lambda axis: filters.plain_loops[axis] or 0)
    generic.op.operands[1] = tensors.transpose(build, generic.inputs[1], order)
    generic.accesses = image, Access(tuple(filters.axes[n] for n in order)), result
