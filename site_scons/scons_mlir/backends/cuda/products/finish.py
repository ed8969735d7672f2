"""From a tile's sums to its results.

They go by way of shared memory, so that one short loop reads and writes whole rows.
"""

import functools
import itertools
import math
import operator
from collections.abc import Sequence

from scons_mlir.analysis.generic import Generic
from scons_mlir.backends.cuda.code import Code, vector
from scons_mlir.backends.cuda.products.cores import Cores
from scons_mlir.backends.cuda.products.panel import CHUNK
from scons_mlir.backends.cuda.products.tiling import PADDING
from scons_mlir.backends.gpu.product import Product
from scons_mlir.ir import Number, Value
from scons_mlir.ir.builder import Index
from scons_mlir.ir.linalg import Access
from scons_mlir.ir.types import byte_width

#: The runs that a thread loads the operands of, such as a residual, before it stores any.
_RUNS_IN_FLIGHT = 8
#: Operands whose runs wait in registers.
_MOST_HELD = 2

#: What has been loaded for the arguments of an op's body.
_Known = dict[Value, Value]


class Finish:
    def __init__(
        self, code: Code, product: Product, sizes: Sequence[Number], cores: Cores, room: int
    ) -> None:
        """`sizes` are those of the loops, and `room` the shared memory that the sums may reuse."""
        self.code, self.product, self.sizes, self.cores = code, product, sizes, cores
        _, self.m, self.n, self.k = (code.total([sizes[n] for n in x]) for x in product.loops)
        self.tile, width = cores.tiling.tile, byte_width(product.summed)
        row_bytes = (self.tile[1] + PADDING) * width
        #: The rows that go through shared memory at a time: those of whole warps.
        self.rows = self.tile[0]
        while self.rows > cores.shape[0] and self.rows * row_bytes > room:
            self.rows //= 2
        self.shared_bytes = max(room, self.rows * row_bytes)
        self.run = math.gcd(CHUNK // width, product.kernel.sizes[product.right.loops[-1]] or 1)
        self.result = Generic(product.kernel.ops["finish"]).shaped[-1]

    def write(self, memory: Value, batch: Number, corner: Sequence[Number]) -> None:
        code, cores, rows = self.code, self.cores, self.rows
        height = self.tile[0] if self.m.is_multiple_of(self.tile[0]) else self.m - corner[0]
        with code.each(0, code.number(height).at_most(self.tile[0]), rows, unroll=1) as slab:
            first = corner[0] + slab, corner[1]
            code.barrier()
            with code.only_if((cores.corner[0] - slab).below(rows)):
                own, sums = self._place(memory, cores.own[0] - slab, cores.own[1]), []
                for row, column, values in cores.runs():
                    code.store_to(self._place(own, row, column), code.pack(values))
                    sums += values
                if max(panel.parts for panel in cores.panels) > 1:
                    self._mend(own, sums, batch, *map(operator.add, corner, cores.own))
            code.barrier()
            self._finish_slab(memory, batch, first)

    def _place(self, start: Value, row: Index, column: Index) -> Value:
        offset = self.code.number(row) * (self.tile[1] + PADDING) + column
        return self.code.at(start, offset, self.product.summed)

    def _mend(self, own: Value, sums: list[Value], batch: Number, m: Number, n: Number) -> None:
        """Sums again, term by term, what is not finite: split, an infinity gives NaN."""
        code, counts = self.code, [len(self.cores.rows), len(self.cores.columns) // 2, 2]
        is_spoiled = functools.reduce(operator.add, (code.number(x) * 0.0 for x in sums)).is_nan()
        with code.only_if(is_spoiled), code.each(0, len(sums), unroll=1) as number:
            down, across, neighbour = number.digits(counts)
            row, column = 8 * down, 8 * across + neighbour
            place = self._place(own, row, column)
            is_inside = (m + row).below(self.m) & (n + column).below(self.n)
            is_lost = (code.number(code.load_from(place, "f32")) * 0.0).is_nan()
            with code.only_if(is_inside & is_lost):
                total = [code.constant(0.0, "f32")]
                with code.each(0, self.k, carried=total, unroll=1) as k:
                    (indices,) = self._indices([batch, m + row, n + column, k], 1)
                    total[0] = self._evaluate("reduce", indices, total[0], {})
                code.store_to(place, total[0])

    def _finish_slab(self, memory: Value, batch: Number, first: Sequence[Number]) -> None:
        """Large operands are loaded some runs ahead: a store or a branch would hold a load back."""
        code, run, shape = self.code, self.run, [self.rows, self.tile[1] // self.run]
        turns, large = math.prod(shape) // code.threads, self._large_operands()
        together = math.gcd(turns, _RUNS_IN_FLIGHT) if large else 1
        held = {
            element: code.allocate(f"memref<{together}x{run}x{element.type}>", "memref.alloca")
            for element in large
        }

        def within_slab(turn: Number) -> tuple[Number, Number]:
            row, column = (turn * code.threads + code.thread()).digits(shape)
            return row, column * run

        with code.each(0, turns, together, unroll=1) as done:
            with code.each(0, together, unroll=together) as turn:
                m, n = map(operator.add, first, within_slab(done + turn))
                m = m if self.m.is_multiple_of(self.rows) else m.at_most(self.m - 1)
                n = n if self.n.is_multiple_of(self.tile[1]) else n.at_most(self.n - run)
                for lane, indices in enumerate(self._indices([batch, m, n], run)):
                    for element, operand in large.items():
                        loaded = code.load(*self._element(*operand, indices))
                        code.store(loaded, held[element], turn, lane)
            with code.each(0, together, unroll=together) as turn:
                row, column = within_slab(done + turn)
                m, n = first[0] + row, first[1] + column
                with code.only_if(m.below(self.m) & n.below(self.n)):
                    place = self._place(memory, row, column)
                    sums = code.unpack(code.load_from(place, vector(run, self.product.summed)))
                    known = [{x: code.load(held[x], turn, at) for x in held} for at in range(run)]
                    self._finish_run(sums, self._indices([batch, m, n], run), known)

    def _finish_run(
        self, sums: list[Value], points: list[list[Value]], known: list[_Known]
    ) -> None:
        results = []
        for total, indices, given in zip(sums, points, known, strict=True):
            start = self._evaluate("start", indices, total, given)
            total = self.product.sum_of(self.code, start, total)
            results.append(self._evaluate("finish", indices, total, given))
        # After all loads, so that those merge even if the result aliases them.
        for result, indices in zip(results, points, strict=True):
            self.code.store(result, *self._element(*self.result, indices))

    def _large_operands(self) -> dict[Value, tuple[Value, Access]]:
        """By their elements: those that vary along both M and N. A bias stays in the cache."""
        product, kernel, large = self.product, self.product.kernel, {}
        for generic in (Generic(kernel.ops[role]) for role in ("start", "finish")):
            for position, (value, access) in enumerate(generic.reads):
                varies = ({*access.loops} & {*x.loops} for x in (product.left, product.right))
                if value in kernel.buffers and generic.uses(position) and all(varies):
                    large[generic.op.body.arguments[position]] = value, access
        return dict(itertools.islice(large.items(), _MOST_HELD))

    def _indices(self, position: Sequence[Number], run: int) -> list[list[Value]]:
        """Of a run along N, from these places along the batch, M, N and perhaps K."""
        point: dict[int, Number] = {}
        for loops, index in zip(self.product.loops, position, strict=False):
            point.update(zip(loops, index.digits([self.sizes[n] for n in loops]), strict=True))
        last = self.product.right.loops[-1]
        return [
            [(point[loop] + (n if loop == last else 0)).value for loop in sorted(point)]
            for n in range(run)
        ]

    def _evaluate(
        self, role: str, indices: Sequence[Value], accumulator: Value, known: _Known
    ) -> Value:
        """What an op yields at one point."""
        op, values = self.product.kernel.ops[role], dict(known)
        generic = Generic(op)
        for position, element in enumerate(op.body.arguments):
            value = op.operands[position]
            if value not in self.product.kernel.buffers:
                values[element] = accumulator if value.is_shaped else value
            elif generic.uses(position) and element not in known:
                place = self._element(value, generic.accesses[position], indices)
                values[element] = self.code.load(*place)
        generic.inline(self.code, indices, values)
        (yielded,) = op.body.ops[-1].operands
        return values.get(yielded, yielded)

    def _element(self, tensor: Value, access: Access, indices: Sequence[Value]) -> list[Value]:
        """An operand's buffer, and where in it the op is at this point."""
        at = (self.code.affine(axis, dict(enumerate(indices))) for axis in access.axes)
        return [self.product.kernel.buffers[tensor].memref, *at]
