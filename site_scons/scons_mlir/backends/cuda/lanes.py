"""Shares a reduction loop between neighbouring threads, which no transform op of MLIR 21 does.

Each thread takes every n-th step into its own accumulator. Shuffles then combine those, through
shared memory where the group is wider than a warp, and the first thread finishes the tile.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field

from scons_mlir.backends.cuda.choice import WARP
from scons_mlir.backends.grid import Grid
from scons_mlir.errors import UserError
from scons_mlir.ir import Builder, Op, Shaped, Value
from scons_mlir.ir.syntax import read_dictionary, unquote
from scons_mlir.ir.types import bit_width

_SHARED_BY = "scons_mlir.shared_by"
#: The other combiners are idempotent: every thread may begin with the starting value itself.
_NEUTRAL = {"addf": "-0.0", "mulf": "1.0", "addi": "0", "muli": "1", "xori": "0"}


@dataclass
class SharedLoop:
    grid: Grid
    loop: Op
    lanes: int
    combiner: str
    accumulator: Value
    #: Shared memory that the kernel must declare.
    scratch: list[Value] = field(default_factory=list)

    @staticmethod
    def find(grid: Grid, kernel: str) -> SharedLoop | None:
        loop = next((op for op in grid.work if _SHARED_BY in op.attributes), None)
        if not loop:
            return None
        given = read_dictionary(loop.attributes.pop(_SHARED_BY) or "")[0]
        lanes = int(str(given["lanes"]).split()[0])
        before = grid.work[: grid.work.index(loop) + 1]
        written = {i.operands[1] for op in before for i in op.walk() if i.name == "memref.store"}
        if len(written) != 1 or not written <= {op.result for op in grid.private}:
            raise UserError(f"{kernel}: a loop that threads share may write only its accumulator")
        if lanes not in (2**power for power in range(11)):
            raise UserError(f"{kernel}: lanes must be a power of two up to 1024, not {lanes}")
        combiner = unquote(given["combiner"]).removeprefix("arith.")
        return SharedLoop(grid, loop, lanes, combiner, written.pop())

    def share(self, thread: Value) -> list[Op]:
        position = self.grid.work.index(self.loop)
        build = Builder(self.grid.work[:position])
        lane = build.binary("remui", thread, self.lanes)
        is_first = build.compare("eq", lane, 0)
        shaped = Shaped.of(self.accumulator.type)
        elements = [
            [self.accumulator, *map(build.constant, indices)]
            for indices in itertools.product(*(range(size or 0) for size in shaped.sizes))
        ]
        if self.combiner in _NEUTRAL:
            others = Builder()
            neutral = others.constant(_NEUTRAL[self.combiner], shaped.element)
            others.ops += [Op("memref.store", [neutral, *element]) for element in elements]
            build.when(build.compare("ne", lane, 0), others.ops)

        lower, upper, step = self.loop.operands
        lower = build.binary("addi", lower, build.binary("muli", lane, step))
        self.loop.operands = [lower, upper, build.binary("muli", step, self.lanes)]
        build.add(self.loop)

        for element in elements:
            total = self._across_warp(build, _load(build, element))
            if self.lanes > WARP:
                total = self._across_block(build, total, lane)
            build.add(Op("memref.store", [total, *element]))
        build.when(is_first, self.grid.work[position + 1 :])
        return build.ops

    def _across_warp(self, build: Builder, value: Value) -> Value:
        members = _members(build, min(self.lanes, WARP))
        distance = min(self.lanes, WARP) // 2
        while distance:
            value = build.binary(self.combiner, value, _exchange(build, value, distance, members))
            distance //= 2
        return value

    def _across_block(self, build: Builder, value: Value, lane: Value) -> Value:
        warps = self.lanes // WARP
        totals = Value(f"memref<{warps}x{value.type}, #gpu.address_space<workgroup>>")
        self.scratch.append(totals)
        store = Op("memref.store", [value, totals, build.binary("divui", lane, WARP)])
        build.when(build.compare("eq", build.binary("remui", lane, WARP), 0), [store])
        build.add(Op("gpu.barrier"))
        value = _load(build, [totals, build.constant(0)])
        for warp in range(1, warps):
            value = build.binary(self.combiner, value, _load(build, [totals, build.constant(warp)]))
        return value


def _load(build: Builder, element: list[Value]) -> Value:
    return build.add(Op("memref.load", element, [Value(Shaped.of(element[0].type).element)])).result


def _members(build: Builder, lanes: int) -> Value:
    """The mask of this thread's group. The other groups of its warp may have left already."""
    if lanes == WARP:
        return build.constant(-1, "i32")
    thread = build.cast("arith.index_cast", build.value("index", "gpu.thread_id x"), "i32")
    first = build.binary("andi", thread, WARP - lanes)
    return build.binary("shli", build.constant(2**lanes - 1, "i32"), first)


def _exchange(build: Builder, value: Value, distance: int, members: Value) -> Value:
    """The value of the thread whose number differs in this bit. A shuffle moves 32 bits."""
    bits = bit_width(value.type)
    convert = "arith.index_cast" if value.type == "index" else "arith.bitcast"
    wide = f"i{-(-bits // 32) * 32}"
    whole = build.cast("arith.extui", build.cast(convert, value, f"i{bits}"), wide)
    received = build.constant(0, wide)
    for shift in range(0, bits, 32):
        word = build.cast("arith.trunci", build.binary("shrui", whole, shift), "i32")
        operands = [members, word, build.constant(distance, "i32"), build.constant(WARP - 1, "i32")]
        word = build.value("i32", "nvvm.shfl.sync bfly $0, $1, $2, $3 : i32 -> i32", *operands)
        word = build.binary("shli", build.cast("arith.extui", word, wide), shift)
        received = build.binary("ori", received, word)
    return build.cast(convert, build.cast("arith.trunci", received, f"i{bits}"), value.type)
