"""The view of a linalg op: its operands, indexing maps and loops."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterable, Sequence

from scons_mlir.errors import UserError
from scons_mlir.ir import Builder, Op, Value, affine, attributes, linalg, tensors
from scons_mlir.ir.linalg import GENERIC, Access
from scons_mlir.ir.rewriting import rewrite_ops
from scons_mlir.ir.syntax import items
from scons_mlir.ir.types import Extent

_FREE_ORDER = {
    *("addf", "mulf", "maximumf", "minimumf", "maxnumf", "minnumf"),
    *("addi", "muli", "maxsi", "minsi", "maxui", "minui", "andi", "ori", "xori"),
}
#: The other combiners are idempotent: every partial result may begin with the starting value.
NEUTRAL = {"addf": "-0.0", "mulf": "1.0", "addi": "0", "muli": "1", "xori": "0"}


class Generic:
    """It follows changes to the op, which may also be a linalg.fill or a linalg.copy."""

    NAME = GENERIC

    def __init__(self, op: Op) -> None:
        if op.name not in (GENERIC, "linalg.fill", "linalg.copy"):
            raise UserError(
                f"Generic is a view of a {GENERIC}, not a {op.name}. For a named linalg op, "
                "run linalg-generalize-named-ops first."
            )
        self.op = op

    @staticmethod
    def of(op: Op | None) -> Generic | None:
        return Generic(op) if op and op.name == GENERIC else None

    @property
    def inputs(self) -> list[Value]:
        return self.op.operands[: attributes.segments(self.op)[0]]

    @property
    def outputs(self) -> list[Value]:
        return self.op.operands[attributes.segments(self.op)[0] :]

    @property
    def accesses(self) -> tuple[Access, ...]:
        """One for each operand."""
        if self.op.name == GENERIC:
            return _read_maps(self.op.properties["indexing_maps"])
        whole = linalg.identity(self.loop_count)
        return tuple(whole if value.is_shaped else Access(()) for value in self.op.operands)

    @accesses.setter
    def accesses(self, accesses: tuple[Access, ...]) -> None:
        linalg.set_loops(self.op, accesses, self.loop_count, self.reductions)

    @property
    def reads(self) -> list[tuple[Value, Access]]:
        return list(zip(self.inputs, self.accesses, strict=False))

    @property
    def shaped(self) -> list[tuple[Value, Access]]:
        """The operands that are tensors or memrefs."""
        pairs = zip(self.op.operands, self.accesses, strict=True)
        return [(value, access) for value, access in pairs if value.is_shaped]

    @property
    def loop_count(self) -> int:
        return len(self._iterators)

    @property
    def parallel(self) -> list[int]:
        return [loop for loop, kind in enumerate(self._iterators) if kind == "parallel"]

    @property
    def reductions(self) -> list[int]:
        return [loop for loop, kind in enumerate(self._iterators) if kind == "reduction"]

    @property
    def followers(self) -> list[tuple[int, Value, int]]:
        """Each axis that follows one loop: that loop, the operand, and the axis's position."""
        return [
            (loop, value, axis)
            for value, access in self.shaped
            for axis, loop in enumerate(access.plain_loops)
            if loop is not None
        ]

    @property
    def sizes(self) -> list[Extent]:
        """Of the loops, where any operand's type has them."""
        sizes: list[Extent] = [None] * self.loop_count
        for value, access in self.shaped:
            for loop, size in zip(access.plain_loops, value.shaped.sizes, strict=False):
                if loop is not None and sizes[loop] is None:
                    sizes[loop] = size
        return sizes

    def extents(self, build: Builder) -> dict[int, Value | int]:
        """Each loop's size, from the last operand that follows it."""
        return {
            loop: size
            for value, access in self.shaped
            for loop, size in zip(access.plain_loops, build.sizes(value), strict=True)
            if loop is not None
        }

    def uses(self, position: int) -> bool:
        """Whether the body uses the elements of this operand."""
        element = self.op.body.arguments[position]
        return any(element in inner.operands for inner in self.op.flattened())

    @property
    def indexed_loops(self) -> set[int]:
        """Those whose index the body asks for."""
        return {loop for loop in map(linalg.index_loop, self.op.walk()) if loop is not None}

    @property
    def tables(self) -> list[Value]:
        """The tensors in which the body looks elements up."""
        return [lookup.operands[0] for lookup in self.op.named("tensor.extract")]

    @property
    def is_independent(self) -> bool:
        """Whether each point of its parallel loops has its own element of each output."""
        written = self.accesses[len(self.inputs) :]
        return all(access.is_permutation_of(self.parallel) for access in written)

    @property
    def is_simple_reduction(self) -> bool:
        return bool(self.reductions) and len(self.outputs) == 1 and self.is_independent

    @property
    def is_copy(self) -> bool:
        return (
            len(self.op.operands) == 2
            and as_map(self.op) is not None
            and len(set(self.accesses)) == 1
            and self.op.operands[0].is_shaped
            and [inner.operands for inner in self.op.body.ops] == [self.op.body.arguments[:1]]
        )

    @property
    def combiner(self) -> Op | None:
        """The op that folds each new value into the one accumulator, if it is so simple."""
        if len(self.outputs) != 1:
            return None
        accumulator, (folded,) = self.op.body.arguments[-1], self.op.body.ops[-1].operands
        uses = [op for op in self.op.walk() for value in op.operands if value is accumulator]
        return uses[0] if uses == [folded.producer] and len(uses[0].operands) == 2 else None

    @property
    def free_order_combiner(self) -> Op | None:
        """The combiner, if the terms may be taken in any order.

        Sums in 16-bit floats keep theirs: another order changes them by far more than rounding.
        """
        combiner = self.combiner
        if not combiner or combiner.name.removeprefix("arith.") not in _FREE_ORDER:
            return None
        rounds = combiner.name in ("arith.addf", "arith.mulf")
        return None if rounds and combiner.result.type not in ("f32", "f64") else combiner

    def inline(
        self, build: Builder, point: Sequence[Value], values: dict[Value, Value], *skipped: Op
    ) -> None:
        """Adds the body at this point. `values` has its arguments, and gains its results."""
        for inner in self.op.body.ops[:-1]:
            if (loop := linalg.index_loop(inner)) is not None:
                values[inner.result] = point[loop]
            elif inner not in skipped:
                copy = build.add(inner.clone(values))
                rewrite_ops(copy, lambda _, op: point[linalg.index_loop(op) or 0], "linalg.index")

    def copy(self, operands: Sequence[Value], accesses: Iterable[Access], *added: int) -> Generic:
        """One that reads and writes other tensors. `added` are parallel loops, perhaps new ones."""
        new = Generic(self.op.clone())
        new.op.operands = list(operands)
        attributes.set_segments(new.op, len(operands) - len(self.outputs), len(self.outputs))
        new.op.results = [Value(output.type, new.op) for output in new.outputs]
        count = max([self.loop_count - 1, *added]) + 1
        linalg.set_loops(new.op, accesses, count, self.reductions)
        return new

    def set_reductions(self, loops: Collection[int]) -> None:
        linalg.set_loops(self.op, self.accesses, self.loop_count, loops)

    def remove_input(self, position: int, read_instead: Value) -> None:
        attributes.set_segments(self.op, len(self.inputs) - 1, len(self.outputs))
        self.accesses = self.accesses[:position] + self.accesses[position + 1 :]
        del self.op.operands[position]
        self.op.substitute({self.op.body.arguments.pop(position): read_instead})

    def reorder_loops(self, order: Sequence[int]) -> None:
        """The loop that was order[i] becomes loop i. A loop that nothing uses may be left out."""
        renamed = {old: affine.loop(new) for new, old in enumerate(order)}
        accesses = [access.substitute(renamed.__getitem__) for access in self.accesses]
        reductions = [new for new, old in enumerate(order) if old in self.reductions]
        linalg.set_loops(self.op, accesses, len(order), reductions)
        for inner in self.op.walk():
            if (loop := linalg.index_loop(inner)) is not None:
                inner.properties["dim"] = f"{order.index(loop)} : i64"

    @property
    def _iterators(self) -> tuple[str, ...]:
        if self.op.syntax:
            raise UserError("an op in its custom syntax has no view until a pass has run. Add one.")
        if self.op.name == GENERIC:
            return _read_iterators(self.op.properties["iterator_types"])
        return ("parallel",) * self.op.operands[-1].shaped.rank


def as_map(op: Op | None) -> Generic | None:
    """None unless it computes each element of its one output once, from its inputs alone."""
    view = Generic.of(op)
    is_whole = view and len(view.outputs) == 1 and not view.reductions and view.is_independent
    return view if view and is_whole and not view.uses(-1) else None


def filled_with(tensor: Value) -> Value | None:
    """The scalar in all its elements, if a fill made it."""
    fill = as_map(tensors.behind_reshapes(tensor).producer)
    if not fill or len(fill.op.body.ops) > 1 or any(value.is_shaped for value in fill.inputs):
        return None
    (yielded,) = fill.op.body.ops[-1].operands
    return dict(zip(fill.op.body.arguments, fill.op.operands, strict=True)).get(yielded, yielded)


@functools.lru_cache(maxsize=4096)
def _read_maps(maps: str) -> tuple[Access, ...]:
    return tuple(Access(affine.results_of(map)) for map in items(maps))


@functools.lru_cache(maxsize=4096)
def _read_iterators(iterators: str | None) -> tuple[str, ...]:
    return tuple(map(attributes.case, items(iterators)))
