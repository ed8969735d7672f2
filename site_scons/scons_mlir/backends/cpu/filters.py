"""Lays the filters that no panel holds along the vectors of their convolution."""

import functools
from collections.abc import Callable

from scons_mlir.analysis.generic import Generic
from scons_mlir.analysis.scheduled import open_blocks
from scons_mlir.ir import Builder, Module, Op, tensors
from scons_mlir.ir.linalg import Access
from scons_mlir.ir.rewriting import rewrite_ops
from scons_mlir.passes.hoist import Fixed


def turn_filters(module: Module) -> None:
    """Those of depthwise convolutions and of narrow groups. Each lane would be loaded alone."""
    for function in module.functions():
        fixed = functools.cache(functools.partial(Fixed, function))
        rewrite_ops(function, functools.partial(_turn, fixed), Generic.NAME, within=open_blocks)


def _turn(fixed: Callable[[], Fixed], build: Builder, op: Op) -> None:
    generic = Generic(op)
    if len(op.operands) != 3 or not generic.is_simple_reduction:
        return
    image, filters, result = generic.accesses
    column = result.plain_loops[-1] if result.axes else None
    is_across = filters.is_permutation and column in filters.plain_loops[:-1]
    if not (image.has_window and is_across and op.operands[1] in fixed()):
        return
    walked = (loop for axis in image.axes for loop in sorted(axis.loops))
    loops = [*dict.fromkeys([*generic.parallel, *walked, *generic.reductions])]
    places = [
        len(loops) if loop == column else loops.index(loop or 0) for loop in filters.plain_loops
    ]
    order = sorted(range(len(places)), key=places.__getitem__)
    op.operands[1] = tensors.transpose(build, op.operands[1], order)
    generic.accesses = image, Access(tuple(filters.axes[axis] for axis in order)), result
    generic.reorder_loops(loops)
