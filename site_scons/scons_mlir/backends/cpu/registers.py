"""Computes a reduction in register tiles, where its schedule asks for them.

The accumulators stay in registers from the reduction's start to its finish.
"""

import functools
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from scons_mlir.analysis.generic import NEUTRAL, Generic
from scons_mlir.analysis.kernel import ROLE, roles_in
from scons_mlir.backends.cpu.prefetch import NextPart, fetch_ahead
from scons_mlir.backends.cpu.tile import REGISTERS, RegisterTile
from scons_mlir.errors import UserError
from scons_mlir.ir import Builder, Module, Op, Value
from scons_mlir.ir.rewriting import host_blocks, replace_ops
from scons_mlir.kernels.vectors import Span, is_vectorisable

#: Where vector.reduction has another name for a combiner.
_KINDS = {"addf": "add", "addi": "add", "mulf": "mul", "muli": "mul"}
_KINDS |= {"andi": "and", "ori": "or", "xori": "xor"}

_Point = Mapping[int, Value]
_Size = Value | int


class _Width(NamedTuple):
    lanes: int
    vectors: int


_SCALAR = _Width(1, 1)


def tile_in_registers(module: Module) -> None:
    for function in module.functions():
        if given := function.attributes.pop(REGISTERS, None):
            try:
                _tile_kernel(function, given)
            except UserError as fault:
                raise UserError(f"{function.symbol}: {fault}") from None


def _tile_kernel(function: Op, given: str) -> None:
    for block in host_blocks(function):
        ops = [op for op in block.ops if ROLE in op.attributes]
        if len(ops) == 3 and list(roles_in(block)) == ["start", "reduce", "finish"]:
            break
    else:
        raise UserError("a register tile needs the start, the reduction and the finish in one tile")
    if not all(map(is_vectorisable, ops)):
        raise UserError("a register tile cannot compute on a type that no vector can hold")
    build = Builder()
    _Nest(build, ops, RegisterTile.read(given, Generic(ops[1]))).emit(build)
    replace_ops(function, {op: build.ops if op is ops[-1] else [] for op in ops})


class _Nest:
    """From the outside: loops that the tile does not name, the vectors' loop if it is parallel,
    the groups, and the reduction."""

    def __init__(self, build: Builder, ops: list[Op], tile: RegisterTile) -> None:
        self.start, self.reduce, self.finish = ops
        self.tile = tile
        self.accumulator = self.reduce.operands[-1]
        self.main = Generic(self.reduce)
        self.reductions = self.main.reductions
        self.sizes: dict[int, _Size] = {}
        for op in (self.finish, self.reduce):
            for value, access in Generic(op).shaped:
                if value is not self.accumulator:
                    for loop, size in zip(access.plain_loops, build.sizes(value), strict=True):
                        if loop is not None and not isinstance(self.sizes.get(loop), int):
                            self.sizes[loop] = size
        outermost = {*itertools.chain(*tile.groups[:1])}
        #: The input that is loaded in vectors and that the fewest copies share, with its access.
        self.streamed = max(
            ((value, read) for value, read in self.main.reads if tile.loop in read.loops),
            key=lambda pair: (bool(outermost & pair[1].loops), len(pair[1].axes)),
            default=None,
        )

    def emit(self, build: Builder) -> None:
        named = {self.tile.loop, *itertools.chain(*self.tile.groups)}
        others = [loop for loop in self.main.parallel if loop not in named]
        self._loops(build, {}, others, self._columns, [])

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

    def _columns(self, build: Builder, point: _Point, _: list[Value]) -> list[Value]:
        def column(width: _Width, build: Builder, at: Value, _: list[Value]) -> list[Value]:
            return self._tiles(build, {**point, self.tile.loop: at}, [], width)

        if self.tile.loop in self.reductions:
            return self._tiles(build, point, [], _SCALAR)
        for begin, end, width in self._stretches(build):
            build.loop(begin, end, math.prod(width), functools.partial(column, width))
        return []

    def _stretches(self, build: Builder) -> list[tuple[_Size, _Size, _Width]]:
        """The vectors' loop in whole tiles, then in single vectors, then in single elements."""
        size, lanes = self.sizes[self.tile.loop], self.tile.lanes
        widths = dict.fromkeys([_Width(lanes, self.tile.vectors), _Width(lanes, 1), _SCALAR])
        ends = [
            size - size % step
            if isinstance(size, int)
            else build.binary("subi", size, build.binary("remui", size, step))
            for step in map(math.prod, widths)
        ]
        stretches = zip([0, *ends], ends, widths, strict=False)
        return [(begin, end, width) for begin, end, width in stretches if begin != end]

    def _tiles(
        self, build: Builder, point: _Point, firsts: list[Value], width: _Width
    ) -> list[Value]:
        """`firsts` has the tile's place in each group that is entered so far."""
        if (group := len(firsts)) < len(self.tile.groups):
            return build.loop(
                0,
                self._count(build, group),
                self.tile.copies[group],
                lambda build, first, _: self._tiles(build, point, [*firsts, first], width),
            )
        copies = self._copies(build, point, firsts)
        spans = [span for copy in copies for span in self._spans(build, copy, width)]
        totals = [span.spread(span.evaluate(self.start, {})) for span in spans]
        if self.tile.loop in self.reductions:
            totals = self._reduce_along(build, copies, totals)
        else:
            totals = self._reduce_across(build, copies, totals, width, firsts)
        self._finish(build, point, firsts, totals, width)
        return []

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

    def _spans(self, build: Builder, point: _Point, width: _Width) -> list[Span]:
        loop, (lanes, vectors) = self.tile.loop, width
        if loop not in point:
            return [Span(build, point, loop, 1)]
        starts = [build.binary("addi", point[loop], n * lanes) for n in range(vectors)]
        return [Span(build, {**point, loop: start}, loop, lanes) for start in starts]

    def _step(
        self, build: Builder, copies: list[_Point], term: _Point, sums: list[Value], width: _Width
    ) -> list[Value]:
        by_copy = [self._spans(build, {**copy, **term}, width) for copy in copies]
        if self.tile.ahead and self.streamed and width.lanes > 1:
            buffer, read = self.streamed
            distinct = {
                tuple(s.point[n] for n in sorted(read.loops - {s.loop})): s for s, *_ in by_copy
            }
            for span in distinct.values():
                fetch_ahead(build, buffer, span.at(read), math.prod(width), self.tile.ahead)
        return [
            span.spread(span.evaluate(self.reduce, {self.accumulator: sum}))
            for span, sum in zip(itertools.chain(*by_copy), sums, strict=True)
        ]

    def _reduce_across(
        self,
        build: Builder,
        copies: list[_Point],
        totals: list[Value],
        width: _Width,
        firsts: list[Value],
    ) -> list[Value]:
        next_part = self._next_part(build, firsts)

        def step(build: Builder, term: _Point, carried: list[Value]) -> list[Value]:
            sums = self._step(build, copies, term, carried[: len(totals)], width)
            return [*sums, next_part.advance(build, carried[-1])] if next_part else sums

        carried = [*totals, next_part.start] if next_part else totals
        return self._loops(build, {}, self.reductions, step, carried)[: len(totals)]

    def _next_part(self, build: Builder, firsts: list[Value]) -> NextPart | None:
        """Each register tile of the last group is one pass over the streamed input."""
        sizes = [self.sizes[loop] for loop in self.reductions]
        steps = math.prod(size if isinstance(size, int) else 0 for size in sizes)
        if not (self.tile.fetch_next and self.streamed and steps and firsts):
            return None
        copies, count = self.tile.copies[-1], self._count(build, -1)
        passes = (
            -(-count // copies)
            if isinstance(count, int)
            else build.binary("ceildivui", count, copies)
        )
        this_pass = build.binary("divui", firsts[-1], copies)
        return NextPart.after(build, self.streamed[0], steps, this_pass, passes)

    def _reduce_along(
        self, build: Builder, copies: list[_Point], totals: list[Value]
    ) -> list[Value]:
        combiner = self.main.free_order_combiner
        assert combiner
        tile, count, name = self.tile, len(copies), combiner.name.removeprefix("arith.")
        element = combiner.result.type
        firsts = [build.constant(NEUTRAL[name], element)] * count if name in NEUTRAL else totals
        spread = Span(build, {}, tile.loop, tile.lanes).spread
        # The totals, which take the single elements, and then each copy's vectors.
        carried = totals + [spread(first) for first in firsts for _ in range(tile.vectors)]

        def row(build: Builder, term: _Point, carried: list[Value]) -> list[Value]:
            def step(width: _Width, build: Builder, at: Value, sums: list[Value]) -> list[Value]:
                return self._step(build, copies, {**term, tile.loop: at}, sums, width)

            for begin, end, width in self._stretches(build):
                starts = range(count, len(carried), tile.vectors)
                vectors = [start + n for start in starts for n in range(width.vectors)]
                used = range(count) if width == _SCALAR else vectors
                body = functools.partial(step, width)
                sums = build.loop(begin, end, math.prod(width), body, [carried[n] for n in used])
                changed = dict(zip(used, sums, strict=True))
                carried = [changed.get(n, old) for n, old in enumerate(carried)]
            return carried

        def combine(left: Value, right: Value) -> Value:
            return build.make(combiner.name, left.type, left, right, **combiner.properties)

        outer = [loop for loop in self.reductions if loop != tile.loop]
        carried = self._loops(build, {}, outer, row, carried)
        for copy, start in enumerate(range(count, len(carried), tile.vectors)):
            total = functools.reduce(combine, carried[start : start + tile.vectors])
            if tile.lanes > 1:
                free = " fastmath<reassoc>" if name in ("addf", "mulf") else ""
                syntax = f"vector.reduction <{_KINDS.get(name, name)}>, $0{free} : {total.type}"
                total = build.value(element, f"{syntax} into {element}", total)
            carried[copy] = combine(carried[copy], total)
        return carried[:count]

    def _finish(
        self, build: Builder, point: _Point, firsts: list[Value], totals: list[Value], width: _Width
    ) -> None:
        """In loops over the copies, so that a long finish is compiled once."""
        spilled = build.allocate(f"memref<{len(totals)}x{totals[0].type}>", "memref.alloca")
        for position, total in enumerate(totals):
            build.store(total, spilled, build.constant(position))

        def one_copy(build: Builder, point: _Point, position: Value) -> list[Value]:
            first = build.binary("muli", position, width.vectors)
            results = []
            for number, span in enumerate(self._spans(build, point, width)):
                total = build.load(spilled, build.binary("addi", first, number))
                results.append((span, span.evaluate(self.finish, {self.accumulator: total})))
            for span, result in results:
                span.store(result, self.finish.operands[-1], Generic(self.finish).accesses[-1])
            return []

        def each(build: Builder, point: _Point, group: int, position: Value) -> list[Value]:
            if group == len(firsts):
                return one_copy(build, point, position)
            copies = self.tile.copies[group]

            def body(build: Builder, copy: Value, _: list[Value]) -> list[Value]:
                place = self._place(build, group, build.binary("addi", firsts[group], copy))
                inner = build.binary("addi", build.binary("muli", position, copies), copy)
                return each(build, {**point, **place}, group + 1, inner)

            count: _Size = self._count(build, group)
            if not isinstance(count, int) or count % copies:
                left = build.binary("subi", build.index(count), firsts[group])
                return build.loop(0, build.binary("minui", left, copies), 1, body)
            return build.loop(0, copies, 1, body)

        each(build, point, 0, build.constant(0))
