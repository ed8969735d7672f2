"""Shares a marked reduction loop between neighbouring invocations of a workgroup.

Each takes every n-th step into its own accumulator and leaves that in workgroup memory. After one
barrier, the first combines them and finishes the tile. Subgroup ops would need optional features.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass

from scons_mlir.backends.grid import SHARED_BY, Grid
from scons_mlir.backends.spirv.limits import WORKGROUP, WORKGROUP_MEMORY
from scons_mlir.errors import UserError
from scons_mlir.ir import Builder, Op, Shaped, Value, attributes
from scons_mlir.ir.syntax import read_dictionary, unquote
from scons_mlir.program.kernel import NEUTRAL


@dataclass(frozen=True)
class Lanes:
    before: list[Op]
    loop: Op
    after: list[Op]
    count: int
    combiner: str
    accumulator: Value

    @staticmethod
    def of(grid: Grid, kernel: str) -> Lanes | None:
        for position, loop in enumerate(grid.work):
            if mark := loop.attributes.pop(SHARED_BY, None):
                before, after = grid.work[:position], grid.work[position + 1 :]
                break
        else:
            return None
        given = read_dictionary(mark)[0]
        count = attributes.integer(given["lanes"])
        if count < 1 or WORKGROUP % count:
            raise UserError(f"{kernel}: lanes must divide the workgroup's {WORKGROUP}, not {count}")
        inside = (inner for op in [*before, loop] for inner in op.walk())
        written = {op.operands[1] for op in inside if op.name == "memref.store"}
        if len(written) != 1 or not written <= {op.result for op in grid.private}:
            raise UserError(f"{kernel}: a loop that lanes share may write only its accumulator")
        (accumulator,) = written
        if Shaped.of(accumulator.type).static_bytes * WORKGROUP > WORKGROUP_MEMORY:
            raise UserError(
                f"{kernel}: the lanes' tiles exceed the {WORKGROUP_MEMORY} bytes of workgroup "
                "memory that every device has. Make the tile smaller."
            )
        combiner = unquote(given["combiner"]).removeprefix("arith.")
        return Lanes(before, loop, after, count, combiner, accumulator)

    def share(self, invocation: Value, has_work: Value) -> list[Op]:
        """Every invocation must reach the barrier, so `has_work` guards only the finish."""
        shaped = Shaped.of(self.accumulator.type)
        build = Builder(list(self.before))
        places = [
            list(map(build.constant, indices))
            for indices in itertools.product(*(range(size or 0) for size in shaped.sizes))
        ]
        type = Shaped((*shaped.sizes, WORKGROUP), shaped.element).memref
        parts = build.add(Op("memref.alloc", results=[Value(type)])).result  # the workgroup's own
        lane = build.binary("remui", invocation, self.count)
        if self.combiner in NEUTRAL:
            neutral = build.constant(NEUTRAL[self.combiner], shaped.element)
            resets = [Op("memref.store", [neutral, self.accumulator, *at]) for at in places]
            build.when(build.compare("ne", lane, 0), resets)

        lower, upper, step = self.loop.operands
        first = build.binary("addi", lower, build.binary("muli", lane, step))
        self.loop.operands = [first, upper, build.binary("muli", step, self.count)]
        build.add(self.loop)
        for at in places:
            build.add(
                Op("memref.store", [_load(build, self.accumulator, *at), parts, *at, invocation])
            )
        build.add(Op("gpu.barrier"))

        def take_in(build: Builder, other: Value, _: list[Value]) -> list[Value]:
            for at in places:
                part = _load(build, parts, *at, build.binary("addi", invocation, other))
                total = build.binary(self.combiner, _load(build, self.accumulator, *at), part)
                build.add(Op("memref.store", [total, self.accumulator, *at]))
            return []

        finish = Builder()
        finish.loop(1, self.count, 1, take_in)
        finishes = build.binary("andi", has_work, build.compare("eq", lane, 0))
        build.when(finishes, [*finish.ops, *self.after])
        return build.ops


def _load(build: Builder, buffer: Value, *indices: Value) -> Value:
    element = Value(Shaped.of(buffer.type).element)
    return build.add(Op("memref.load", [buffer, *indices], [element])).result
