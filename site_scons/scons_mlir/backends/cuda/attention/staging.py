"""The way of an attention's queries, keys and values into shared memory."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from scons_mlir.backends.cuda.attention.cores import Memories
from scons_mlir.backends.cuda.attention.points import Known, Points
from scons_mlir.backends.cuda.attention.tiling import THREADS
from scons_mlir.backends.cuda.code import Cell, vector
from scons_mlir.ir import Number, Value


@dataclass(frozen=True, eq=False)
class _Run:
    """Some elements of a line that this thread copies to shared memory."""

    line: Number
    start: Number
    place: Value
    is_inside: Number | None


class Staging:
    """A step's keys and values wait in registers between `fetch` and `put`."""

    def __init__(self, points: Points, memories: Memories, width: int) -> None:
        self.points, self.memories, self.width = points, memories, width
        self.code, self.softmax, self.tiling = points.code, points.softmax, points.tiling
        self.depth, tiling = math.prod(self.softmax.depths), self.tiling
        type = vector(tiling.run, tiling.element)
        self.keys, self.values = (
            {run: Cell(self.code, type) for run in self._runs(memory, tiling.keys, length)}
            for memory, length in ((memories.keys, tiling.depth), (memories.values, tiling.width))
        )

    def copy_queries(self) -> None:
        code, tiling = self.code, self.tiling
        with code.each(0, tiling.queries, 16, unroll=4) as line:
            start = code.at(self.memories.queries, line * tiling.depth_stride, tiling.element)
            for run in self._runs(start, 16, tiling.depth):
                terms = self._terms(self.softmax.query, self.points.row(line + run.line), run)
                self._put(run, self._without_padding(terms, run))

    def fetch(self, first_key: Number, end: Number) -> None:
        with self.code.only_if(first_key.below(end)):
            for run, cell in self.keys.items():
                key = self.points.key_at(first_key + run.line)
                cell.set(self._terms(self.softmax.key, key, run))
            for run, cell in self.values.items():
                cell.set(self._values(first_key + run.line, run))

    def put(self, first_key: Number) -> None:
        for run, cell in self.keys.items():
            self._put(run, self._without_padding(cell.get(), run))
        for run, cell in self.values.items():  # past the last key, zero must not meet an infinity
            zero = self.code.zero(cell.buffer.element)
            self._put(run, self.points.unless_past(first_key + run.line, cell.get(), zero))

    def _runs(self, memory: Value, lines: int, length: int) -> Iterator[_Run]:
        """Lines that do not fill the banks are taken with their padding, so none is met twice."""
        code, size = self.code, self.tiling.run
        runs = length // size + (not self._fills_banks(length))
        for first in range(0, lines * runs, THREADS):
            number, is_short = code.thread() + first, first + THREADS > lines * runs
            line, run = number.digits([lines, runs])
            place = code.at(memory, line * (length + size) + run * size, self.tiling.element)
            yield _Run(line, run * size, place, line.below(lines) if is_short else None)

    def _fills_banks(self, length: int) -> bool:
        return length % (8 * self.tiling.run) == 0

    def _put(self, run: _Run, elements: Value) -> None:
        with self.code.only_if(run.is_inside):
            self.code.store_to(run.place, elements)

    def _terms(self, factor: Value, known: Known, run: _Run) -> Value:
        """Of a query or a key."""
        loops, terms = [loop.body.arguments[0] for loop in self.softmax.dots], []
        for term in self._within(run, self.depth):
            digits = (digit.value for digit in term.digits(self.softmax.depths))
            terms.append(self._narrow(factor, {**known, **dict(zip(loops, digits, strict=True))}))
        return self.code.pack(terms)

    def _values(self, key: Number, run: _Run) -> Value:
        known, softmax = self.points.key_at(key), self.softmax
        places = (self.points.place(softmax.columns, n) for n in self._within(run, self.width))
        return self.code.pack([self._narrow(softmax.value, known | place) for place in places])

    def _narrow(self, factor: Value, known: Known) -> Value:
        """As shared memory holds it."""
        stored, type = factor.behind("arith.extf"), self.tiling.element
        element = self.points.evaluate(stored if stored.type == type else factor, known)
        return element.cast("truncf", type).value

    def _within(self, run: _Run, length: int) -> list[Number]:
        """Its places, of which those in the padding repeat others. Whole runs stay one load."""
        size = self.tiling.run
        if length % size:
            return [(run.start + n).at_most(length - 1) for n in range(size)]
        start = run.start if self._fills_banks(length) else run.start.at_most(length - size)
        return [start + n for n in range(size)]

    def _without_padding(self, terms: Value, run: _Run) -> Value:
        """Zeros add nothing to a dot product."""
        code = self.code
        if self._fills_banks(self.depth):
            return terms
        if self.depth % self.tiling.run == 0:
            return code.select(run.start.below(self.depth), terms, code.zero(terms.type))
        lanes = enumerate(map(code.number, code.unpack(terms)))
        return code.pack([(run.start + n).below(self.depth).choose(x, 0.0).value for n, x in lanes])
