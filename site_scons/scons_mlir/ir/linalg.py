"""Questions about a linalg op."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from dataclasses import dataclass

from scons_mlir.ir import affine, attributes
from scons_mlir.ir.affine import Affine
from scons_mlir.ir.attributes import integers
from scons_mlir.ir.model import Op, Value
from scons_mlir.ir.syntax import items
from scons_mlir.ir.types import Extent, Shaped, is_memref, is_tensor

GENERIC = "linalg.generic"


@dataclass(frozen=True)
class Access:
    """An indexing map: one expression of the loops for each axis of an operand."""

    axes: tuple[Affine, ...]

    @staticmethod
    def of_loops(loops: Iterable[int]) -> Access:
        return Access(tuple(map(affine.loop, loops)))

    @property
    def loops(self) -> set[int]:
        return {loop for axis in self.axes for loop in axis.loops}

    @property
    def plain_loops(self) -> list[int | None]:
        """For each axis, the loop that it follows, or None where it is computed or a constant."""
        return [axis.plain_loop for axis in self.axes]

    @property
    def has_window(self) -> bool:
        """Whether some axis is a sum or a difference, as those of a convolution's image are."""
        return any(axis.has_sum for axis in self.axes)

    def axes_along(self, *loops: int) -> list[int]:
        """The positions of the axes that any of these loops moves."""
        return [position for position, axis in enumerate(self.axes) if axis.loops & {*loops}]

    def is_permutation_of(self, loops: list[int]) -> bool:
        return len(self.axes) == len(loops) and set(self.plain_loops) == set(loops)


def inputs(op: Op) -> list[Value]:
    return op.operands[: integers(op.properties["operandSegmentSizes"])[0]]


def outputs(op: Op) -> list[Value]:
    return op.operands[len(inputs(op)) :]


def accesses(op: Op) -> tuple[Access, ...]:
    if op.name == GENERIC:
        return _read_maps(op.properties["indexing_maps"])
    whole = Access.of_loops(parallel_loops(op))  # a fill or a copy
    return tuple(whole if is_shaped(value) else Access(()) for value in op.operands)


def parallel_loops(op: Op) -> list[int]:
    if op.name != GENERIC:
        return list(range(Shaped.of(op.operands[-1].type).rank))
    return _loops(op.properties["iterator_types"], "parallel")


def reduction_loops(op: Op) -> list[int]:
    return _loops(op.properties["iterator_types"], "reduction") if op.name == GENERIC else []


def loop_count(op: Op) -> int:
    return len(parallel_loops(op)) + len(reduction_loops(op))


def loop_sizes(op: Op) -> list[Extent]:
    sizes: list[Extent] = [None] * loop_count(op)
    for value, access in zip(op.operands, accesses(op), strict=True):
        for axis, loop in enumerate(access.plain_loops):
            if loop is not None and sizes[loop] is None:
                sizes[loop] = Shaped.of(value.type).sizes[axis]
    return sizes


def index_loop(index: Op) -> int:
    """The loop that a linalg.index asks for."""
    return attributes.integer(index.properties["dim"])


def reads(op: Op, position: int) -> bool:
    """Whether a generic's body uses the elements of this operand."""
    element = op.body.arguments[position]
    return any(element in inner.operands for inner in op.walk())


def is_map(op: Op) -> bool:
    """Whether it computes each element of its one result once, from its inputs alone."""
    return (
        op.name == GENERIC
        and len(outputs(op)) == 1
        and not reduction_loops(op)
        and accesses(op)[-1].is_permutation_of(parallel_loops(op))
        and not reads(op, -1)
    )


def combiner(op: Op) -> Op | None:
    """The op that folds each new value into a reduction's one accumulator, if it is so simple."""
    if len(outputs(op)) != 1:
        return None
    accumulator, (folded,) = op.body.arguments[-1], op.body.ops[-1].operands
    uses = [inner for inner in op.walk() for value in inner.operands if value is accumulator]
    return uses[0] if uses == [folded.producer] and len(uses[0].operands) == 2 else None


def is_shaped(value: Value) -> bool:
    return is_tensor(value.type) or is_memref(value.type)


@functools.lru_cache(maxsize=4096)
def _read_maps(maps: str) -> tuple[Access, ...]:
    return tuple(Access(affine.results_of(map)) for map in items(maps))


@functools.lru_cache(maxsize=4096)
def _read_iterators(iterators: str | None) -> tuple[str, ...]:
    return tuple(map(attributes.case, items(iterators)))


def _loops(iterators: str | None, kind: str) -> list[int]:
    return [loop for loop, found in enumerate(_read_iterators(iterators)) if found == kind]
