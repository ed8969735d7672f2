"""Splits a loop of a reduction in two, also in the ops that start and finish it.

With a reshape between them they would no longer form one kernel.
"""

from scons_mlir.analysis.generic import Generic, as_map
from scons_mlir.ir import Builder, Op, Value, tensors
from scons_mlir.passes.split_loops import can_split, split_axis, split_loop


class Splitter:
    def __init__(self) -> None:
        #: For a reduction's result: the axis that is split, and the result in that shape.
        self._split: dict[Value, tuple[int, Value]] = {}

    def start(self, build: Builder, start: Value, axis: int, inner: int) -> Value:
        """A reduction's first values, with an axis split."""
        if generic := _as_map(start.producer):
            loop = generic.accesses[-1].plain_loops[axis]
            if loop is not None and can_split(generic, loop):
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
                if loop is not None and inner and can_split(generic, loop):
                    result = self._split_loop(build, generic, loop, inner)
                    written = generic.accesses[-1].plain_loops.index(loop)
                    return _joined(build, result, written, op.result)
        return None

    def _split_loop(self, build: Builder, generic: Generic, loop: int, inner: int) -> Value:
        return build.add(split_loop(build, generic, loop, inner, self._split_axis).op).result

    def _split_axis(self, build: Builder, value: Value, axis: int, inner: int) -> Value:
        split_at, split = self._split.get(value, (None, value))
        is_ready = split_at == axis and split.shaped.sizes[axis + 1] == inner
        return split if is_ready else split_axis(build, value, axis, inner)


def _joined(build: Builder, split: Value, axis: int, original: Value) -> Value:
    groups = tensors.splitting(original.shaped.rank, axis)
    return tensors.collapse(build, split, groups, original.type)


def _as_map(op: Op | None) -> Generic | None:
    return as_map(op) if op and op.results else None
