"""Splits a loop of a reduction in two, also in the ops that start and finish it.

With a reshape between them they would no longer form one kernel.
"""

from scons_mlir.analysis.generic import Generic, as_map
from scons_mlir.ir import Builder, Op, Value, affine, linalg, tensors
from scons_mlir.ir.linalg import Access
from scons_mlir.ir.rewriting import rewrite_ops


class Splitter:
    def __init__(self) -> None:
        #: For a reduction's result: the axis that is split, and the result in that shape.
        self._split: dict[Value, tuple[int, Value]] = {}

    def start(self, build: Builder, start: Value, axis: int, inner: int) -> Value:
        """A reduction's first values, with an axis split."""
        if generic := _as_map(start.producer):
            loop = generic.accesses[-1].plain_loops[axis]
            if loop is not None and _can_split(generic, loop):
                return self._split_loop(build, generic, loop, inner)
        return split_axis(build, start, axis, inner)

    def join(self, build: Builder, split: Value, axis: int, original: Value) -> Value:
        """What stands for a reduction's result."""
        self._split[original] = axis, split
        return _joined(build, split, axis, original)

    def follow(self, build: Builder, op: Op) -> Value | None:
        """Splits the loop of any other op too, if it finishes such a reduction."""
        if not (generic := _as_map(op)):
            return None
        for value, read in generic.shaped:
            if value in self._split and read.is_permutation_of(generic.parallel):
                axis, split = self._split[value]
                loop, inner = read.plain_loops[axis], split.shaped.sizes[axis + 1]
                if loop is not None and inner and _can_split(generic, loop):
                    result = self._split_loop(build, generic, loop, inner)
                    written = generic.accesses[-1].plain_loops.index(loop)
                    return _joined(build, result, written, op.result)
        return None

    def _split_loop(self, build: Builder, generic: Generic, loop: int, inner: int) -> Value:
        new_loop = generic.loop_count
        operands, accesses = list(generic.op.operands), list(generic.accesses)
        for position, (value, access) in enumerate(zip(operands, accesses, strict=True)):
            if loop in access.loops:
                axis = access.plain_loops.index(loop)
                split_at, split = self._split.get(value, (None, value))
                if split_at != axis or split.shaped.sizes[axis + 1] != inner:
                    split = split_axis(build, value, axis, inner)
                operands[position], accesses[position] = split, with_axis(access, axis, new_loop)
        new = generic.copy(operands, accesses, new_loop).op

        def whole_index(body: Builder, index: Op) -> Value | None:
            if linalg.index_loop(index) != loop:
                return None
            first = body.binary("muli", body.loop_index(loop), inner)
            return body.binary("addi", first, body.loop_index(new_loop))

        rewrite_ops(new, whole_index)
        return build.add(new).result


def split_axis(build: Builder, value: Value, axis: int, inner: int) -> Value:
    """The axis has a fixed size, which `inner` divides."""
    sizes = build.sizes(value)
    sizes[axis : axis + 1] = [(value.shaped.sizes[axis] or 0) // inner, inner]
    return tensors.expand(build, value, tensors.splitting(len(sizes) - 1, axis), sizes)


def with_axis(access: Access, after: int, loop: int) -> Access:
    return Access((*access.axes[: after + 1], affine.loop(loop), *access.axes[after + 1 :]))


def _joined(build: Builder, split: Value, axis: int, original: Value) -> Value:
    groups = tensors.splitting(original.shaped.rank, axis)
    return tensors.collapse(build, split, groups, original.type)


def _as_map(op: Op | None) -> Generic | None:
    return as_map(op) if op and op.results else None


def _can_split(generic: Generic, loop: int) -> bool:
    for value, access in generic.shaped:
        axes = access.axes_along(loop)
        if axes and (len(axes) > 1 or access.plain_loops[axes[0]] != loop):
            return False
        if axes and value.shaped.sizes[axes[0]] is None:
            return False
    return True
