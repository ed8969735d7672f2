"""Shares a marked reduction loop between neighbouring invocations of a workgroup.

Each takes every n-th step into its own accumulator and leaves that in workgroup memory. After one
barrier, the first combines them and finishes the tile. Subgroup ops would need optional features.
"""

from scons_mlir.analysis.generic import NEUTRAL
from scons_mlir.backends.gpu.shared_loop import SharedLoop
from scons_mlir.backends.grid import Grid
from scons_mlir.backends.spirv.limits import WORKGROUP, WORKGROUP_MEMORY
from scons_mlir.errors import UserError
from scons_mlir.ir import Builder, Op, Shaped, Value


class Lanes(SharedLoop):
    def __init__(self, grid: Grid, loop: Op, kernel: str) -> None:
        super().__init__(grid, loop, kernel)
        self.count = count = self.numbers["lanes"]
        if count < 1 or WORKGROUP % count:
            raise UserError(f"{kernel}: lanes must divide the workgroup's {WORKGROUP}, not {count}")
        if self.accumulator.shaped.static_bytes * WORKGROUP > WORKGROUP_MEMORY:
            raise UserError(
                f"{kernel}: the lanes' tiles exceed the {WORKGROUP_MEMORY} bytes of workgroup "
                "memory that every device has. Make the tile smaller."
            )

    def share(self, invocation: Value, has_work: Value) -> list[Op]:
        """Every invocation must reach the barrier, so `has_work` guards only the finish."""
        build, accumulator = Builder(self.before), self.accumulator
        places = [list(map(build.constant, indices)) for indices in self.places]
        type = Shaped((*accumulator.shaped.sizes, WORKGROUP), accumulator.element).memref
        parts = build.allocate(type)  # the workgroup's own
        lane = build.binary("remui", invocation, self.count)
        if self.combiner in NEUTRAL:
            neutral = build.constant(NEUTRAL[self.combiner], accumulator.element)
            resets = [Op("memref.store", [neutral, accumulator, *at]) for at in places]
            build.when(build.compare("ne", lane, 0), resets)

        lower, upper, step = self.loop.operands
        first = build.binary("addi", lower, build.binary("muli", lane, step))
        self.loop.operands = [first, upper, build.binary("muli", step, self.count)]
        build.add(self.loop)
        for at in places:
            build.store(build.load(accumulator, *at), parts, *at, invocation)
        build.add(Op("gpu.barrier"))

        with build.only_if(build.binary("andi", has_work, build.compare("eq", lane, 0))):
            with build.each(1, self.count) as other:
                for at in places:
                    part = build.load(parts, *at, build.number(invocation) + other)
                    total = build.binary(self.combiner, build.load(accumulator, *at), part)
                    build.store(total, accumulator, *at)
            build.ops += self.after
        return build.ops
