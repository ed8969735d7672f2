"""How four warps multiply two panels together with wgmma, which reads shared memory itself.

Its sums lie in the registers as those of mma.sync do, and so does a left factor that it takes from
there. It runs while the threads go on, until they wait for it.
"""

import itertools
from collections.abc import Sequence

from scons_mlir.backends.cuda.products.cores import TensorCores
from scons_mlir.backends.cuda.products.operands import pairs_of
from scons_mlir.backends.cuda.products.panel import STRIP
from scons_mlir.backends.cuda.tensor_cores import members, struct_of
from scons_mlir.ir import Value

#: Of eight rows, over which their chunks are permuted. A panel must start at a multiple of it.
SWIZZLED_BYTES = 8 * STRIP
_DEPTH, _ROWS = 16, 64  # of one instruction
_SWIZZLE_128 = 1 << 62

#: A descriptor, or four registers.
_Operand = list[Value]


class Warpgroups(TensorCores):
    def multiply(self, memories: Sequence[Value]) -> None:
        """Only starts the work. A wide factor's next columns are converted meanwhile."""
        steps = range(0, self.panels[0].depth, _DEPTH)
        for together in [[k] for k in steps] if self.panels[0].is_wide else [list(steps)]:
            operands = ([self._operands(n, memories[n], k) for n in (0, 1)] for k in together)
            self._start([pair for sides in operands for pair in pairs_of(*sides)])

    def publish(self) -> None:
        """Lets wgmma see what this thread has copied, after the next barrier."""
        self.code.assembly("fence.proxy.async.shared::cta;")

    def wait(self, unfinished: int) -> None:
        """For all but the last that were started."""
        self._with_sums(f"wgmma.wait_group.sync.aligned {unfinished};")

    def _operands(self, side: int, memory: Value, k: int) -> list[_Operand]:
        """One for each part."""
        code, panel = self.code, self.panels[side]
        if panel.is_wide:
            parts = self._read_parts(side, memory, k)
            return [[part[line, half] for half in (0, 1) for line in (0, 8)] for part in parts]
        line = code.number(0) if side else self.corner[0] // _ROWS * _ROWS
        address = code.number(code.cast("llvm.ptrtoint", memory, "i64"))
        # All are in units of 16 bytes: the start, and the ways to the next strip and eight rows.
        strides = (panel.depth * STRIP >> 4 << 16) + (SWIZZLED_BYTES >> 4 << 32)
        first = (address + code.as_i64(line * STRIP) >> 4) + (strides + _SWIZZLE_128)
        along = k * (panel.width if panel.along_k else STRIP)
        starts = range(along, along + panel.bytes, panel.bytes // panel.parts)
        return [[(first + (start >> 4)).value] for start in starts]

    def _start(self, pairs: Sequence[tuple[_Operand, _Operand]]) -> None:
        count = len(self.rows) * len(self.columns)
        numbers = itertools.count(2 * count)  # the sums come first, as results and as operands
        sums = ", ".join(f"${n}" for n in range(count))
        name = f"wgmma.mma_async.sync.aligned.m{_ROWS}n{self.shape[1]}k{_DEPTH}.f32"
        transposed = ", ".join(str(int(not p.along_k)) for p in self.panels if not p.is_wide)
        lines = ["wgmma.fence.sync.aligned;"]
        for pair in pairs:
            a, b = (", ".join(f"${next(numbers)}" for _ in operand) for operand in pair)
            a = f"{{{a}}}" if self.panels[0].is_wide else a
            operands = f"{{{sums}}}, {a}, {b}, 1, 1, 1, {transposed}"
            lines.append(f"{name}.{self.type}.{self.type} {operands};")
        lines.append("wgmma.commit_group.sync.aligned;")
        self._with_sums("\n\t".join(lines), *(x for a, b in pairs for x in (*a, *b)))

    def _with_sums(self, text: str, *operands: Value) -> None:
        code, sums = self.code, self._each_sum()
        places = [(r, c + n) for c in self.columns[::2] for r in self.rows for n in (0, 1)]
        constraints = ["=f"] * len(places) + [str(n) for n in range(len(places))]
        constraints += ["l" if operand.type == "i64" else "r" for operand in operands]
        given = [*(sums[place] for place in places), *operands]
        results = code.assembly(
            text, constraints, *given, type=struct_of(len(places), "f32")
        ).result
        self._set_sums(dict(zip(places, members(code, results, len(places), "f32"), strict=True)))
