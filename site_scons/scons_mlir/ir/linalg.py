"""Indexing maps, and new linalg.generic ops."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

from scons_mlir.ir import affine, attributes
from scons_mlir.ir.affine import Affine
from scons_mlir.ir.model import Block, Op, Value
from scons_mlir.ir.types import Extent, Shaped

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
        return set(self._loops)

    @property
    def plain_loops(self) -> list[int | None]:
        """For each axis, the loop that it follows, or None where it is computed or a constant."""
        return self._plain_loops.copy()

    @functools.cached_property
    def _loops(self) -> list[int]:
        return [loop for axis in self.axes for loop in axis.loops]

    @functools.cached_property
    def _plain_loops(self) -> list[int | None]:
        return [axis.plain_loop for axis in self.axes]

    @functools.cached_property
    def text(self) -> str:
        return ", ".join(map(str, self.axes))

    @property
    def has_window(self) -> bool:
        """Whether some axis is a sum or a difference, as those of a convolution's image are."""
        return any(axis.has("+", "-") for axis in self.axes)

    def axes_along(self, *loops: int) -> list[int]:
        """The positions of the axes that any of these loops moves."""
        return [position for position, axis in enumerate(self.axes) if axis.loops & {*loops}]

    def substitute(self, replace: Callable[[int], Affine]) -> Access:
        return Access(tuple(axis.substitute(replace) for axis in self.axes))

    def stride(self, shaped: Shaped, loop: int | None) -> Extent:
        """The elements that one step of a loop moves, if known. For None, the first's offset."""
        total = 0
        for axis, stride in zip(self.axes, shaped.strides, strict=True):
            if form := axis.linear:
                by = form.step(loop)
                if by and stride is None:
                    return None
                total += by * (stride or 0)
            elif loop is None or loop in axis.loops:
                return None
        return total

    def is_permutation_of(self, loops: Collection[int]) -> bool:
        return len(self.axes) == len(loops) and set(self.plain_loops) == set(loops)

    @property
    def is_permutation(self) -> bool:
        return self.is_permutation_of(self.loops)


#: One for each input.
Reads = Sequence[Access]


@functools.cache
def identity(rank: int) -> Access:
    return Access.of_loops(range(rank))


def generic(
    inputs: Sequence[Value], output: Value, body: Block, reads: Reads = (), reductions: int = 0
) -> Op:
    """Its first loops are the output's axes. Without `reads`, the inputs follow them too."""
    rank = output.shaped.rank
    op = Op(GENERIC, [*inputs, output], [Value(output.type)] * output.is_tensor)
    op.regions = [[body]]
    attributes.set_segments(op, len(inputs), 1)
    accesses = [*(reads or [identity(rank)] * len(inputs)), identity(rank)]
    set_loops(op, accesses, rank + reductions, range(rank, rank + reductions))
    return op


def fill(scalar: Value, output: Value) -> Op:
    return generic([], output, Block([Value(scalar.type)], [Op("linalg.yield", [scalar])]))


def copy(source: Value, output: Value, *reads: Access) -> Op:
    new, old = (Value(source.element) for _ in range(2))
    return generic([source], output, Block([new, old], [Op("linalg.yield", [new])]), reads)


def set_loops(op: Op, accesses: Iterable[Access], count: int, reductions: Collection[int]) -> None:
    op.properties["iterator_types"], head = _spell_loops(count, tuple(reductions))
    maps = [f"affine_map<({head}) -> ({access.text})>" for access in accesses]
    op.properties["indexing_maps"] = f"[{', '.join(maps)}]"


@functools.lru_cache(maxsize=256)
def _spell_loops(count: int, reductions: tuple[int, ...]) -> tuple[str, str]:
    """Their kinds, and their names."""
    kinds = ("reduction" if loop in reductions else "parallel" for loop in range(count))
    spelled = (f"#linalg.iterator_type<{kind}>" for kind in kinds)
    return f"[{', '.join(spelled)}]", identity(count).text


def index_loop(op: Op) -> int | None:
    """The loop that it asks for, if it is a linalg.index."""
    return attributes.integer(op.properties["dim"]) if op.name == "linalg.index" else None
