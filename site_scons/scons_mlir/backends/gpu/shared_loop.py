"""A reduction loop that a schedule has marked for neighbouring threads to share."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

from scons_mlir.backends.grid import Grid
from scons_mlir.errors import UserError
from scons_mlir.ir import Op, Value, attributes

SHARED_BY = "scons_mlir.shared_by"


@dataclass
class SharedLoop:
    grid: Grid
    loop: Op
    accumulator: Value
    #: The name of an arith op.
    combiner: str
    #: What the schedule has given: lanes, and whatever else its back end takes.
    numbers: dict[str, int]

    @staticmethod
    def find(grid: Grid, kernel: str) -> SharedLoop | None:
        loop = next((op for op in grid.work if SHARED_BY in op.attributes), None)
        if not loop:
            return None
        given = attributes.read(loop.attributes.pop(SHARED_BY))
        up_to_it = grid.work[: grid.work.index(loop) + 1]
        written = {store.operands[1] for op in up_to_it for store in op.named("memref.store")}
        if len(written) != 1 or not written <= {op.result for op in grid.private}:
            raise UserError(f"{kernel}: a loop that threads share may write only its accumulator")
        combiner = given.pop("combiner").removeprefix("arith.")
        return SharedLoop(grid, loop, written.pop(), combiner, given)

    @property
    def before(self) -> list[Op]:
        return self.grid.work[: self.grid.work.index(self.loop)]

    @property
    def after(self) -> list[Op]:
        return self.grid.work[self.grid.work.index(self.loop) + 1 :]

    @property
    def element(self) -> str:
        return self.accumulator.element

    @property
    def places(self) -> list[tuple[int, ...]]:
        """The indices of the accumulator's elements."""
        sizes = self.accumulator.shaped.sizes
        return list(itertools.product(*(range(size or 0) for size in sizes)))
