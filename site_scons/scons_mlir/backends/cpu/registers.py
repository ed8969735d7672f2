"""Computes a reduction in register tiles, where its schedule asks for them.

A register tile is a few copies of a few vectors. Vectors run along one loop: a parallel one, or a
reduction whose lanes are combined at the end. Copies differ in parallel loops. The accumulators
stay in registers from the reduction's start to its finish.
"""

import itertools
import json
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from scons_mlir.backends.cpu.prefetch import Prefetch
from scons_mlir.backends.cpu.vectors import Span, is_vectorisable
from scons_mlir.errors import UserError
from scons_mlir.ir import Block, Builder, Module, Op, Shaped, Value, linalg
from scons_mlir.ir.syntax import Attributes, read_dictionary, unquote
from scons_mlir.program.host import host_blocks
from scons_mlir.program.kernel import NEUTRAL, ROLE, free_order_combiner

#: On a kernel: the dictionary that `in_registers` in registers.mlir describes.
TILE = "scons_mlir.registers"

_MOST_ACCUMULATORS = 64
_KINDS = {"addf": "add", "addi": "add", "mulf": "mul", "muli": "mul"}
_KINDS |= {name + "i": name for name in ("and", "or", "xor")}

_Point = Mapping[int, Value]
_Size = Value | int


@dataclass(frozen=True)
class _Tile:
    loop: int
    lanes: int
    vectors: int
    #: The loops of each group count as one, so that short ones leave few copies idle.
    groups: list[list[int]]
    copies: list[int]
    prefetch: bool

    @staticmethod
    def read(given: Attributes) -> "_Tile":
        plain = {name: re.sub(r" : i\d+", "", value or "") for name, value in given.items()}
        return _Tile(**{name: json.loads(value) for name, value in plain.items()})

    def fault(self, reduction: Op) -> str | None:
        grouped = [loop for group in self.groups for loop in group]
        others = set(linalg.parallel_loops(reduction)) - {self.loop}
        if not 0 <= self.loop < linalg.loop_count(reduction):
            return f"has no loop {self.loop}"
        if len(self.groups) != len(self.copies) or not all(self.groups):
            return "needs one number of copies for each group of loops"
        if len(set(grouped)) < len(grouped) or not others.issuperset(grouped):
            return f"can group only the loops {sorted(others)}, each once"
        counts = [self.vectors, *self.copies]
        if min(self.lanes, *counts) < 1 or max(self.lanes, math.prod(counts)) > _MOST_ACCUMULATORS:
            return f"takes from 1 to {_MOST_ACCUMULATORS} lanes, and as many accumulators"
        if self.loop in linalg.reduction_loops(reduction) and not free_order_combiner(reduction):
            return "must take its terms in order, so vectors cannot run along the reduction"
        return None


def tile_in_registers(module: Module) -> None:
    for function in module.functions():
        if given := function.attributes.pop(TILE, None):
            _tile_kernel(function, given)


def _tile_kernel(function: Op, given: str) -> None:
    def refuse(reason: str) -> UserError:
        return UserError(f"the register tile of {function.symbol} {reason}")

    for block in host_blocks(function):
        ops = [op for op in block.ops if ROLE in op.attributes]
        if [unquote(op.attributes[ROLE]) for op in ops] == ["start", "reduce", "finish"]:
            break
    else:
        raise refuse("needs the start, the reduction and the finish side by side, in one tile")
    try:
        tile = _Tile.read(read_dictionary(given)[0])
    except (TypeError, ValueError):
        raise refuse(f"must give {', '.join(_Tile.__annotations__)}, and nothing else") from None
    if not all(map(is_vectorisable, ops)):
        raise refuse("computes on a type that no vector can hold")
    if fault := tile.fault(ops[1]):
        raise refuse(fault)
    _replace(block, ops, tile)


def _replace(block: Block, ops: list[Op], tile: _Tile) -> None:
    build = Builder()
    _Nest(build, ops, tile).emit(build)
    block.ops = [
        new for op in block.ops for new in (build.ops if op is ops[-1] else [op]) if new not in ops
    ]


class _Nest:
    def __init__(self, build: Builder, ops: list[Op], tile: _Tile) -> None:
        self.start, self.reduce, self.finish = ops
        self.tile = tile
        self.accumulator = self.reduce.operands[-1]
        self.element = Shaped.of(self.accumulator.type).element
        self.reductions = linalg.reduction_loops(self.reduce)
        self.along = tile.loop in self.reductions
        self.sizes: dict[int, _Size] = {}
        for op in (self.finish, self.reduce):
            for value, access in zip(op.operands, linalg.accesses(op), strict=True):
                if linalg.is_shaped(value) and value is not self.accumulator:
                    for loop, size in zip(access.plain_loops, build.sizes(value), strict=True):
                        if loop is not None and not isinstance(self.sizes.get(loop), int):
                            self.sizes[loop] = size

    def emit(self, build: Builder) -> None:
        taken = {self.tile.loop, *itertools.chain(*self.tile.groups)}
        others = [loop for loop in linalg.parallel_loops(self.reduce) if loop not in taken]

        def columns(build: Builder, point: _Point, _: list[Value]) -> list[Value]:
            if self.along:
                self._each_tile(build, point, [], 1, 1)
                return []
            for begin, end, lanes, vectors in self._stretches(build):

                def body(
                    build: Builder, at: Value, _: object, lanes: int = lanes, vectors: int = vectors
                ) -> list[Value]:
                    self._each_tile(build, {**point, self.tile.loop: at}, [], lanes, vectors)
                    return []

                build.loop(begin, end, lanes * vectors, body)
            return []

        self._loops(build, {}, others, columns, [])

    def _stretches(self, build: Builder) -> list[tuple[_Size, _Size, int, int]]:
        """Whole tiles, then single vectors, then single elements: the range, lanes and vectors."""
        size, tile = self.sizes[self.tile.loop], self.tile
        begin: _Size = 0
        found = []
        for lanes, vectors in dict.fromkeys([(tile.lanes, tile.vectors), (tile.lanes, 1), (1, 1)]):
            step = lanes * vectors
            end: _Size
            if isinstance(size, int):
                end = size - size % step
            else:
                end = build.binary("subi", size, build.binary("remui", size, step))
            if end != begin:
                found.append((begin, end, lanes, vectors))
            begin = end
        return found

    def _loops(
        self,
        build: Builder,
        point: _Point,
        loops: Sequence[int],
        body: Callable[[Builder, _Point, list[Value]], list[Value]],
        carried: list[Value],
    ) -> list[Value]:
        if not loops:
            return body(build, point, carried)

        def inner(build: Builder, index: Value, carried: list[Value]) -> list[Value]:
            return self._loops(build, {**point, loops[0]: index}, loops[1:], body, carried)

        return build.loop(0, self.sizes[loops[0]], 1, inner, carried)

    def _each_tile(
        self, build: Builder, point: _Point, firsts: list[Value], lanes: int, vectors: int
    ) -> None:
        """`firsts` has the tile's place in each group that is entered so far."""
        if len(firsts) == len(self.tile.groups):
            self._one_tile(build, point, firsts, lanes, vectors)
            return

        def body(build: Builder, first: Value, _: object) -> list[Value]:
            self._each_tile(build, point, [*firsts, first], lanes, vectors)
            return []

        build.loop(0, self._count(build, len(firsts)), self.tile.copies[len(firsts)], body)

    def _count(self, build: Builder, group: int) -> _Size:
        sizes = [self.sizes[loop] for loop in self.tile.groups[group]]
        known = [size for size in sizes if isinstance(size, int)]
        return math.prod(known) if len(known) == len(sizes) else build.product(sizes)

    def _place(self, build: Builder, group: int, number: Value) -> dict[int, Value]:
        outermost, *inner = self.tile.groups[group]
        place = {}
        for loop in reversed(inner):
            place[loop] = build.binary("remui", number, self.sizes[loop])
            number = build.binary("divui", number, self.sizes[loop])
        return place | {outermost: number}

    def _copies(self, build: Builder, point: _Point, firsts: list[Value]) -> list[_Point]:
        """Copies past a group's end repeat its last point, and are never stored."""
        points = [point]
        for group, (first, copies) in enumerate(zip(firsts, self.tile.copies, strict=True)):
            count = self._count(build, group)
            numbers = [build.binary("addi", first, copy) for copy in range(copies)]
            if not isinstance(count, int) or count % copies:
                last = build.binary("subi", build.index(count), 1)
                numbers[1:] = [build.binary("minui", number, last) for number in numbers[1:]]
            places = [self._place(build, group, number) for number in numbers]
            points = [{**point, **place} for point in points for place in places]
        return points

    def _spans(self, build: Builder, point: _Point, lanes: int, vectors: int) -> list[Span]:
        loop = self.tile.loop
        if loop not in point:
            return [Span(build, point, loop, 1)]
        starts = [build.binary("addi", point[loop], n * lanes) for n in range(vectors)]
        return [Span(build, {**point, loop: start}, loop, lanes) for start in starts]

    def _one_tile(
        self, build: Builder, point: _Point, firsts: list[Value], lanes: int, vectors: int
    ) -> None:
        copies = self._copies(build, point, firsts)
        started = [
            span.spread(span.evaluate(self.start, {}))
            for copy in copies
            for span in self._spans(build, copy, lanes, vectors)
        ]
        if self.along:
            totals = self._reduce_along(build, copies, started)
        else:
            ahead = self._next_part(build, firsts)

            def step(build: Builder, term: _Point, carried: list[Value]) -> list[Value]:
                sums = self._step(build, copies, term, carried[: len(started)], lanes, vectors)
                return [*sums, ahead.advance(build, carried[-1])] if ahead else sums

            carried = [*started, ahead.start] if ahead else started
            totals = self._loops(build, {}, self.reductions, step, carried)[: len(started)]
        self._finish(build, point, firsts, totals, lanes, vectors)

    def _step(
        self,
        build: Builder,
        copies: list[_Point],
        term: _Point,
        sums: list[Value],
        lanes: int,
        vectors: int,
    ) -> list[Value]:
        spans = [
            span for copy in copies for span in self._spans(build, {**copy, **term}, lanes, vectors)
        ]
        return [
            span.spread(span.evaluate(self.reduce, {self.accumulator: sum}))
            for span, sum in zip(spans, sums, strict=True)
        ]

    def _reduce_along(
        self, build: Builder, copies: list[_Point], totals: list[Value]
    ) -> list[Value]:
        combiner = free_order_combiner(self.reduce)
        assert combiner
        tile, name = self.tile, combiner.name.removeprefix("arith.")
        whole = Span(build, {}, tile.loop, tile.lanes)
        count = len(copies)
        firsts = (
            [build.constant(NEUTRAL[name], self.element)] * count if name in NEUTRAL else totals
        )
        partial = [whole.spread(first) for first in firsts for _ in range(tile.vectors)]

        def row(build: Builder, term: _Point, carried: list[Value]) -> list[Value]:
            """Carries a scalar for each copy, and then each copy's vectors."""
            for begin, end, lanes, vectors in self._stretches(build):
                used = [
                    count + copy * tile.vectors + n for copy in range(count) for n in range(vectors)
                ]
                used = used if lanes > 1 or vectors > 1 else list(range(count))

                def body(
                    build: Builder,
                    at: Value,
                    sums: list[Value],
                    lanes: int = lanes,
                    vectors: int = vectors,
                ) -> list[Value]:
                    here = {**term, tile.loop: at}
                    return self._step(build, copies, here, sums, lanes, vectors)

                sums = build.loop(begin, end, lanes * vectors, body, [carried[n] for n in used])
                carried = [
                    dict(zip(used, sums, strict=True)).get(n, old) for n, old in enumerate(carried)
                ]
            return carried

        outer = [loop for loop in self.reductions if loop != tile.loop]
        carried = self._loops(build, {}, outer, row, totals + partial)

        def combined(left: Value, right: Value) -> Value:
            op = Op(combiner.name, [left, right], [Value(left.type)], dict(combiner.properties))
            return build.add(op).result

        totals = []
        for copy in range(count):
            total, *others = carried[count + copy * tile.vectors :][: tile.vectors]
            for other in others:
                total = combined(total, other)
            if tile.lanes > 1:
                free = " fastmath<reassoc>" if name in ("addf", "mulf") else ""
                syntax = f"vector.reduction <{_KINDS.get(name, name)}>, $0{free} : {total.type}"
                total = build.value(self.element, f"{syntax} into {self.element}", total)
            totals.append(combined(carried[copy], total))
        return totals

    def _next_part(self, build: Builder, firsts: list[Value]) -> Prefetch | None:
        """The register tiles of the last group each fetch an equal share."""
        reads = zip(linalg.inputs(self.reduce), linalg.accesses(self.reduce), strict=False)
        parts = [value for value, read in reads if self.tile.loop in read.loops]
        steps = [self.sizes[loop] for loop in self.reductions]
        if not (self.tile.prefetch and parts and all(isinstance(n, int) and n for n in steps)):
            return None
        number, tiles = build.constant(0), 1
        if firsts:
            copies, count = self.tile.copies[-1], self._count(build, -1)
            number = build.binary("divui", firsts[-1], copies)
            tiles = (
                -(-count // copies)
                if isinstance(count, int)
                else build.binary("ceildivui", count, copies)
            )
        return Prefetch.after(build, parts[0], math.prod(steps), number, tiles)

    def _finish(
        self,
        build: Builder,
        point: _Point,
        firsts: list[Value],
        totals: list[Value],
        lanes: int,
        vectors: int,
    ) -> None:
        """In loops over the copies, so that a long finish is compiled once."""
        type = f"memref<{len(totals)}x{totals[0].type}>"
        spilled = build.value(type, f"memref.alloca() : {type}")
        for position, total in enumerate(totals):
            build.add(Op("memref.store", [total, spilled, build.constant(position)]))

        def each(build: Builder, point: _Point, group: int, position: Value) -> None:
            if group == len(firsts):
                first = build.binary("muli", position, vectors)
                spans, results = self._spans(build, point, lanes, vectors), []
                for number, span in enumerate(spans):
                    at = build.binary("addi", first, number)
                    total = build.add(Op("memref.load", [spilled, at], [Value(totals[0].type)]))
                    results.append(span.evaluate(self.finish, {self.accumulator: total.result}))
                for span, result in zip(spans, results, strict=True):
                    span.store(result, self.finish.operands[-1], linalg.accesses(self.finish)[-1])
                return
            copies = self.tile.copies[group]

            def body(build: Builder, copy: Value, _: object) -> list[Value]:
                place = self._place(build, group, build.binary("addi", firsts[group], copy))
                inner = build.binary("addi", build.binary("muli", position, copies), copy)
                each(build, {**point, **place}, group + 1, inner)
                return []

            left = build.binary("subi", build.index(self._count(build, group)), firsts[group])
            build.loop(0, build.binary("minui", left, copies), 1, body)

        each(build, point, 0, build.constant(0))
