"""Gives each long row of a sparse matrix to the whole warp of the thread that has it."""

from __future__ import annotations

from scons_mlir.backends.cuda.code import WARP, Code
from scons_mlir.backends.cuda.lanes import exchange
from scons_mlir.backends.grid import Grid
from scons_mlir.ir import Number, Op, Value
from scons_mlir.sparse.encoding import SPARSE

#: In entries. A shorter row costs its own thread less than the shuffles would.
_LONG = 32


class LongRows:
    def __init__(self, grid: Grid, loop: Op) -> None:
        self.grid, self.loop = grid, loop
        place = grid.work.index(loop)
        self.before, self.after = grid.work[:place], grid.work[place + 1 :]

    @staticmethod
    def find(grid: Grid) -> LongRows | None:
        """In a product with a matrix, a warp's threads already read one row together."""
        loops = [op for op in grid.work if op.name == "scf.parallel" and SPARSE in op.attributes]
        if len(grid.sizes) != 1 or len(loops) != 1 or len(loops[0].results) != 1:
            return None
        rows = LongRows(grid, loops[0])
        return None if any(op.regions or not op.results for op in rows.before) else rows

    def write(self, code: Code, first: Number, end: Number) -> None:
        """Spare threads repeat the last row, so that they can help, and store nothing."""
        point, lane = first + code.thread(), code.thread() % WARP
        own = self._begin(code, point.at_most(end - 1))
        lower, upper, _, start = (code.number(own.get(v, v)) for v in self.loop.operands)
        is_long = code.number(_LONG).below(upper - lower)
        total = self._sum(code, own, lower, is_long.choose(lower, upper), 1, start)

        ballot = "nvvm.vote.sync ballot $0, $1 -> i32"
        waiting = code.value("i32", ballot, code.constant(-1, "i32"), is_long & point.below(end))
        carried = [waiting, total.value]
        with code.each(0, _count_bits(code.number(waiting)), carried=carried, unroll=1):
            left, total = map(code.number, carried)
            owner = _count_bits(~left & (left - 1))
            shared = self._shared_sum(code, point - lane + owner, lane)
            total = lane.equals(owner).choose(total + shared, total)
            carried[:] = (left & (left - 1)).value, total.value
        own[self.loop.result] = carried[1]
        with code.only_if(point.below(end)):
            code.ops += [op.clone(own) for op in self.after]

    def _begin(self, code: Code, point: Number) -> dict[Value, Value]:
        assert self.grid.loop
        renamed = {self.grid.loop.body.arguments[0]: point.value}
        code.ops += [op.clone(renamed) for op in self.before]
        return renamed

    def _shared_sum(self, code: Code, point: Number, lane: Number) -> Number:
        theirs = self._begin(code, point)
        lower, upper, _, start = (code.number(theirs.get(v, v)) for v in self.loop.operands)
        total = self._sum(code, theirs, lower + lane, upper, WARP, start.like(0))
        for bit in range(WARP.bit_length() - 1):
            total += exchange(code, total.value, 1 << bit)
        return total

    def _sum(
        self,
        code: Code,
        renamed: dict[Value, Value],
        lower: Number,
        upper: Number,
        step: int,
        start: Number,
    ) -> Number:
        loop = self.loop.clone(dict(renamed))
        loop.operands = [each.value for each in (lower, upper, code.number(step), start)]
        return code.number(code.add(loop).result)


def _count_bits(mask: Number) -> Number:
    count = mask.build.make("llvm.intr.ctpop", mask.type, mask)
    return mask.build.number(count).cast("index_cast", "index")
