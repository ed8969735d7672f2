"""Makes a convolution sum along its image's channels last, and stores its filters in that order.

Then both factors are contiguous along K, and move 16 bytes at a time.
"""

from scons_mlir.ir import Builder, Module, Op, generic, linalg, tensors
from scons_mlir.program.host import rewrite_ops


def order_filters(module: Module) -> None:
    for function in module.functions():
        rewrite_ops(function, _order)


def _order(build: Builder, op: Op) -> None:
    if op.name == linalg.GENERIC and len(op.operands) == 3 and len(op.results) == 1:
        image, filters, _ = linalg.accesses(op)
        summed = linalg.reduction_loops(op)
        has_filters = filters.is_permutation_of([*filters.loops]) and filters.loops - image.loops
        channel = image.plain_loops[-1] if image.has_window and has_filters else None
        if channel is not None and channel in summed[:-1] and channel in filters.loops:
            summed.remove(channel)
            generic.reorder_loops(op, [*linalg.parallel_loops(op), *summed, channel])
            _follow_loops(build, op)
    build.add(op)


def _follow_loops(build: Builder, op: Op) -> None:
    image, filters, result = linalg.accesses(op)
    order = sorted(range(len(filters.axes)), key=lambda axis: filters.plain_loops[axis] or 0)
    op.operands[1] = tensors.transpose(build, op.operands[1], order)
    generic.set_accesses(op, [image, linalg.Access(tuple(filters.axes[n] for n in order)), result])
