"""Computes a reduction in register tiles, where its schedule asks for them.

The accumulators stay in registers from the reduction's start to its finish.
"""

import functools
import itertools
import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import NamedTuple

from scons_mlir.analysis.dataflow import ops_for, sources_of
from scons_mlir.analysis.generic import NEUTRAL, Generic
from scons_mlir.analysis.kernel import ROLE, roles_in
from scons_mlir.analysis.word_dots import WordDot, WordFormat
from scons_mlir.backends.cpu.prefetch import NextPart, fetch_ahead
from scons_mlir.backends.cpu.tile import REGISTERS, RegisterTile
from scons_mlir.backends.cpu.word_dots import INTRINSICS, LANES, add_dots
from scons_mlir.errors import UserError
from scons_mlir.ir import Builder, Module, Op, Value
from scons_mlir.ir.builder import declaration
from scons_mlir.ir.linalg import Access
from scons_mlir.ir.rewriting import host_blocks, replace_ops
from scons_mlir.kernels.integer_dots import IntegerDots
from scons_mlir.kernels.pairs import has_pairs
from scons_mlir.kernels.vectors import Span, is_vectorisable

#: Where vector.reduction has another name for a combiner.
_KINDS = {"addf": "add", "addi": "add", "mulf": "mul", "muli": "mul"}
_KINDS |= {"andi": "and", "ori": "or", "xori": "xor"}

#: As a call, since MLIR 21 misreads the flags of llvm.call_intrinsic in a file with arith's.
_DOT, _DOT_LANES = "llvm.x86.avx512bf16.dpbf16ps.", (4, 8, 16)

_Point = dict[int, Value]
_Size = Value | int
_Read = tuple[Value, Access]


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
    names = _DOT, *INTRINSICS
    dots = {op.callee: op for op in module.root.named("func.call") if op.callee.startswith(names)}
    for name, call in sorted(dots.items()):
        module.ops.append(declaration(name, [v.type for v in call.operands], [call.result.type]))


def _tile_kernel(function: Op, given: str) -> None:
    for block in host_blocks(function):
        ops = [op for op in block.ops if ROLE in op.attributes]
        if len(ops) == 3 and list(roles_in(block)) == ["start", "reduce", "finish"]:
            break
    else:
        raise UserError("a register tile needs the start, the reduction and the finish in one tile")
    if not all(map(is_vectorisable, ops)):
        raise UserError("a register tile cannot compute on a type that no vector can hold")
    nest = _Nest(ops, RegisterTile.read(given, Generic(ops[1])))
    nest.write()
    replace_ops(function, {op: nest.ops if op is ops[-1] else [] for op in ops})


class _Nest(Builder):
    """From the outside: loops that the tile does not name, the vectors' loop if it is parallel,
    the groups, and the reduction."""

    def __init__(self, ops: list[Op], tile: RegisterTile) -> None:
        super().__init__()
        self.start, self.reduce, self.finish = ops
        self.tile = tile
        self.accumulator = self.reduce.operands[-1]
        self.main = Generic(self.reduce)
        self.reductions = self.main.reductions
        self.extents: dict[int, _Size] = {}
        for op in (self.finish, self.reduce):
            for value, access in Generic(op).shaped:
                if value is not self.accumulator:
                    for loop, size in zip(access.plain_loops, self.sizes(value), strict=True):
                        if loop is not None and not isinstance(self.extents.get(loop), int):
                            self.extents[loop] = size
        outermost = {*itertools.chain(*tile.groups[:1])}
        #: The input that is loaded in vectors and that the fewest copies share, with its access.
        self.streamed = max(
            ((value, read) for value, read in self.main.reads if tile.loop in read.loops),
            key=lambda pair: (bool(outermost & pair[1].loops), len(pair[1].axes)),
            default=None,
        )

    def write(self) -> None:
        named = {self.tile.loop, *itertools.chain(*self.tile.groups)}
        with self._loops([loop for loop in self.main.parallel if loop not in named]) as point:
            if self.tile.loop in self.reductions:
                self._tiles(point, _SCALAR)
                return
            for begin, end, width in self._stretches():
                with self.each(begin, end, math.prod(width)) as at:
                    self._tiles({**point, self.tile.loop: at.value}, width)

    @contextmanager
    def _loops(self, loops: list[int], carried: list[Value] | None = None) -> Iterator[_Point]:
        with ExitStack() as nest:
            each = (self.each(0, self.extents[loop], 1, carried) for loop in loops)
            yield dict(zip(loops, (nest.enter_context(one).value for one in each), strict=True))

    def _stretches(self) -> list[tuple[_Size, _Size, _Width]]:
        """The vectors' loop in whole tiles, then in single vectors, then in single elements."""
        size, lanes = self.extents[self.tile.loop], self.tile.lanes
        widths = dict.fromkeys([_Width(lanes, self.tile.vectors), _Width(lanes, 1), _SCALAR])
        ends = [
            size - size % step
            if isinstance(size, int)
            else self.binary("subi", size, self.binary("remui", size, step))
            for step in map(math.prod, widths)
        ]
        stretches = zip([0, *ends], ends, widths, strict=False)
        return [(begin, end, width) for begin, end, width in stretches if begin != end]

    def _tiles(self, point: _Point, width: _Width) -> None:
        with ExitStack() as nest:
            groups = (self.each(0, self._count(n), by) for n, by in enumerate(self.tile.copies))
            firsts = [nest.enter_context(group).value for group in groups]
            copies = self._copies(point, firsts)
            spans = [span for copy in copies for span in self._spans(copy, width)]
            totals = [span.spread(span.evaluate(self.start, {})) for span in spans]
            if self.tile.loop in self.reductions:
                totals = self._reduce_along(copies, totals)
            else:
                totals = self._reduce_across(copies, totals, width, firsts)
            self._finish(point, firsts, totals, width)

    def _count(self, group: int) -> _Size:
        sizes = [self.extents[loop] for loop in self.tile.groups[group]]
        known = [size for size in sizes if isinstance(size, int)]
        return math.prod(known) if len(known) == len(sizes) else self.product(sizes)

    def _place(self, group: int, number: Value) -> dict[int, Value]:
        outermost, *inner = self.tile.groups[group]
        place = {}
        for loop in reversed(inner):
            place[loop] = self.binary("remui", number, self.extents[loop])
            number = self.binary("divui", number, self.extents[loop])
        return place | {outermost: number}

    def _copies(self, point: _Point, firsts: list[Value]) -> list[_Point]:
        """`firsts` has the tile's place in each group.

        Copies past a group's end repeat its last point, and are never stored.
        """
        points = [point]
        for group, (first, copies) in enumerate(zip(firsts, self.tile.copies, strict=True)):
            count = self._count(group)
            numbers = [self.binary("addi", first, copy) for copy in range(copies)]
            if not isinstance(count, int) or count % copies:
                last = self.binary("subi", self.index(count), 1)
                numbers[1:] = [self.binary("minui", number, last) for number in numbers[1:]]
            places = [self._place(group, number) for number in numbers]
            points = [{**point, **place} for point in points for place in places]
        return points

    def _spans(self, point: _Point, width: _Width) -> list[Span]:
        loop, (lanes, vectors) = self.tile.loop, width
        if loop not in point:
            return [Span(self, point, loop, 1)]
        starts = [self.binary("addi", point[loop], n * lanes) for n in range(vectors)]
        return [Span(self, {**point, loop: start}, loop, lanes) for start in starts]

    def _fetching(self, points: list[_Point], width: _Width, *inputs: _Read | None) -> list[Span]:
        """The spans of one step. Smaller inputs are fetched as many steps ahead as the largest."""
        by_copy = [self._spans(point, width) for point in points]
        for buffer, read in filter(None, inputs) if self.tile.ahead and width.lanes > 1 else ():
            assert self.streamed
            share = self._bytes(buffer, read) / self._bytes(*self.streamed)
            tile = replace(self.tile, ahead=int(self.tile.ahead * share))
            loops = sorted(read.loops - {self.tile.loop})
            distinct = {tuple(span.point[loop] for loop in loops): span for span, *_ in by_copy}
            for span in distinct.values():
                fetch_ahead(self, buffer, span.at(read), math.prod(width), tile)
        return [*itertools.chain(*by_copy)]

    def _bytes(self, buffer: Value, read: Access) -> int:
        sizes = (self.extents[loop] for loop in read.loops)
        return buffer.shaped.width * math.prod(n for n in sizes if isinstance(n, int) and n)

    def _step(self, points: list[_Point], sums: list[Value], width: _Width) -> list[Value]:
        spans = zip(self._fetching(points, width, self.streamed), sums, strict=True)
        if self.tile.bf16_dots and width.lanes in _DOT_LANES and has_pairs(self.reduce):
            return [self._dot(span, sum) for span, sum in spans]
        uses_dots = self.tile.integer_dots and width.lanes in LANES
        if uses_dots and (dot := WordDot.summed_by(self.main)):
            return [self._integer_dot(span, dot.words, dot.format, sum) for span, sum in spans]
        return [
            span.spread(span.evaluate(self.reduce, {self.accumulator: sum})) for span, sum in spans
        ]

    def _dot(self, span: Span, sum: Value) -> Value:
        halves = f"vector<{2 * span.lanes}xbf16>"
        pairs = (span.spread(span.operand(self.reduce, position, {})) for position in range(2))
        factors = [self.make("vector.bitcast", halves, each) for each in pairs]
        return self.call(f"{_DOT}{32 * span.lanes}", sum, *factors, types=[sum.type]).result

    def _integer_dot(self, span: Span, pair: list[Value], format: WordFormat, sum: Value) -> Value:
        words = map(span.spread, span.compute(self.reduce, {}, ops_for(self.main, *pair), pair))
        return add_dots(self, sum, words, format, self.tile.vnni)

    def _reduce_across(
        self, copies: list[_Point], totals: list[Value], width: _Width, firsts: list[Value]
    ) -> list[Value]:
        next_part, count = self._next_part(firsts), len(totals)
        carried = [*totals, next_part.start] if next_part else totals
        uses_dots = self.tile.integer_dots and width.lanes in LANES
        dots = IntegerDots.of(self.reduce) if uses_dots else None
        with self._loops(self.reductions[:-1] if dots else self.reductions, carried) as term:
            points = [copy | term for copy in copies]
            if dots:
                carried[:] = self._run(dots, points, carried, width, next_part)
            else:
                carried[:count] = self._step(points, carried[:count], width)
                carried[count:] = [next_part.advance(self, carried[-1])] if next_part else []
        return carried[:count]

    def _run(
        self,
        dots: IntegerDots,
        points: list[_Point],
        totals: list[Value],
        width: _Width,
        next_part: NextPart | None,
    ) -> list[Value]:
        """The last reduction in integers, and then the rest of the body once."""
        count, body, last = len(points) * width.vectors, self.reduce.body, self.reductions[-1]
        sums = [self.constant("dense<0>", f"vector<{width.lanes}xi32>")] * count + totals[count:]
        unroll = 8 if len(points) == 1 else 1  # or the loop would cost as much as its work
        with self.each(0, self.extents[last], 1, sums, unroll) as at:
            now = [point | {last: at.value} for point in points]
            spans = self._fetching(now, width, self.streamed)
            for pair in dots.pairs:
                for number, span in enumerate(spans):
                    sums[number] = self._integer_dot(span, pair, WordFormat(2), sums[number])
            sums[count:] = [next_part.advance(self, sums[-1])] if next_part else []

        (yielded,) = body.ops[-1].operands
        needed = sources_of(yielded, known=[dots.sum]) - {dots.sum}
        ops = [op for op in body.ops if needed.intersection(op.results)]
        by_column = (each for each in self.main.reads if self.tile.loop in each[1].loops)
        scales = (each for each in by_column if last not in each[1].loops)
        spans = self._fetching([point | {last: self.index(0)} for point in points], width, *scales)
        return [
            span.compute(self.reduce, {self.accumulator: total, dots.sum: sum}, ops, [yielded])[0]
            for span, total, sum in zip(spans, totals, sums, strict=False)
        ] + sums[count:]

    def _next_part(self, firsts: list[Value]) -> NextPart | None:
        """Each register tile of the last group is one pass over the streamed input."""
        sizes = [self.extents[loop] for loop in self.reductions]
        steps = math.prod(size if isinstance(size, int) else 0 for size in sizes)
        if not (self.tile.fetch_next and self.streamed and steps and firsts):
            return None
        copies = self.tile.copies[-1]
        passes = self.ceil_divide(self._count(-1), copies)
        this_pass = self.binary("divui", firsts[-1], copies)
        return NextPart.after(self, self.streamed[0], steps, this_pass, passes)

    def _reduce_along(self, copies: list[_Point], totals: list[Value]) -> list[Value]:
        combiner = self.main.free_order_combiner
        assert combiner
        tile, count, name = self.tile, len(copies), combiner.name.removeprefix("arith.")
        element = combiner.result.type
        firsts = [self.constant(NEUTRAL[name], element)] * count if name in NEUTRAL else totals
        spread = Span(self, {}, tile.loop, tile.lanes).spread
        # The totals, which take the single elements, and then each copy's vectors.
        carried = totals + [spread(first) for first in firsts for _ in range(tile.vectors)]
        starts = range(count, len(carried), tile.vectors)
        with self._loops([loop for loop in self.reductions if loop != tile.loop], carried) as term:
            for begin, end, width in self._stretches():
                vectors = [start + n for start in starts for n in range(width.vectors)]
                used = range(count) if width == _SCALAR else vectors
                sums = [carried[n] for n in used]
                with self.each(begin, end, math.prod(width), sums) as at:
                    points = [copy | term | {tile.loop: at.value} for copy in copies]
                    sums[:] = self._step(points, sums, width)
                for position, sum in zip(used, sums, strict=True):
                    carried[position] = sum

        combine = functools.partial(self.repeat, combiner)
        for copy, start in enumerate(starts):
            total = functools.reduce(combine, carried[start : start + tile.vectors])
            if tile.lanes > 1:
                free = " fastmath<reassoc>" if name in ("addf", "mulf") else ""
                syntax = f"vector.reduction <{_KINDS.get(name, name)}>, $0{free} : {total.type}"
                total = self.value(element, f"{syntax} into {element}", total)
            carried[copy] = combine(carried[copy], total)
        return carried[:count]

    def _finish(self, point: _Point, firsts: list[Value], sums: list[Value], width: _Width) -> None:
        """In loops over the copies, so that a long finish is compiled once."""
        spilled = self.allocate(f"memref<{len(sums)}x{sums[0].type}>", "memref.alloca")
        for number, total in enumerate(sums):
            self.store(total, spilled, number)
        position = self.constant(0)
        with ExitStack() as nest:
            for group, (first, copies) in enumerate(zip(firsts, self.tile.copies, strict=True)):
                count, stored = self._count(group), None
                if not isinstance(count, int) or count % copies:
                    left = self.binary("subi", self.index(count), first)
                    stored = self.binary("minui", left, copies)
                copy = nest.enter_context(self.each(0, stored or copies)).value
                point = point | self._place(group, self.binary("addi", first, copy))
                position = self.binary("addi", self.binary("muli", position, copies), copy)
            position, results = self.binary("muli", position, width.vectors), []
            for number, span in enumerate(self._spans(point, width)):
                total = self.load(spilled, self.binary("addi", position, number))
                results.append((span, span.evaluate(self.finish, {self.accumulator: total})))
            for span, result in results:
                span.store(result, *Generic(self.finish).shaped[-1])
