"""Shares a marked reduction loop between neighbouring invocations of a workgroup.

Each takes every n-th step into its own accumulator and leaves that in workgroup memory. After one
barrier, the first combines them and finishes the tile. Subgroup ops would need optional features.
"""

from __future__ import annotations

from dataclasses import dataclass

from scons_mlir.analysis.generic import NEUTRAL
from scons_mlir.backends.gpu.shared_loop import SharedLoop
from scons_mlir.backends.grid import Grid
from scons_mlir.backends.spirv.limits import WORKGROUP, WORKGROUP_MEMORY
from scons_mlir.errors import UserError
from scons_mlir.ir import Builder, Op, Shaped, Value


@dataclass(frozen=True)
class Lanes:
    shared: SharedLoop
    count: int

    @staticmethod
    def of(grid: Grid, kernel: str) -> Lanes | None:
        if not (shared := SharedLoop.find(grid, kernel)):
            return None
        count = shared.numbers["lanes"]
        if count < 1 or WORKGROUP % count:
            raise UserError(f"{kernel}: lanes must divide the workgroup's {WORKGROUP}, not {count}")
        if shared.accumulator.shaped.static_bytes * WORKGROUP > WORKGROUP_MEMORY:
            raise UserError(
                f"{kernel}: the lanes' tiles exceed the {WORKGROUP_MEMORY} bytes of workgroup "
                "memory that every device has. Make the tile smaller."
            )
        return Lanes(shared, count)

    def share(self, invocation: Value, has_work: Value) -> list[Op]:
        """Every invocation must reach the barrier, so `has_work` guards only the finish."""
        shared, accumulator = self.shared, self.shared.accumulator
        build = Builder(shared.before)
        places = [list(map(build.constant, indices)) for indices in shared.places]
        type = Shaped((*accumulator.shaped.sizes, WORKGROUP), shared.element).memref
        parts = build.make("memref.alloc", type)  # the workgroup's own
        lane = build.binary("remui", invocation, self.count)
        if shared.combiner in NEUTRAL:
            neutral = build.constant(NEUTRAL[shared.combiner], shared.element)
            resets = [Op("memref.store", [neutral, accumulator, *at]) for at in places]
            build.when(build.compare("ne", lane, 0), resets)

        lower, upper, step = shared.loop.operands
        first = build.binary("addi", lower, build.binary("muli", lane, step))
        shared.loop.operands = [first, upper, build.binary("muli", step, self.count)]
        build.add(shared.loop)
        for at in places:
            build.store(build.load(accumulator, *at), parts, *at, invocation)
        build.add(Op("gpu.barrier"))

        def take_in(build: Builder, other: Value, _: list[Value]) -> list[Value]:
            for at in places:
                part = build.load(parts, *at, build.binary("addi", invocation, other))
                total = build.binary(shared.combiner, build.load(accumulator, *at), part)
                build.store(total, accumulator, *at)
            return []

        finish = Builder()
        finish.loop(1, self.count, 1, take_in)
        finishes = build.binary("andi", has_work, build.compare("eq", lane, 0))
        build.when(finishes, [*finish.ops, *shared.after])
        return build.ops
