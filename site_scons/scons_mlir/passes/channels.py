"""Stores the results of convolutions with their channels last, where vectors can run along them.

The ops that follow keep that order for as long as they can. Each result is also transposed back,
and canonicalization removes those copies that nothing reads.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from scons_mlir.analysis.generic import Generic, filled_with
from scons_mlir.analysis.host import slice_bounds
from scons_mlir.analysis.scheduled import open_blocks
from scons_mlir.ir import Builder, Module, Op, Shaped, Value, tensors
from scons_mlir.ir.linalg import Access
from scons_mlir.ir.rewriting import rewrite_ops

_FEWEST_CHANNELS = 8
_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Moved:
    #: The tensor without its axes of 1, and with the channels last.
    stored: Value
    #: Where the channels were, not counting axes of 1.
    axis: int
    #: How many axes they are, as a reshape may have split them.
    count: int = 1


def move_channels_last(module: Module) -> None:
    for function in module.functions():
        rewrite_ops(function, Mover().rewrite, within=open_blocks)


class Mover:
    def __init__(self) -> None:
        self.moved: dict[Value, Moved] = {}

    def rewrite(self, build: Builder, op: Op) -> Value | None:
        moved = None
        if (generic := Generic.of(op)) and len(op.results) == 1:
            moved = self._generic(build, generic)
        elif op.name == "tensor.insert_slice":
            moved = self._insertion(build, op)
        elif op.name == "tensor.extract_slice":
            moved = self._extraction(build, op)
        elif op.name in tensors.RESHAPES and op.operands[0] in self.moved:
            same = len(long_axes(op.operands[0])) == len(long_axes(op.result))
            moved = self.moved[op.operands[0]] if same else None
        if not moved:
            return None
        self.moved[op.result] = moved
        return restored(build, moved, op.result.shaped)

    def _generic(self, build: Builder, generic: Generic) -> Moved | None:
        """Even an op whose result stays as it is reads what is moved."""
        *inputs, output = generic.op.operands
        *reads, write = generic.accesses
        followed = []
        for position, (value, read) in enumerate(zip(inputs, reads, strict=True)):
            if moved := self.moved.get(value):
                axes = [read.axes[axis] for axis in long_axes(value)]
                inputs[position] = moved.stored
                reads[position] = Access(tuple(to_end(axes, moved.axis)))
                followed.append(reads[position])
        loop = _channel_loop(generic, followed, reads)
        if loop is None or not generic.is_independent or len(long_axes(output)) < len(write.axes):
            generic.op.operands, generic.accesses = [*inputs, output], (*reads, write)
            return None
        axis = write.plain_loops.index(loop)
        destination = self.stored(build, output, axis)
        write = Access(tuple(to_end(write.axes, axis)))
        new = generic.copy([*inputs, destination], [*reads, write]).op
        return Moved(build.add(new).result, axis)

    def _insertion(self, build: Builder, op: Op) -> Moved | None:
        part, whole = op.operands[:2]
        bounds = _bounds(op, whole)
        in_part = [axis for axis, (_, size, _) in enumerate(bounds) if size != 1]
        if len(in_part) != len(long_axes(part)):
            return None
        if whole in self.moved and self.moved[whole].axis in in_part:
            axis = self.moved[whole].axis
        elif part in self.moved and _is_blank(whole):
            axis = in_part[self.moved[part].axis]
        else:
            return None
        part = self.stored(build, part, in_part.index(axis))
        whole = self.stored(build, whole, axis)
        return Moved(tensors.insert_slice(build, part, whole, to_end(bounds, axis)), axis)

    def _extraction(self, build: Builder, op: Op) -> Moved | None:
        if not (whole := self.moved.get(op.operands[0])):
            return None
        bounds = _bounds(op, op.operands[0])
        in_part = [axis for axis, (_, size, _) in enumerate(bounds) if size != 1]
        if whole.axis not in in_part or len(in_part) != len(long_axes(op.result)):
            return None
        bounds = to_end(bounds, whole.axis)
        sizes = [size for _, size, _ in bounds if size != 1]
        type = tensors.tensor_type(sizes, op.result.element)
        part = tensors.extract_slice(build, whole.stored, bounds, type)
        return Moved(part, in_part.index(whole.axis))

    def stored(self, build: Builder, value: Value, axis: int, count: int = 1) -> Value:
        """Any tensor, in the moved order."""
        if value in self.moved and (self.moved[value].axis, 1) == (axis, count):
            return self.moved[value].stored
        shaped, long = value.shaped, long_axes(value)
        order = to_end(range(len(long)), axis, count)
        every = build.sizes(value)
        sizes = [every[long[n]] for n in order]
        if scalar := filled_with(value):
            return tensors.filled(build, scalar, sizes)
        if _is_blank(value):
            return tensors.empty(build, sizes, shaped.element)
        if len(long) < shaped.rank:
            value = tensors.collapse(build, value, _around(long, shaped.rank))
        return tensors.transpose(build, value, order)


def _channel_loop(generic: Generic, followed: list[Access], reads: list[Access]) -> int | None:
    """The parallel loop that the result should have last, if any should be moved there."""
    parallel, sizes = generic.parallel, generic.sizes
    images = followed or [read for read in reads if read.has_window]
    if not images:
        return None
    image = max(images, key=lambda read: len(read.axes))
    if followed and image.plain_loops[-1] in parallel:
        return image.plain_loops[-1]
    if not generic.reductions:
        return None
    filters = [loop for loop in parallel if loop not in image.loops]
    enough = filters and (sizes[filters[-1]] or 0) >= _FEWEST_CHANNELS
    return filters[-1] if enough else None


def restored(build: Builder, moved: Moved, wanted: Shaped) -> Value:
    value, rank = moved.stored, moved.stored.shaped.rank
    if moved.axis + moved.count < rank:
        order = to_end(range(rank), moved.axis, moved.count)
        value = tensors.transpose(build, value, [order.index(axis) for axis in range(rank)])
    if rank < wanted.rank:
        long = [axis for axis, size in enumerate(wanted.sizes) if size != 1]
        given = iter(build.sizes(value))
        sizes = [1 if size == 1 else next(given) for size in wanted.sizes]
        value = tensors.expand(build, value, _around(long, wanted.rank), sizes)
    return build.cast("tensor.cast", value, wanted.tensor)


def _bounds(slice: Op, whole: Value) -> list[tuple[tensors.Index, ...]]:
    every = slice_bounds(slice)
    return [every[axis] for axis in long_axes(whole)]


def _is_blank(value: Value) -> bool:
    made_empty = tensors.behind_reshapes(value).made_by("tensor.empty")
    return bool(made_empty or filled_with(value))


def long_axes(value: Value) -> list[int]:
    return [axis for axis, size in enumerate(value.shaped.sizes) if size != 1]


def _around(long: list[int], rank: int) -> list[list[int]]:
    """The groups of a reshape that drops the other axes."""
    starts = [0, *long[1:]]
    return [list(range(*span)) for span in zip(starts, [*long[1:], rank], strict=True)]


def to_end(items: Sequence[_Item], first: int, count: int = 1) -> list[_Item]:
    return [*items[:first], *items[first + count :], *items[first : first + count]]
