"""Splits a loop of a reduction in two, also in the ops that start and finish it.

With a reshape between them they would no longer form one kernel.
"""

from scons_mlir.ir import Builder, Op, Shaped, Value, affine, generic, linalg, tensors
from scons_mlir.ir.linalg import Access
from scons_mlir.program.host import rewrite_ops


class Splitter:
    def __init__(self) -> None:
        #: For a reduction's result: the axis that is split, and the result in that shape.
        self._split: dict[Value, tuple[int, Value]] = {}

    def start(self, build: Builder, start: Value, axis: int, inner: int) -> Value:
        """A reduction's first values, with an axis split."""
        if op := start.producer if _is_map(start.producer) else None:
            loop = linalg.accesses(op)[-1].plain_loops[axis]
            if loop is not None and _can_split(op, loop):
                return self._split_loop(build, op, loop, inner)
        return split_axis(build, start, axis, inner)

    def join(self, build: Builder, split: Value, axis: int, original: Value) -> Value:
        """What stands for a reduction's result."""
        self._split[original] = axis, split
        return _joined(build, split, axis, original)

    def follow(self, build: Builder, op: Op) -> Value | None:
        """Adds any other op, with its loop split if it finishes such a reduction."""
        reads = zip(op.operands, linalg.accesses(op), strict=True) if _is_map(op) else ()
        for value, read in reads:
            if value in self._split and read.is_permutation_of(linalg.parallel_loops(op)):
                axis, split = self._split[value]
                loop, inner = read.plain_loops[axis], Shaped.of(split.type).sizes[axis + 1]
                if loop is not None and inner and _can_split(op, loop):
                    written = linalg.accesses(op)[-1].plain_loops.index(loop)
                    result = self._split_loop(build, op, loop, inner)
                    return _joined(build, result, written, op.result)
        build.add(op)
        return None

    def _split_loop(self, build: Builder, op: Op, loop: int, inner: int) -> Value:
        new_loop = linalg.loop_count(op)
        operands, accesses = list(op.operands), list(linalg.accesses(op))
        for position, (value, access) in enumerate(zip(operands, accesses, strict=True)):
            if loop in access.loops:
                axis = access.plain_loops.index(loop)
                split_at, split = self._split.get(value, (None, value))
                if split_at != axis or Shaped.of(split.type).sizes[axis + 1] != inner:
                    split = split_axis(build, value, axis, inner)
                operands[position], accesses[position] = split, with_axis(access, axis, new_loop)
        new = with_loop(op, new_loop, operands, accesses)

        def whole_index(body: Builder, index: Op) -> Value | None:
            if index.name != "linalg.index" or linalg.index_loop(index) != loop:
                body.add(index)
                return None
            first = body.binary("muli", body.loop_index(loop), inner)
            return body.binary("addi", first, body.loop_index(new_loop))

        rewrite_ops(new, whole_index)
        return build.add(new).result


def split_axis(build: Builder, value: Value, axis: int, inner: int) -> Value:
    """The axis has a fixed size, which `inner` divides."""
    sizes = build.sizes(value)
    sizes[axis : axis + 1] = [(Shaped.of(value.type).sizes[axis] or 0) // inner, inner]
    return tensors.expand(build, value, tensors.splitting(len(sizes) - 1, axis), sizes)


def with_loop(op: Op, loop: int, operands: list[Value], accesses: list[Access]) -> Op:
    """A copy of a generic that has this parallel loop, which may be a new one."""
    new, reductions = tensors.with_operands(op, operands, accesses), linalg.reduction_loops(op)
    loops = range(max(linalg.loop_count(op), loop + 1))
    generic.set_iterators(new, ["reduction" if n in reductions else "parallel" for n in loops])
    generic.set_accesses(new, accesses)
    return new


def with_axis(access: Access, after: int, loop: int) -> Access:
    return Access((*access.axes[: after + 1], affine.loop(loop), *access.axes[after + 1 :]))


def _joined(build: Builder, split: Value, axis: int, original: Value) -> Value:
    groups = tensors.splitting(Shaped.of(original.type).rank, axis)
    return tensors.collapse(build, split, groups, original.type)


def _is_map(op: Op | None) -> bool:
    return bool(op and len(op.results) == 1 and linalg.is_map(op))


def _can_split(op: Op, loop: int) -> bool:
    for value, access in zip(op.operands, linalg.accesses(op), strict=True):
        axes = access.axes_along(loop)
        if axes and (len(axes) > 1 or access.plain_loops[axes[0]] != loop):
            return False
        if axes and Shaped.of(value.type).sizes[axes[0]] is None:
            return False
    return True
