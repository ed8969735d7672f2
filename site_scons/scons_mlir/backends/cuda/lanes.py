"""Shares a reduction loop between threads, which no transform op of MLIR 21 does.

Each lane takes every n-th step into its own accumulator. Shuffles combine those within a warp,
shared memory within a block, and a handover between blocks. The first lane finishes the tile.
"""

from collections.abc import Sequence

from scons_mlir.analysis.generic import NEUTRAL
from scons_mlir.backends.cuda.code import WARP, Code
from scons_mlir.backends.cuda.handover import comes_last
from scons_mlir.backends.gpu.shared_loop import SharedLoop
from scons_mlir.backends.grid import Grid
from scons_mlir.errors import UserError
from scons_mlir.ir import Number, Op, Value, attributes
from scons_mlir.ir.types import bit_width, byte_width

#: The steps that each lane has at least, before a row sized at run time takes another block.
_STEPS_FOR_A_BLOCK = 16
_LARGEST_BLOCK = 1024


class Lanes(SharedLoop):
    def __init__(self, grid: Grid, loop: Op, kernel: str) -> None:
        super().__init__(grid, loop, kernel)
        #: The threads of one block that share a tile.
        self.lanes = self.numbers.get("lanes", 1)
        #: This many neighbouring threads take neighbouring tiles, and the lanes lie that far apart.
        self.across = self.numbers.get("across", 1)
        #: The blocks that share a tile.
        self.blocks = self.numbers.get("blocks", 1)
        #: The steps whose loads are in flight together. 0 leaves it to LLVM.
        self.unroll = self.numbers.get("unroll", 0)
        if fault := self._fault():
            raise UserError(f"{kernel}: {fault}")
        #: The neighbouring threads that work together.
        self.threads = self.lanes * self.across
        self._stored = f"i{8 * self.accumulator.shaped.width}"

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

    def parts(self, code: Code, upper: Value | int) -> Number:
        """The blocks that a tile takes, given the loop's upper bound."""
        length, step = code.number(upper), code.number(self.loop.operands[2]).known
        if self.blocks == 1 or length.known is not None or not step:
            return code.number(self.blocks)
        return (length // (step * self.lanes * _STEPS_FOR_A_BLOCK)).at_least(1).at_most(self.blocks)

    def write(
        self, code: Code, first: Number, end: Number, part: Number, parts: Number, full: bool
    ) -> None:
        """A block's tiles, from `first`. Unless it is `full`, some lie at or past `end`."""
        thread = code.thread()
        own = thread // self.threads * self.across + thread % self.across
        point, lane = first + own, thread // self.across % self.lanes
        active = None if full else point.below(end)
        # Spare threads still shuffle and wait with the rest, unless their whole warp is spare.
        warp_has_work = None
        if not full and self.threads <= WARP and self.blocks == 1:
            warp_has_work = (first + thread // WARP * (WARP // self.lanes)).below(end)
        with code.only_if(warp_has_work):
            tile = point if full else point.at_most(end - 1)
            code.ops += self.grid.at(tile.value, self.grid.work)[: -1 - len(self.after)]
            turn = part * self.lanes + lane
            if self.combiner in NEUTRAL:
                with code.only_if(code.number(0).below(turn)):
                    self._write_all(code, self._neutral(code))
            with code.only_if(active):
                self._take_turns(code, turn, parts * self.lanes)
            self._combine(code, lane)

            is_last = None
            if self.blocks > 1:
                is_last = self._hand_over(code, first, own, lane, part, parts)
            with code.only_if(is_last):
                if is_last:
                    self._combine(code, lane)
                with code.only_if(active), code.only_if(lane.equals(0)):
                    code.ops += self.after

    def _take_turns(self, code: Code, turn: Number, turns: Number) -> None:
        """First the rounds in which every lane has a whole step, and then the rest."""
        lower, upper, step = map(code.number, self.loop.operands)
        rounds = (upper - lower) // (step * turns)
        with code.each(0, rounds, unroll=self.unroll) as round:
            self._step(code, lower + (round * turns + turn) * step, whole=step)
        stride = (turns.known or 0) * (step.known or 0)
        if not (stride and (upper - lower).is_multiple_of(stride)):
            last = lower + (rounds * turns + turn) * step
            with code.only_if(last.below(upper)):
                self._step(code, last)

    def _step(self, code: Code, position: Number, whole: Number | None = None) -> None:
        index = self.loop.body.arguments[0]
        renamed = {index: position.value}
        for op in self.loop.body.ops[:-1]:
            limits = attributes.constant_limits(op.result) if op.name == "affine.min" else []
            if whole is not None and index in op.operands and whole.known in limits:
                renamed[op.result] = whole.value
            else:
                code.add(op.clone(renamed))

    def _combine(self, code: Code, lane: Number) -> None:
        """Afterwards the first lane's accumulator holds the total of the block's lanes."""
        values = self._read_all(code)
        distance = min(self.threads, WARP) // 2
        while distance >= self.across:
            values = self._fold(code, values, [exchange(code, v, distance) for v in values])
            distance //= 2
        self._write_all(code, values)
        if self.threads <= WARP:
            return
        thread, columns = code.thread(), code.threads // WARP * self.across
        totals = code.shared_memory(len(values) * columns * byte_width(self._stored))
        column = thread // WARP * self.across + thread % self.across
        code.barrier()  # an earlier round may still be reading
        with code.only_if((thread % WARP).below(self.across)):
            self._leave(code, totals, column, columns)
        code.barrier()
        with code.only_if(lane.equals(0)), code.each(1, self.threads // WARP) as warp:
            theirs = self._fetch(code, totals, column + warp * self.across, columns)
            self._write_all(code, self._fold(code, self._read_all(code), theirs))

    def _hand_over(
        self, code: Code, first: Number, own: Number, lane: Number, part: Number, parts: Number
    ) -> Value:
        """Whether this block is the last. Its lanes then hold the parts of all blocks."""
        tiles = code.threads // self.lanes
        groups = -(-(self.grid.static_count or 0) // tiles)
        columns = groups * self.blocks * tiles
        memory = code.global_memory(len(self.places) * columns * byte_width(self._stored))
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

    def _neutral(self, code: Code) -> list[Value]:
        return [code.constant(NEUTRAL[self.combiner], self.accumulator.element)] * len(self.places)

    def _fold(self, code: Code, ours: Sequence[Value], theirs: Sequence[Value]) -> list[Value]:
        return [code.binary(self.combiner, *pair) for pair in zip(ours, theirs, strict=True)]

    def _read_all(self, code: Code) -> list[Value]:
        return [code.load(self.accumulator, *at) for at in self.places]

    def _write_all(self, code: Code, values: Sequence[Value]) -> None:
        for value, at in zip(values, self.places, strict=True):
            code.store(value, self.accumulator, *at)

    def _leave(self, code: Code, memory: Value, column: Number, columns: int) -> None:
        """Stores the accumulator as a column of a table that has a row for each element."""
        for row, value in enumerate(self._read_all(code)):
            place = code.at(memory, column + row * columns, self._stored)
            code.store_to(place, Number(code, value).bits(self._stored).value)

    def _fetch(self, code: Code, memory: Value, column: Number, columns: int) -> list[Value]:
        rows = range(len(self.places))
        places = (code.at(memory, column + row * columns, self._stored) for row in rows)
        loaded = [code.load_from(place, self._stored, volatile=True) for place in places]
        return [code.number(bits).from_bits(self.accumulator.element).value for bits in loaded]


def exchange(code: Code, value: Value, distance: int) -> Value:
    """The value of the thread whose number differs in this bit. A shuffle moves 32 bits."""
    bits = -(-bit_width(value.type) // 32) * 32
    whole = Number(code, value).bits(f"i{bits}")
    received = whole.like(0)
    for shift in range(0, bits, 32):
        word = (whole >> shift).resized("i32").value
        everyone, *others = (code.constant(n, "i32") for n in (-1, distance, WARP - 1))
        shuffle = "nvvm.shfl.sync bfly $0, $1, $2, $3 : i32 -> i32"
        theirs = Number(code, code.value("i32", shuffle, everyone, word, *others))
        received |= theirs.resized(whole.type, signed=False) << shift
    return received.from_bits(value.type).value
