"""Makes two loops of one, and two axes of each that follows it."""

from collections.abc import Callable

from scons_mlir.analysis.generic import Generic
from scons_mlir.ir import Builder, Op, Value, affine, linalg, tensors
from scons_mlir.ir.linalg import Access
from scons_mlir.ir.rewriting import rewrite_ops


def split_axis(build: Builder, value: Value, axis: int, inner: int) -> Value:
    """The axis has a fixed size, which `inner` divides."""
    sizes = build.sizes(value)
    sizes[axis : axis + 1] = [(value.shaped.sizes[axis] or 0) // inner, inner]
    return tensors.expand(build, value, tensors.splitting(len(sizes) - 1, axis), sizes)


def with_axis(access: Access, after: int, loop: int) -> Access:
    return Access((*access.axes[: after + 1], affine.loop(loop), *access.axes[after + 1 :]))


def can_split(generic: Generic, loop: int) -> bool:
    for value, access in generic.shaped:
        axes = access.axes_along(loop)
        if axes and (len(axes) > 1 or access.plain_loops[axes[0]] != loop):
            return False
        if axes and value.shaped.sizes[axes[0]] is None:
            return False
    return True


def split_loop(
    build: Builder,
    generic: Generic,
    loop: int,
    inner: int,
    split: Callable[[Builder, Value, int, int], Value] = split_axis,
) -> Generic:
    """The new op is not yet added. Its last loop is the inner one."""
    new_loop = generic.loop_count
    operands, accesses = list(generic.op.operands), list(generic.accesses)
    for position, (value, access) in enumerate(zip(operands, accesses, strict=True)):
        if loop in access.loops:
            axis = access.plain_loops.index(loop)
            operands[position] = split(build, value, axis, inner)
            accesses[position] = with_axis(access, axis, new_loop)
    new = generic.copy(operands, accesses, new_loop)
    if loop in generic.reductions:
        new.set_reductions([*generic.reductions, new_loop])

    def whole_index(body: Builder, index: Op) -> Value | None:
        if linalg.index_loop(index) != loop:
            return None
        first = body.binary("muli", body.loop_index(loop), inner)
        return body.binary("addi", first, body.loop_index(new_loop))

    rewrite_ops(new.op, whole_index)
    return new
