"""Shares a reduction loop between threads, which no transform op of MLIR 21 does.

Each lane takes every n-th step into its own accumulator. Shuffles combine those within a warp,
shared memory within a block, and a handover between blocks. The first lane finishes the tile.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from scons_mlir.backends.cuda.code import WARP, Code, Index
from scons_mlir.backends.cuda.handover import comes_last
from scons_mlir.backends.grid import SHARED_BY, Grid
from scons_mlir.errors import UserError
from scons_mlir.ir import Op, Shaped, Value, affine, attributes
from scons_mlir.ir.syntax import read_dictionary, unquote
from scons_mlir.ir.types import bit_width, byte_width
from scons_mlir.program.kernel import NEUTRAL

#: The steps that each lane has at least, before a row sized at run time takes another block.
_STEPS_FOR_A_BLOCK = 16
_LARGEST_BLOCK = 1024


@dataclass
class SharedLoop:
    grid: Grid
    loop: Op
    accumulator: Value
    combiner: str
    #: The threads of one block that share a tile.
    lanes: int = 1
    #: This many neighbouring threads take neighbouring tiles, and the lanes lie that far apart.
    across: int = 1
    #: The blocks that share a tile.
    blocks: int = 1
    #: The steps whose loads are in flight together. 0 leaves it to LLVM.
    unroll: int = 0

    @staticmethod
    def find(grid: Grid, kernel: str) -> SharedLoop | None:
        loop = next((op for op in grid.work if SHARED_BY in op.attributes), None)
        if not loop:
            return None
        given = read_dictionary(loop.attributes.pop(SHARED_BY) or "")[0]
        before = grid.work[: grid.work.index(loop) + 1]
        written = {i.operands[1] for op in before for i in op.walk() if i.name == "memref.store"}
        if len(written) != 1 or not written <= {op.result for op in grid.private}:
            raise UserError(f"{kernel}: a loop that threads share may write only its accumulator")
        numbers = {
            name: attributes.integer(given[name])
            for name in ("lanes", "across", "blocks", "unroll")
            if name in given
        }
        combiner = unquote(given["combiner"]).removeprefix("arith.")
        shared = SharedLoop(grid, loop, written.pop(), combiner, **numbers)
        if fault := shared._fault():
            raise UserError(f"{kernel}: {fault}")
        return shared

    @property
    def team(self) -> int:
        """The neighbouring threads that work together."""
        return self.lanes * self.across

    def _fault(self) -> str | None:
        for name, most in (("across", WARP), ("lanes", _LARGEST_BLOCK // max(self.across, 1))):
            number = getattr(self, name)
            if number.bit_count() != 1 or not 0 < number <= most:
                return f"{name} must be a power of two up to {most}, not {number}"
        if self.blocks < 1 or self.unroll < 0:
            return "blocks must be 1 or more, and unroll 0 or more"
        if self.blocks > 1 and not self.grid.static_count:
            return "blocks can share a tile only if the result has a fixed shape"
        return None

    def parts(self, code: Code, upper: Value | int) -> Index:
        """The blocks that a tile takes, given the loop's upper bound."""
        length, step = code.number(upper), code.number(self.loop.operands[2]).known
        if self.blocks == 1 or length.known is not None or not step:
            return code.number(self.blocks)
        return (length // (step * self.lanes * _STEPS_FOR_A_BLOCK)).at_least(1).at_most(self.blocks)

    def write(
        self, code: Code, first: Index, end: Index, part: Index, parts: Index, full: bool
    ) -> None:
        """A block's tiles, from `first`. Unless it is `full`, some lie at or past `end`."""
        thread = code.thread()
        own = thread // self.team * self.across + thread % self.across
        point, lane = first + own, thread // self.across % self.lanes
        active = None if full else point.below(end)
        # Spare threads still shuffle and wait with the rest, unless their whole warp is spare.
        warp_has_work = None
        if not full and self.team <= WARP and self.blocks == 1:
            warp_has_work = (first + thread // WARP * (WARP // self.lanes)).below(end)
        with code.only_if(warp_has_work):
            position = self.grid.work.index(self.loop)
            tile = point if full else point.at_most(end - 1)
            code.ops += self.grid.at(tile.value, self.grid.work)[: position - len(self.grid.work)]
            turn = part * self.lanes + lane
            if self.combiner in NEUTRAL:
                with code.only_if(code.number(0).below(turn)):
                    self._write_all(code, self._neutral(code))
            with code.only_if(active):
                self._take_turns(code, turn, parts * self.lanes)
            self._combine(code, lane)

            def finish() -> None:
                with code.only_if(active), code.only_if(lane.equals(0)):
                    code.ops += self.grid.work[position + 1 :]

            if self.blocks == 1:
                finish()
                return
            with code.only_if(self._hand_over(code, first, own, lane, part, parts)):
                self._combine(code, lane)
                finish()

    def _take_turns(self, code: Code, turn: Index, turns: Index) -> None:
        """First the rounds in which every lane has a whole step, and then the rest."""
        lower, upper, step = map(code.number, self.loop.operands)
        rounds = (upper - lower) // (step * turns)
        with code.each(0, rounds, unroll=self.unroll) as round:
            self._step(code, lower + (round * turns + turn) * step, whole=step)
        if not (
            turns.known and step.known and (upper - lower).is_multiple_of(turns.known * step.known)
        ):
            last = lower + (rounds * turns + turn) * step
            with code.only_if(last.below(upper)):
                self._step(code, last)

    def _step(self, code: Code, position: Index, whole: Index | None = None) -> None:
        index = self.loop.body.arguments[0]
        renamed = {index: position.value}
        for op in self.loop.body.ops[:-1]:
            if whole and op.name == "affine.min" and index in op.operands and _limits_to(op, whole):
                renamed[op.result] = whole.value
            else:
                code.add(op.clone(renamed))

    def _combine(self, code: Code, lane: Index) -> None:
        """Afterwards the first lane's accumulator holds the total of the block's lanes."""
        values = self._read_all(code)
        distance = min(self.team, WARP) // 2
        while distance >= self.across:
            values = self._fold(code, values, [_exchange(code, v, distance) for v in values])
            distance //= 2
        self._write_all(code, values)
        if self.team <= WARP:
            return
        thread, columns = code.thread(), code.threads // WARP * self.across
        totals = code.shared_memory(len(values) * columns * byte_width(self._stored))
        column = thread // WARP * self.across + thread % self.across
        code.barrier()  # an earlier round may still be reading
        with code.only_if((thread % WARP).below(self.across)):
            self._leave(code, totals, column, columns)
        code.barrier()
        with code.only_if(lane.equals(0)), code.each(1, self.team // WARP) as warp:
            theirs = self._fetch(code, totals, column + warp * self.across, columns)
            self._write_all(code, self._fold(code, self._read_all(code), theirs))

    def _hand_over(
        self, code: Code, first: Index, own: Index, lane: Index, part: Index, parts: Index
    ) -> Value:
        """Whether this block is the last. Its lanes then hold the parts of all blocks."""
        tiles = code.threads // self.lanes
        groups = -(-(self.grid.static_count or 0) // tiles)
        columns = groups * self.blocks * tiles
        memory = code.global_memory(len(self._elements) * columns * byte_width(self._stored))
        column = first * self.blocks + own
        with code.only_if(lane.equals(0)):
            self._leave(code, memory, column + part * tiles, columns)
        counter = code.at(code.counters(groups), first // tiles, "i32")
        is_last = comes_last(code, counter, parts, code.shared_memory(4))
        with code.only_if(is_last):
            if self.combiner in NEUTRAL:
                self._write_all(code, self._neutral(code))
            else:
                self._write_all(code, self._fetch(code, memory, column, columns))
            with code.each(lane, parts, self.lanes) as other:
                theirs = self._fetch(code, memory, column + other * tiles, columns)
                self._write_all(code, self._fold(code, self._read_all(code), theirs))
        return is_last

    @property
    def _element(self) -> str:
        return Shaped.of(self.accumulator.type).element

    @property
    def _stored(self) -> str:
        return f"i{8 * byte_width(self._element)}"

    @property
    def _elements(self) -> list[tuple[int, ...]]:
        sizes = Shaped.of(self.accumulator.type).sizes
        return list(itertools.product(*(range(size or 0) for size in sizes)))

    def _neutral(self, code: Code) -> list[Value]:
        return [code.constant(NEUTRAL[self.combiner], self._element)] * len(self._elements)

    def _fold(self, code: Code, ours: Sequence[Value], theirs: Sequence[Value]) -> list[Value]:
        return [code.binary(self.combiner, *pair) for pair in zip(ours, theirs, strict=True)]

    def _read_all(self, code: Code) -> list[Value]:
        places = ([self.accumulator, *map(code.constant, at)] for at in self._elements)
        return [code.add(Op("memref.load", at, [Value(self._element)])).result for at in places]

    def _write_all(self, code: Code, values: Sequence[Value]) -> None:
        for value, at in zip(values, self._elements, strict=True):
            code.add(Op("memref.store", [value, self.accumulator, *map(code.constant, at)]))

    def _leave(self, code: Code, memory: Value, column: Index, columns: int) -> None:
        """Stores the accumulator as a column of a table that has a row for each element."""
        for row, value in enumerate(self._read_all(code)):
            place = code.at(memory, column + row * columns, self._stored)
            code.store(place, _to_bits(code, value, self._stored))

    def _fetch(self, code: Code, memory: Value, column: Index, columns: int) -> list[Value]:
        places = (
            code.at(memory, column + row * columns, self._stored)
            for row in range(len(self._elements))
        )
        loaded = [code.load(place, self._stored, volatile=True) for place in places]
        return [_from_bits(code, bits, self._element) for bits in loaded]


def _limits_to(minimum: Op, step: Index) -> bool:
    """Whether it is the one that tiling makes: what is left of the loop, or a step."""
    return step.known in affine.constant_results(minimum.properties["map"])


def _to_bits(code: Code, value: Value, type: str) -> Value:
    convert = "arith.index_cast" if value.type == "index" else "arith.bitcast"
    return code.cast("arith.extui", code.cast(convert, value, f"i{bit_width(value.type)}"), type)


def _from_bits(code: Code, bits: Value, type: str) -> Value:
    convert = "arith.index_cast" if type == "index" else "arith.bitcast"
    return code.cast(convert, code.cast("arith.trunci", bits, f"i{bit_width(type)}"), type)


def _exchange(code: Code, value: Value, distance: int) -> Value:
    """The value of the thread whose number differs in this bit. A shuffle moves 32 bits."""
    bits = -(-bit_width(value.type) // 32) * 32
    whole, received = _to_bits(code, value, f"i{bits}"), code.constant(0, f"i{bits}")
    for shift in range(0, bits, 32):
        word = code.cast("arith.trunci", code.binary("shrui", whole, shift), "i32")
        everyone, *others = (code.constant(n, "i32") for n in (-1, distance, WARP - 1))
        shuffle = "nvvm.shfl.sync bfly $0, $1, $2, $3 : i32 -> i32"
        word = code.value("i32", shuffle, everyone, word, *others)
        word = code.binary("shli", code.cast("arith.extui", word, received.type), shift)
        received = code.binary("ori", received, word)
    return _from_bits(code, received, value.type)
