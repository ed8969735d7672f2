"""One element of a tensor as a formula, seen through elementwise ops and reshapes.

Equal formulas are the same object, however the ops that spell them number their loops.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from scons_mlir.analysis.generic import Generic, as_map, filled_with
from scons_mlir.ir import Op, Value, attributes, linalg
from scons_mlir.ir.tensors import RESHAPES

RESHAPING = (*RESHAPES, "tensor.cast")


@dataclass(eq=False)
class Axis:
    """A loop, as long as an axis of some tensor. A reshape may show it to be several."""

    tensor: Value
    position: int
    parts: Index = ()
    may_split: bool = True

    @property
    def size(self) -> int | None:
        return self.tensor.shaped.sizes[self.position]

    @property
    def leaves(self) -> Index:
        return tuple(leaf for part in self.parts for leaf in part.leaves) or (self,)


#: The digits of a position along one axis, the most significant first. None make it 0.
Index = tuple[Axis, ...]
#: By the number of a loop.
Point = dict[int, Index]


class Split(Exception):
    """An axis has gained parts, so the formulas made so far are out of date."""


@dataclass(frozen=True)
class Element:
    tensor: Value
    indices: tuple[Index, ...]

    @property
    def axes(self) -> set[Axis]:
        return {axis for index in self.indices for axis in index}


@dataclass(frozen=True, eq=False)
class Applied:
    op: Op
    operands: tuple[Formula, ...]


#: A Value is one from outside the loops, and an Index is a position.
Formula = Element | Applied | Value | Index


@dataclass
class Formulas:
    #: The ops whose work some formula spells out.
    opened: set[Op] = field(default_factory=set)
    _known: dict[object, Applied] = field(default_factory=dict)

    def applied(self, op: Op, operands: Sequence[Formula]) -> Applied:
        key = op.name, op.result.type, *sorted(op.properties.items()), *operands
        return self._known.setdefault(key, Applied(op, tuple(operands)))

    def producer(self, element: Element) -> tuple[Generic, Point] | None:
        """The linalg op behind any reshapes, and the point of its parallel loops."""
        tensor, indices = element.tensor, element.indices
        if not tensor.behind(*RESHAPING).made_by(Generic.NAME):
            return None
        while op := tensor.made_by(*RESHAPING):
            if (before := _before(op, indices)) is None:
                return None
            tensor, indices = op.operands[0], before
        assert tensor.producer
        generic = Generic(tensor.producer)
        if generic.op.results[0] is not tensor or not generic.is_independent:
            return None
        return generic, point_of(generic.accesses[len(generic.inputs)], indices)

    def open(self, element: Element) -> Formula | None:
        """What an elementwise op computes there."""
        if scalar := filled_with(element.tensor):
            return scalar
        if not as_map(element.tensor.behind(*RESHAPING).producer):
            return None
        found = self.producer(element)
        values = found and self.body(*found)
        return values[found[0].op.body.ops[-1].operands[0]] if found and values else None

    def body(self, generic: Generic, point: Point) -> dict[Value, Formula] | None:
        """A formula for each value of its body. Its outputs' elements stand for themselves."""
        *ops, end = generic.op.body.ops
        values: dict[Value, Formula] = {}
        for argument, (value, read) in zip(generic.op.body.arguments, generic.reads, strict=False):
            if (element := element_at(value, read, point)) is None:
                return None
            values[argument] = element if value.is_tensor else value
        for op in ops:
            if op.regions or len(op.results) != 1:
                return None
            loop = linalg.index_loop(op)
            operands = [values.get(value, value) for value in op.operands]
            values[op.result] = self.applied(op, operands) if loop is None else point[loop]
        self.opened.add(generic.op)
        return {value: value for value in end.operands} | values


def axes_of(tensor: Value, positions: Sequence[int]) -> Index:
    return tuple(Axis(tensor, n) for n in positions if tensor.shaped.sizes[n] != 1)


def point_of(access: linalg.Access, indices: Sequence[Index]) -> Point:
    return {n: index for n, index in zip(access.plain_loops, indices, strict=True) if n is not None}


def element_at(value: Value, read: linalg.Access, point: Point) -> Element | None:
    """None if an index is computed."""
    if any(axis.plain_loop is None and (axis.loops or axis.at(())) for axis in read.axes):
        return None
    return Element(value, tuple(() if n is None else point[n] for n in read.plain_loops))


def within(formula: Formula) -> Iterator[Formula]:
    """It and all its parts, each once."""
    waiting, seen = [formula], {formula}
    for each in waiting:  # it grows
        yield each
        for operand in each.operands if isinstance(each, Applied) else ():
            if operand not in seen:
                seen.add(operand)
                waiting.append(operand)


def axes_in(formula: Formula) -> set[Axis]:
    """Those along which it varies."""
    parts = (each.axes if isinstance(each, Element) else each for each in within(formula))
    return {axis for axes in parts if isinstance(axes, set | tuple) for axis in axes}


def operands_of(formula: Formula | None, *names: str) -> tuple[Formula, ...]:
    """Empty unless one of these ops makes it."""
    return formula.operands if isinstance(formula, Applied) and formula.op.name in names else ()


def number_of(formula: Formula | None) -> float | None:
    constant = formula.made_by("arith.constant") if isinstance(formula, Value) else None
    return attributes.real(constant.properties["value"]) if constant else None


def _before(reshape: Op, indices: Sequence[Index]) -> tuple[Index, ...] | None:
    """The same element's indices in its source."""
    source = reshape.operands[0]
    if reshape.name == "tensor.cast":
        return tuple(indices)
    groups = attributes.read(reshape.properties["reassociation"])
    if reshape.name == "tensor.expand_shape":
        return tuple(tuple(axis for n in group for axis in indices[n]) for group in groups)
    found: dict[int, Index] = {}
    for index, group in zip(indices, groups, strict=True):
        if (dealt := _deal(index, axes_of(source, group))) is None:
            return None
        found |= dealt
    return tuple(found.get(n, ()) for n in range(source.shaped.rank))


def _deal(digits: Index, axes: Index) -> dict[int, Index] | None:
    """Shares the digits of one index among the axes that were collapsed into its own."""
    if len(axes) < 2:
        return {axis.position: digits for axis in axes} if axes or not digits else None
    for end, count in ((end, count) for end in (0, -1) for count in range(1, len(digits))):
        cut = len(digits) - count if end else count
        taken, left = (digits[cut:], digits[:cut]) if end else (digits[:cut], digits[cut:])
        if axes[end].size == math.prod(digit.size or math.nan for digit in taken):
            others = _deal(left, axes[:-1] if end else axes[1:])
            return None if others is None else others | {axes[end].position: taken}
    if len(digits) == 1 and digits[0].may_split:
        digits[0].parts = axes
        raise Split
    return None
