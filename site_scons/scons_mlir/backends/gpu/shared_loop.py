"""A reduction loop that a schedule has marked for neighbouring threads to share."""

import itertools
from typing import Self

from scons_mlir.backends.grid import Grid
from scons_mlir.errors import UserError
from scons_mlir.ir import Op, attributes

SHARED_BY = "scons_mlir.shared_by"


class SharedLoop:
    def __init__(self, grid: Grid, loop: Op, kernel: str) -> None:
        self.grid, self.loop, position = grid, loop, grid.work.index(loop)
        self.before, self.after = grid.work[:position], grid.work[position + 1 :]
        stores = (store for op in (*self.before, loop) for store in op.named("memref.store"))
        written = {store.operands[1] for store in stores}
        if len(written) != 1 or not written <= {op.result for op in grid.private}:
            raise UserError(f"{kernel}: a loop that threads share may write only its accumulator")
        self.accumulator = written.pop()
        #: The indices of its elements.
        self.places = [*itertools.product(*(range(n or 0) for n in self.accumulator.shaped.sizes))]
        given = attributes.read(loop.attributes.pop(SHARED_BY))
        #: The name of an arith op.
        self.combiner: str = given.pop("combiner").removeprefix("arith.")
        #: What the schedule has given: lanes, and whatever else its back end takes.
        self.numbers: dict[str, int] = given

    @classmethod
    def find(cls, grid: Grid, kernel: str) -> Self | None:
        return next((cls(grid, op, kernel) for op in grid.work if SHARED_BY in op.attributes), None)
