"""Computes an attention in blocks of keys, where its schedule asks for that.

Vectors run along the queries. So a softmax never combines lanes, and both products multiply
vectors on the stack by single elements of the keys or values, which may lie in memory in any way.
"""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, fields

from scons_mlir.analysis.attention import OnlineSoftmax
from scons_mlir.backends.cpu.transposition import transpose
from scons_mlir.errors import UserError
from scons_mlir.ir import Body, Builder, Module, Number, Op, Value, attributes, linalg
from scons_mlir.ir.builder import Index
from scons_mlir.ir.rewriting import replace_ops
from scons_mlir.kernels.approximations import exp_below_zero
from scons_mlir.kernels.vectors import Span
from scons_mlir.passes.pointers import buffer_at, first_address

#: On a kernel: a dictionary with the fields of Blocks.
BLOCKS = "scons_mlir.blocks"

_LIMITS = {"lanes": 64, "vectors": 8, "copies": 16, "keys": 512}
#: The rows of the state: the greatest score so far, the sum of the powers, and what the last block
#: has multiplied the earlier powers by.
_PEAK, _TOTAL, _FADING = range(3)

#: What stands for values of the op's body, and for its loops by their numbers.
_Known = dict[Value | int, Value]


@dataclass(frozen=True)
class Blocks:
    #: A thread takes as many queries at a time as these vectors hold.
    lanes: int
    vectors: int
    #: The keys, or the elements of a value, that share those vectors in a register tile.
    copies: int
    #: The keys whose scores are on the stack at a time.
    keys: int

    @staticmethod
    def of(function: Op) -> "tuple[Blocks, OnlineSoftmax]":
        given = attributes.read(function.attributes[BLOCKS])
        names = [each.name for each in fields(Blocks)]
        if not isinstance(given, dict) or given.keys() != {*names}:
            raise UserError(f"an attention's blocks take numbers for {', '.join(names)}")
        for name, most in _LIMITS.items():
            least = 2 if name == "lanes" else 1
            if type(given[name]) is not int or not least <= given[name] <= most:
                raise UserError(f"an attention's blocks take from {least} to {most} {name}")
        if given["lanes"].bit_count() > 1:
            raise UserError("an attention's blocks take a power of two for lanes")
        if not (softmax := next(filter(None, map(OnlineSoftmax.of, function.body.ops)), None)):
            raise UserError("blocks of keys are for an attention that has not been tiled")
        return Blocks(**given), softmax


def check_blocks(function: Op) -> None:
    Blocks.of(function)


def attend_in_blocks(module: Module) -> None:
    for function in module.functions():
        if BLOCKS in function.attributes:
            blocks, softmax = Blocks.of(function)
            del function.attributes[BLOCKS]
            nest = _Nest(blocks, softmax)
            nest.write()
            replace_ops(function, {softmax.generic.op: nest.ops})


class _Nest(Builder):
    def __init__(self, blocks: Blocks, softmax: OnlineSoftmax) -> None:
        super().__init__()
        self.blocks, self.softmax = blocks, softmax
        self.inside = set(softmax.generic.op.flattened())
        (self.result,) = softmax.generic.outputs
        self.extents = self.sizes(self.result)
        self.width = math.prod(self.result.shaped.sizes[loop] or 0 for loop in softmax.columns)
        self.span = Span(self, {}, 0, blocks.lanes)
        self.key_number = softmax.keys.body.arguments[0]
        self.visible = self._mask()
        self.tile = blocks.lanes * blocks.vectors

        # Each has a vector of queries in its last axis.
        self.queries, self.scores = self._stack(math.prod(softmax.depths)), self._stack(blocks.keys)
        self.mixed, self.state = self._stack(self.width), self._stack(3)
        self.places = self._stack(len(softmax.rows), "i64")
        self.flags = self._stack(blocks.keys, "i32")
        #: The bits of what a score reads by query and by key, such as a mask.
        self.staged = {op: self._stack(blocks.keys, "i32") for op in softmax.lookups if _fits(op)}
        #: For each element of a value: zero, or NaN if a skipped key's is not finite.
        self.skipped = self.allocate(f"memref<{self.width}xf32>", "memref.alloca")
        #: The indices of the batch.
        self.point: _Known = {}

    def write(self) -> None:
        softmax = self.softmax
        rows = self.total([self.extents[loop] for loop in softmax.rows])
        batch = [self.extents[loop] for loop in softmax.batch]
        with self.every(*batch, rows.pieces_of(self.tile)) as (*indices, tile):
            self.point = {n: index.value for n, index in zip(softmax.batch, indices, strict=True)}
            first_row = tile * self.tile
            self._start(first_row, rows)
            length = self.number(softmax.keys.operands[1])
            with self.each(0, length, self.blocks.keys) as first:
                self._block(first, (length - first).at_most(self.blocks.keys))
            self._finish(first_row, (rows - first_row).at_most(self.tile))

    def _mask(self) -> tuple[Value, bool] | None:
        """A condition that decides, without the dot product, whether a score is minus infinity."""
        select = self.softmax.score.made_by("arith.select")
        if not select or self.softmax.dots[0].result in self.softmax.sources(select.operands[0]):
            return None
        for chosen, is_visible in zip(select.operands[1:], (False, True), strict=True):
            constant = chosen.made_by("arith.constant")
            if constant and attributes.real(constant.properties["value"]) == -math.inf:
                return select.operands[0], is_visible
        return None

    def _start(self, first_row: Number, rows: Number) -> None:
        """Lanes past the last query repeat it, and are never stored."""
        softmax, by_query = self.softmax, self._transposed(self.queries)
        with self.each(0, self.tile, unroll=1) as lane:
            place = self._place(softmax.rows, (first_row + lane).at_most(rows - 1))
            for number, loop in enumerate(softmax.rows):
                self.store(self.as_i64(place[loop]), self.places, number, lane)
            with self._nested(softmax.depths, []) as (term, digits):
                query = self._evaluate(softmax.query, place | self._terms(digits))
                self.store(query, by_query, lane, term)
        transpose(self, by_query, self.queries, self.blocks.lanes)
        zero = self.constant(0.0, "f32")
        for vector in range(self.blocks.vectors):
            self._put(softmax.keys.operands[3], self.state, _PEAK, vector)
            self._put(zero, self.state, _TOTAL, vector)
        with self.each(0, self.width) as column:
            self.store(zero, self.skipped, column)
            for vector in range(self.blocks.vectors):
                self._put(zero, self.mixed, column, vector)

    def _block(self, first: Number, count: Number) -> None:
        softmax = self.softmax

        def key(number: Number, terms: Sequence[Number]) -> Value:
            known = self._terms(terms) | {self.key_number: (first + number).value}
            return self._evaluate(softmax.key, known)

        def value(column: Number, numbers: Sequence[Number]) -> Value:
            known = self._place(softmax.columns, column)
            known[self.key_number] = (first + numbers[0]).value
            return self._evaluate(softmax.value, known)

        early = softmax.sources(self.visible[0]) if self.visible else set()
        for lookup in (op for op in self.staged if op.result in early):
            self._stage(lookup, first, count)
        is_seen = self._is_any_visible(first, count)
        with self.only_if(is_seen):
            for lookup in (op for op in self.staged if op.result not in early):
                self._stage(lookup, first, count)
            self._product(self.scores, count, key, self.queries, softmax.depths)
            with self.each(0, self.blocks.vectors, unroll=1) as vector:
                self._softmax(first, count, vector)
            self._product(self.mixed, self.number(self.width), value, self.scores, [count])
        if is_seen is not None:  # zero times an infinite value is NaN, even for a masked key
            with (
                self.only_if(~is_seen),
                self.each(0, count, unroll=1) as number,
                self.each(0, self.width) as column,
            ):
                nothing = self.number(value(column, [number])) * 0.0
                self.store(nothing + self.load(self.skipped, column), self.skipped, column)

    def _stage(self, lookup: Op, first: Number, count: Number) -> None:
        """Reads it along the keys, as it usually lies in memory, and transposes that."""
        (table, *indices), by_query = lookup.operands, self._transposed(self.staged[lookup])
        is_run = indices[-1] is self.key_number and table.shaped.strides[-1] == 1
        is_run &= self.key_number not in self.softmax.sources(*indices[:-1])
        with self.each(0, self.tile, unroll=1) as lane:
            known: _Known = {self.key_number: first.value}
            for row, loop in enumerate(self.softmax.rows):
                known[loop] = self.as_index(self.load(self.places, row, lane))
            as_bytes = None
            if table.element == "i1" and is_run:  # LLVM does not vectorise loads of i1
                start = first_address(self, table, [self._evaluate(n, known) for n in indices])
                as_bytes = buffer_at(self, start, f"memref<{self.blocks.keys}xi8>")
            with self.each(0, count, unroll=1) as number:
                known[self.key_number] = (first + number).value
                if as_bytes:
                    element = self.load(as_bytes, number)
                else:
                    element = self._evaluate(lookup.result, known)
                self.store(self.number(element).bits("i32"), by_query, lane, number)
        transpose(self, by_query, self.staged[lookup], self.blocks.lanes)

    def _is_any_visible(self, first: Number, count: Number) -> Number | None:
        """It leaves the mask's conditions in `flags`."""
        if not self.visible:
            return None
        (condition, when), type = self.visible, f"vector<{self.blocks.lanes}xi32>"
        seen = [self.constant("dense<0>", type)]
        with self.each(0, self.blocks.vectors, carried=seen, unroll=1) as vector:
            rows = self._rows(vector)
            with self.each(0, count, carried=seen, unroll=1) as number:
                holds = self._evaluate(condition, rows | self._key(first, number, vector))
                flags = self.make("arith.extsi", type, self.span.spread(holds))
                self._put(flags, self.flags, number, vector)
                if not when:
                    flags = self.binary("xori", flags, self.constant("dense<-1>", type))
                seen[0] = self.binary("ori", seen[0], flags)
        any_lane = self.value("i32", f"vector.reduction <or>, $0 : {type} into i32", seen[0])
        return self.number(any_lane) < 0

    def _product(
        self,
        out: Value,
        count: Number,
        element: Callable[[Number, Sequence[Number]], Value],
        factor: Value,
        terms: Sequence[Index],
    ) -> None:
        """Row n of `out` gets the sum of element(n, t) times row t of `factor`."""
        vectors, copies = range(self.blocks.vectors), self.blocks.copies
        for begin, end, step in self._stretches(count, copies):
            with self.each(begin, end, step, unroll=1) as first:
                tile = [(first + copy, vector) for copy in range(step) for vector in vectors]
                sums = [self._first_sum(out, *place) for place in tile]
                with self._nested(terms, sums, unroll=2) as (term, digits):
                    loaded = [self._get(factor, term, vector) for vector in vectors]
                    for copy in range(step):
                        scalar = self.span.spread(element(first + copy, digits))
                        for n, each in enumerate(loaded, copy * len(vectors)):
                            sums[n] = self._lanewise(_multiply_add, scalar, each, sums[n])
                for total, place in zip(sums, tile, strict=True):
                    self._put(total, out, *place)

    @contextmanager
    def _nested(
        self, counts: Sequence[Index], carried: list[Value], unroll: int = 0
    ) -> Iterator[tuple[Number, list[Number]]]:
        """Gives the number of the turn, and each loop's index."""
        with ExitStack() as nest:
            turn, digits = self.number(0), []
            for depth, count in enumerate(counts, 1):
                by = unroll if depth == len(counts) else 1
                digits.append(nest.enter_context(self.each(0, count, 1, carried, by)))
                turn = turn * count + digits[-1]
            yield turn, digits

    def _terms(self, digits: Sequence[Number]) -> _Known:
        pairs = zip(self.softmax.dots, digits, strict=True)
        return {loop.body.arguments[0]: digit.value for loop, digit in pairs}

    def _stretches(self, count: Number, copies: int) -> Iterator[tuple[Number, Number, int]]:
        """Whole register tiles, and then what is left: at once, if it is known."""
        whole = count - count % copies
        yield self.number(0), whole, copies
        if (left := (count - whole).known) != 0:
            yield whole, count, left or 1

    def _first_sum(self, out: Value, row: Number, vector: int) -> Value:
        if out is self.scores:
            return self.span.spread(self.constant(0.0, "f32"))
        so_far, fading = self._get(out, row, vector), self._get(self.state, _FADING, vector)
        return self.binary("mulf", so_far, fading)

    def _softmax(self, first: Number, count: Number, vector: Number) -> None:
        """Turns dot products into powers. The peak ignores a NaN, whose power spoils the total."""
        softmax, rows = self.softmax, self._rows(vector)
        peak = [earlier := self._get(self.state, _PEAK, vector)]
        with self.each(0, count, carried=peak, unroll=2) as number:
            known = rows | self._key(first, number, vector)
            known[softmax.dots[0].result] = self._get(self.scores, number, vector)
            if self.visible:
                flags = self._get(self.flags, number, vector)
                known[self.visible[0]] = self._lanewise(lambda flag: flag < 0, flags)
            score = self.span.spread(self._evaluate(softmax.score, known))
            self._put(score, self.scores, number, vector)
            peak[0] = self._lanewise(lambda a, b: (a > b).choose(a, b), score, peak[0])
        fading = self._lanewise(_power, earlier, peak[0])
        total = [self.binary("mulf", self._get(self.state, _TOTAL, vector), fading)]
        with self.each(0, count, carried=total, unroll=2) as number:
            power = self._lanewise(_power, self._get(self.scores, number, vector), peak[0])
            self._put(power, self.scores, number, vector)
            total[0] = self.binary("addf", total[0], power)
        for row, new in ((_PEAK, peak[0]), (_TOTAL, total[0]), (_FADING, fading)):
            self._put(new, self.state, row, vector)

    def _finish(self, first_row: Number, count: Number) -> None:
        softmax = self.softmax
        _, total, mixed = softmax.keys.results
        (result,) = softmax.generic.op.body.ops[-1].operands
        with self.each(0, self.width, unroll=1) as column:
            skipped = self.span.spread(self.load(self.skipped, column))
            for vector in range(self.blocks.vectors):
                whole = self.binary("addf", self._get(self.mixed, column, vector), skipped)
                known: _Known = {mixed: whole, total: self._get(self.state, _TOTAL, vector)}
                self._put(self._evaluate(result, known), self.mixed, column, vector)
        by_query = self._transposed(self.mixed)
        transpose(self, self.mixed, by_query, self.blocks.lanes)
        with self.each(0, count, unroll=1) as lane, self.each(0, self.width) as column:
            place = self.point | self._place(softmax.rows, first_row + lane)
            place |= self._place(softmax.columns, column)
            indices = [place[loop] for loop in softmax.generic.parallel]
            self.store(self.load(by_query, lane, column), self.result, *indices)

    def _place(self, loops: Sequence[int], number: Number) -> _Known:
        digits = number.digits([self.extents[loop] for loop in loops])
        return {loop: digit.value for loop, digit in zip(loops, digits, strict=True)}

    def _rows(self, vector: Number) -> _Known:
        type = f"vector<{self.blocks.lanes}xindex>"
        return {
            loop: self.make("arith.index_cast", type, self._get(self.places, number, vector))
            for number, loop in enumerate(self.softmax.rows)
        }

    def _key(self, first: Number, number: Number, vector: Number) -> _Known:
        known: _Known = {self.key_number: (first + number).value}
        for lookup, buffer in self.staged.items():
            from_bits = functools.partial(Number.from_bits, type=lookup.result.type)
            known[lookup.result] = self._lanewise(from_bits, self._get(buffer, number, vector))
        return known

    def _evaluate(self, wanted: Value, given: _Known) -> Value:
        """A value of the op's body. It is a vector if it depends on one."""
        known = {**self.point, **given}

        def compute(value: Value) -> Value:
            op = value.producer
            if op and op in self.inside and value not in known:
                if (loop := linalg.index_loop(op)) is not None:
                    return known[loop]
                operands = {each: compute(each) for each in op.operands}
                known.update(zip(op.results, self.span.apply(op, operands), strict=True))
            return known.get(value, value)

        return compute(wanted)

    def _lanewise(self, formula: Callable[..., Number], *vectors: Value) -> Value:
        body = Body(*(vector.element for vector in vectors))
        result = formula(*(Number(body, each, contracts=True) for each in body.arguments)).value
        values = dict(zip(body.arguments, vectors, strict=True))
        for op in body.ops:
            values.update(zip(op.results, self.span.apply(op, values), strict=True))
        return values[result]

    def _stack(self, rows: int, element: str = "f32") -> Value:
        return self._aligned(f"memref<{rows + -rows % self.blocks.lanes}x{self.tile}x{element}>")

    def _transposed(self, buffer: Value) -> Value:
        return self._aligned(f"memref<{self.tile}x{buffer.shaped.sizes[0]}x{buffer.element}>")

    def _aligned(self, type: str) -> Value:
        return self.value(type, f"memref.alloca() {{alignment = 64}} : {type}")

    def _get(self, buffer: Value, row: Index, vector: Index) -> Value:
        type, lane = f"vector<{self.blocks.lanes}x{buffer.element}>", self._lane(vector)
        return self.make("vector.load", type, buffer, self.index(row), lane)

    def _put(self, value: Value, buffer: Value, row: Index, vector: Index) -> None:
        operands = [self.span.spread(value), buffer, self.index(row), self._lane(vector)]
        self.add(Op("vector.store", operands))

    def _lane(self, vector: Index) -> Value:
        return (self.number(vector) * self.blocks.lanes).value


def _fits(lookup: Op) -> bool:
    return lookup.result.type in ("i1", "i8", "i16", "i32", "f16", "bf16", "f32")


def _multiply_add(a: Number, b: Number, total: Number) -> Number:
    return a * b + total


def _power(score: Number, peak: Number) -> Number:
    return exp_below_zero(score - peak)
