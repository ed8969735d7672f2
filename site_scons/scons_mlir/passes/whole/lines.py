"""What the loops of several kinds share. A line is all the elements along one axis."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from scons_mlir.ir import Body, Builder, Number, Op, Value
from scons_mlir.ir.builder import Index

_Item = TypeVar("_Item")


def replaced(items: Sequence[_Item], axis: int, item: _Item) -> list[_Item]:
    return [*items[:axis], item, *items[axis + 1 :]]


def size_of(build: Builder, shaped: Value, axis: int) -> Number:
    return build.number(build.sizes(shaped)[axis])


@dataclass(frozen=True)
class Lines:
    """One thread's work: the same part of some lines that lie side by side."""

    build: Builder
    axis: int
    #: Of the first line. Along the axis, it has the part's number.
    point: list[Number]
    #: Where the lines end along the last axis, unless there is only one.
    end: Number | None

    @property
    def part(self) -> Number:
        return self.point[self.axis]

    def at(self, position: Number) -> list[Number]:
        """In the first line."""
        return replaced(self.point, self.axis, position)

    @contextmanager
    def across(self, position: Number) -> Iterator[list[Number]]:
        """A loop over the lines, which LLVM can vectorise."""
        if self.end is None:
            yield self.at(position)
            return
        with self.build.each(self.point[-1], self.end) as column:
            yield [*self.at(position)[:-1], column]


@contextmanager
def share_lines(
    build: Builder, sizes: Sequence[Index], axis: int, parts: Index, width: int = 1
) -> Iterator[Lines]:
    """The scf.forall over that many parts of each line, with `width` lines for each thread."""
    counts, columns = replaced(sizes, axis, parts), build.number(sizes[-1])
    is_wide = width > 1 and axis < len(sizes) - 1
    if is_wide:
        counts[-1] = columns.pieces_of(width)
    with build.every(*counts) as point:
        if not is_wide:
            yield Lines(build, axis, point, None)
        elif columns.known is not None and columns.known <= width:
            yield Lines(build, axis, [*point[:-1], build.number(0)], columns)
        else:
            first = point[-1] * width
            end = first + width if columns.is_multiple_of(width) else columns.at_most(first + width)
            yield Lines(build, axis, [*point[:-1], first], end)


def broadcast(shaped: Value, point: Sequence[Index]) -> list[Index]:
    """An axis whose type says 1 has the same element everywhere."""
    return [0 if size == 1 else at for at, size in zip(point, shaped.shaped.sizes, strict=True)]


def load(build: Builder, shaped: Value, point: Sequence[Index]) -> Number:
    return build.number(build.load(shaped, *broadcast(shaped, point)))


def inline(build: Builder, function: Op | None, *arguments: Number | Value) -> Number:
    """The result of a function of one block."""
    assert function
    given = (each.value if isinstance(each, Number) else each for each in arguments)
    values = dict(zip(function.body.arguments, given, strict=True))
    build.ops += [op.clone(values) for op in function.body.ops[:-1]]
    return build.number(values[function.body.ops[-1].operands[0]])


def repeat_while(
    build: Builder,
    start: Sequence[Number],
    holds: Callable[..., Number],
    step: Callable[..., Sequence[Number]],
) -> list[Number]:
    """An scf.while. Both functions take the carried numbers, and add their ops with `build`."""
    first, outer = [number.value for number in start], build.ops
    before, after = (Body(*(value.type for value in first)) for _ in range(2))
    build.ops = before.ops
    condition = holds(*map(build.number, before.arguments)).value
    build.ops = after.ops
    following = [number.value for number in step(*map(build.number, after.arguments))]
    build.ops = outer
    test = before.yielding(condition, *before.arguments, by="scf.condition")
    regions = [[test], [after.yielding(*following, by="scf.yield")]]
    loop = Op("scf.while", first, [Value(value.type) for value in first], regions=regions)
    return list(map(build.number, build.add(loop).results))
