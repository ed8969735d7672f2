"""Keeps channels last through reshapes, and so through grouped and transposed convolutions."""

import itertools
import math
import operator
from collections.abc import Sequence

from scons_mlir.analysis.generic import Generic, as_map, filled_with
from scons_mlir.analysis.scheduled import open_blocks
from scons_mlir.ir import Builder, Module, Op, Value, tensors
from scons_mlir.ir.linalg import Access
from scons_mlir.ir.rewriting import rewrite_ops
from scons_mlir.ir.types import Extent
from scons_mlir.passes.channels import Moved, Mover, long_axes, restored, to_end

#: A group with fewer results than this fills no vector.
_FEWEST_FILTERS = 4


def move_groups_last(module: Module) -> None:
    for function in module.functions():
        rewrite_ops(function, _GroupMover().rewrite, within=open_blocks)


class _GroupMover(Mover):
    def __init__(self) -> None:
        super().__init__()
        #: The tensors whose channels are several axes. A norm over groups is faster without.
        self.split: dict[Value, Moved] = {}
        #: Those that are computed in that form.
        self.grouped: set[Value] = set()

    def rewrite(self, build: Builder, op: Op) -> Value | None:
        moved = None
        if op.name in tensors.RESHAPES:
            source = self.moved.get(op.operands[0]) or self.split.get(op.operands[0])
            moved = source and _reshaped(build, source, op)
            if moved and op.operands[0] in self.grouped:
                self.grouped.add(op.result)
        elif (generic := Generic.of(op)) and len(op.results) == 1 and generic.is_independent:
            moved = self._in_groups(build, generic)
        if not moved:
            return super().rewrite(build, op)
        (self.split if moved.count > 1 else self.moved)[op.result] = moved
        if moved.count > 1 and op.result not in self.grouped:
            return None
        return restored(build, moved, op.result.shaped)

    def stored(self, build: Builder, value: Value, axis: int, count: int = 1) -> Value:
        """A bias is spread in the new order, and not copied to it."""
        if (known := self.split.get(value)) and (known.axis, known.count) == (axis, count):
            return known.stored
        spread = as_map(value.producer)
        if not spread or value in self.moved or filled_with(value) or not _is_plain(value):
            return super().stored(build, value, axis, count)
        *reads, write = spread.accesses
        if any(len(read.loops) > count for read in reads) or spread.tables:
            return super().stored(build, value, axis, count)
        empty = tensors.empty(build, to_end(build.sizes(value), axis, count), value.element)
        write = Access(tuple(to_end(write.axes, axis, count)))
        return build.add(spread.copy([*spread.inputs, empty], [*reads, write]).op).result

    def _in_groups(self, build: Builder, generic: Generic) -> Moved | None:
        """A grouped convolution, an op that goes on from one, or one that moves channels."""
        *inputs, output = generic.op.operands
        *reads, write = generic.accesses
        if not all(_is_plain(value) for value, _ in generic.shaped):
            return None
        loops: Sequence[int | None] = ()
        if found := _grouped_convolution(generic):
            axis, loops = found
            inputs[0] = self.stored(build, inputs[0], axis, 2)
            reads[0] = Access(tuple(to_end(reads[0].axes, axis, 2)))
        for position, (value, read) in enumerate(generic.reads if not found else ()):
            if (known := self.split.get(value)) and read.is_permutation_of(generic.parallel):
                channels = read.plain_loops[known.axis :][: known.count]
                if _place(channels, write) is None:
                    loops = loops or channels[-1:]
                elif value in self.grouped:
                    loops = loops or channels
                else:
                    continue
                inputs[position] = known.stored
                reads[position] = Access(tuple(to_end(read.axes, known.axis, known.count)))
        if not loops and self.moved.keys().isdisjoint(inputs):
            loops = _permuted_channels(generic)
        if not loops or (first := _place(loops, write)) is None:
            return None
        destination = self.stored(build, output, first, len(loops))
        write = Access(tuple(to_end(write.axes, first, len(loops))))
        self.grouped.add(generic.op.result)
        new = generic.copy([*inputs, destination], [*reads, write]).op
        return Moved(build.add(new).result, first, len(loops))


def _grouped_convolution(generic: Generic) -> tuple[int, Sequence[int | None]] | None:
    """The image's axis of groups, and the loops over the groups and over a group's results."""
    if len(generic.inputs) != 2 or not generic.accesses[0].has_window:
        return None
    image, weights, result = generic.accesses
    for axis, (group, taken) in enumerate(itertools.pairwise(image.plain_loops)):
        if group in generic.parallel and group in weights.loops and taken in generic.reductions:
            loops = result.plain_loops[result.plain_loops.index(group) :][:2]
            if (made := loops[-1]) is not None and made not in image.loops:
                return (axis, loops) if (generic.sizes[made] or 0) >= _FEWEST_FILTERS else None
    return None


def _permuted_channels(generic: Generic) -> Sequence[int | None]:
    """Their loop, if a map takes an image with channels last to one with channels first."""
    written = generic.accesses[-1].plain_loops
    whole = {tuple(read.plain_loops) for _, read in generic.reads if len(read.axes) == len(written)}
    for axis in (0, 1) if as_map(generic.op) else ():
        if len(written) >= axis + 3 and whole == {tuple(to_end(written, axis))}:
            return written[axis : axis + 1]
    return ()


def _place(loops: Sequence[int | None], write: Access) -> int | None:
    """The result's axis from which these loops follow one another."""
    first = write.plain_loops.index(loops[0])
    return first if write.plain_loops[first:][: len(loops)] == list(loops) else None


def _is_plain(value: Value) -> bool:
    return 1 not in value.shaped.sizes


def _reshaped(build: Builder, moved: Moved, reshape: Op) -> Moved | None:
    """None if it joins channels with other axes, or regroups axes of open size."""
    old, new = (
        [v.shaped.sizes[n] for n in long_axes(v)] for v in (reshape.operands[0], reshape.result)
    )
    if len(old) == len(new):
        return moved
    end = moved.axis + moved.count
    before, channels, after = old[: moved.axis], old[moved.axis : end], old[end:]
    first, last = _same_start(before, new), _same_start(after[::-1], new[::-1])
    if first is None or last is None or None in channels:
        return None
    end = len(new) - last
    if _same_start(channels, new[first:end]) != end - first:
        return None
    stored = moved.stored
    parts = [(before, new[:first]), (after, new[end:]), (channels, new[first:end])]
    starts = itertools.accumulate((len(wanted) for _, wanted in parts), initial=0)
    for start, (held, wanted) in zip(starts, parts, strict=False):
        if held != wanted:
            stored = _regrouped(build, stored, start, len(held), [n or 0 for n in wanted])
    return Moved(stored, first, end - first)


def _same_start(part: Sequence[Extent], sizes: Sequence[Extent]) -> int | None:
    """How many of the first sizes hold the elements of this part."""
    if None in part:
        return len(part) if sizes[: len(part)] == part else None
    known = (size or 0 for size in itertools.takewhile(bool, sizes))
    counts = list(itertools.accumulate(known, operator.mul, initial=1))
    total = math.prod(size or 0 for size in part)
    return counts.index(total) if total in counts else None


def _regrouped(build: Builder, value: Value, start: int, count: int, wanted: list[int]) -> Value:
    """With other sizes for these neighbouring axes."""

    def groups(together: int) -> list[list[int]]:
        others = range(start + together, start + together + following)
        return [*([n] for n in range(start)), [*range(start, others.start)], *([n] for n in others)]

    sizes, following = build.sizes(value), value.shaped.rank - start - count
    if count > 1:
        value = tensors.collapse(build, value, groups(count))
    sizes[start : start + count] = wanted
    return tensors.expand(build, value, groups(len(wanted)), sizes) if wanted[1:] else value
