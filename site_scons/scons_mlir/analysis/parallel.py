"""The view of an scf.forall or an scf.parallel, and what a script has mapped to a GPU."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from scons_mlir.analysis.ranges import greatest
from scons_mlir.ir import Block, Builder, Number, Op, Value, attributes
from scons_mlir.ir.rewriting import inner_blocks_first, rewrite_ops
from scons_mlir.ir.syntax import items

LOOPS = ("scf.forall", "scf.parallel")
_BOUNDS = ("staticLowerBound", "staticUpperBound", "staticStep")
_AXES = "xyz"
_GPU_DIALECTS = ("gpu.", "nvgpu.", "nvvm.")


class Mapped(NamedTuple):
    #: Such as block, warp or thread.
    unit: str
    #: x, y, z or linear_dim_N.
    axis: str

    @property
    def is_linear(self) -> bool:
        return self.axis not in _AXES

    @property
    def rank(self) -> int:
        """0 for the axis along which neighbouring units lie."""
        return int(self.axis.rpartition("_")[2]) if self.is_linear else _AXES.index(self.axis)


class Parallel:
    def __init__(self, op: Op) -> None:
        self.op, given, count = op, iter(op.operands), len(op.body.arguments) - len(op.results)
        lists: list[list[Value | int]] = []
        for name in _BOUNDS:
            numbers = attributes.integers(op.properties.get(name))
            numbers = numbers if op.name == "scf.forall" else [attributes.DYNAMIC] * count
            lists.append([next(given) if n == attributes.DYNAMIC else n for n in numbers])
        #: The start, the end and the step of each loop.
        self.bounds = list(zip(*lists, strict=True))
        self.mapping = [
            Mapped(attributes.kind(each).removeprefix("gpu."), *attributes.parameters(each))
            for each in items(mapping_of(op))
            if len(attributes.parameters(each)) == 1
        ]

    @staticmethod
    def of(op: Op) -> Parallel | None:
        """Once it is on buffers."""
        return Parallel(op) if op.name in LOOPS and not op.results else None

    def counts(self, build: Builder) -> list[Number]:
        """The turns of each loop."""
        counts = []
        for start, end, step in self.bounds:
            span = build.number(end) - start
            if span.known is None:
                span = span.apply("arith.maxsi", 0)
            counts.append(span.like(0) if (span.known or 0) < 0 else span.pieces_of(step))
        return counts

    @property
    def most(self) -> list[int | None]:
        """What `counts` cannot exceed."""
        found = []
        for start, end, step in self.bounds:
            first, by = (Builder().number(each).known for each in (start, step))
            last = end if isinstance(end, int) else greatest(end)
            is_known = first is not None and by and last is not None
            found.append(max(-(((first or 0) - (last or 0)) // (by or 1)), 0) if is_known else None)
        return found

    def at(self, build: Builder, turns: Sequence[Number]) -> list[Op]:
        """Its body in this turn of each loop. The ops are not copies, so this works once."""
        pairs = zip(self.op.body.arguments, turns, self.bounds, strict=True)
        self.op.substitute(
            {
                index: (turn * step + build.number(start)).value
                for index, turn, (start, _, step) in pairs
            }
        )
        return self.op.body.ops[:-1]


def run_in_order(root: Op, *, keeping: Sequence[Op] = ()) -> None:
    """Makes nests of scf.for of the parallel loops within it."""

    def nest(build: Builder, op: Op) -> list[Value] | None:
        if op in keeping or not (loop := Parallel.of(op)):
            return None
        ops = op.body.ops[:-1]
        for index, bounds in reversed(list(zip(op.body.arguments, loop.bounds, strict=True))):
            outer = Builder()
            with outer.each(*bounds) as turn:
                outer.ops += ops
            outer.ops[-1].substitute({index: turn.value})
            ops = outer.ops
        build.ops += ops
        return []

    rewrite_ops(root, nest, *LOOPS, within=inner_blocks_first)


def keep_mappings(root: Op) -> None:
    """Makes an scf.forall of each mapped scf.parallel, which canonicalize would merge or drop."""
    for op in root.named("scf.parallel"):
        if is_mapped(op) and not op.results and "loop_dim_map" not in mapping_of(op):
            count = len(op.body.arguments)
            op.name, op.properties = "scf.forall", {"mapping": op.attributes.pop("mapping")}
            attributes.set_segments(op, count, count, count, 0)
            for name in _BOUNDS:
                op.properties[name] = attributes.array([attributes.DYNAMIC] * count)
            op.body.ops[-1] = Op("scf.forall.in_parallel", regions=[[Block()]])


def mapping_of(op: Op) -> str:
    """Empty unless it is a mapped loop. An scf.parallel keeps that of its scf.forall."""
    given = (op.properties | op.attributes).get("mapping") if op.name in LOOPS else None
    return given if given and items(given) else ""


def is_mapped(op: Op) -> bool:
    return bool(mapping_of(op))


def for_gpu(root: Op) -> str | None:
    """Something in it that only a GPU can obey."""
    for op in root.walk():
        if is_mapped(op):
            return f"the mapping {mapping_of(op)}"
        if op.name.startswith(_GPU_DIALECTS):
            return op.name
        if space := next((v.shaped.space for v in op.results if v.is_memref), None):
            return f"the memory space {space}"
    return None
