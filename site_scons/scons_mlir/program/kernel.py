"""A kernel as schedules see it.

Its last op has the role "finish", and its parallel loops follow the result's axes. A reduction to
one result has two more ops before that, "start" and "reduce", with the same parallel loops and an
accumulator that never leaves the kernel. Reduction loops come last.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from scons_mlir.ir import Op, Shaped, Value, linalg
from scons_mlir.ir.syntax import unquote
from scons_mlir.ir.types import Extent

ROLE = "role"
#: On a buffer parameter: what its address is a multiple of on a device with its own allocations.
ALIGNMENT = "scons_mlir.alignment"
WIDEST_LOAD = 16  # bytes

#: What a size that is left to run time counts as, where a choice needs a number.
TYPICAL_SIZE = 256

_FREE_ORDER = {
    *("addf", "mulf", "maximumf", "minimumf", "maxnumf", "minnumf"),
    *("addi", "muli", "maxsi", "minsi", "maxui", "minui", "andi", "ori", "xori"),
}
#: The others are idempotent: every partial result may begin with the starting value itself.
NEUTRAL = {"addf": "-0.0", "mulf": "1.0", "addi": "0", "muli": "1", "xori": "0"}


def free_order_combiner(reduction: Op) -> Op | None:
    """The combiner, if the terms may be taken in any order.

    Sums in 16-bit floats keep theirs: another order changes them by far more than rounding.
    """
    combiner = linalg.combiner(reduction)
    if not combiner or combiner.name.removeprefix("arith.") not in _FREE_ORDER:
        return None
    rounds = combiner.name in ("arith.addf", "arith.mulf")
    return None if rounds and combiner.result.type not in ("f32", "f64") else combiner


@dataclass(frozen=True)
class Input:
    loops: set[int]
    #: The loop along which it is read at neighbouring addresses.
    contiguous: int | None
    width: int
    bytes: int


class Kernel:
    def __init__(self, function: Op) -> None:
        self.function = function
        self.name = function.symbol
        self.ops = {
            unquote(op.attributes[ROLE]): op for op in function.body.ops if ROLE in op.attributes
        }
        self.main = self.ops.get("reduce") or self.ops["finish"]
        self.sizes = linalg.loop_sizes(self.main)
        for loop in _open_loops(self.ops["finish"]):
            self.sizes[loop] = None  # tiling may take its size from that operand
        self.parallel = linalg.parallel_loops(self.main)
        self.reductions = linalg.reduction_loops(self.main)
        accesses = linalg.accesses(self.main)
        #: The largest first.
        self.inputs = sorted(
            (
                _describe(value, access)
                for value, access in zip(linalg.inputs(self.main), accesses, strict=False)
                if access.loops
            ),
            key=lambda input: -input.bytes,
        )
        #: Whether the points of its parallel loops write different elements.
        self.independent = all(
            access.is_permutation_of(self.parallel)
            for access in accesses[len(linalg.inputs(self.main)) :]
        )
        self.combiner = free_order_combiner(self.main) if "reduce" in self.ops else None

    def size(self, loop: int) -> int:
        return _typical(self.sizes[loop])

    def count(self, loops: list[int]) -> int:
        return math.prod(map(self.size, loops))

    def reusing(self, input: Input) -> list[int]:
        """The parallel loops that read the same elements of it again: M for B, N for A."""
        return [loop for loop in self.parallel if loop not in input.loops and self.size(loop) > 1]

    def divisor(self, loop: int, at_most: int) -> int:
        """The largest tile that leaves no remainder, so that its size is known when compiling."""
        size = self.sizes[loop]
        return max(tile for tile in range(1, at_most + 1) if size % tile == 0) if size else 1

    @property
    def description(self) -> str:
        """The start of its name: its kind, its loops' sizes and its result's element type."""
        sizes = "x".join("N" if size is None else str(size) for size in self.sizes)
        element = Shaped.of(self.ops["finish"].operands[-1].type).element
        return "_".join(filter(None, [self._kind, sizes, "".join(filter(str.isalnum, element))]))

    @property
    def _kind(self) -> str:
        if not self.reductions:
            if any(op.name == "tensor.extract" for op in self.main.walk()):
                return "gather"
            if self.main.name == "linalg.copy":
                return "copy"
            return "map" if self.inputs or len(self.main.body.ops) > 1 else "fill"
        if any(access.has_window for access in linalg.accesses(self.main)):
            return "window"
        reused = sum(bool(self.reusing(input)) for input in self.inputs)
        return (
            "reduce"
            if len(self.inputs) < 2 or not reused
            else "matvec"
            if reused == 1
            else "matmul"
        )


def _open_loops(op: Op) -> set[int]:
    """The loops whose size any one operand leaves to run time."""
    return {
        loop
        for value, access in zip(op.operands, linalg.accesses(op), strict=True)
        for axis, loop in enumerate(access.plain_loops)
        if loop is not None and Shaped.of(value.type).sizes[axis] is None
    }


def _typical(size: Extent) -> int:
    return TYPICAL_SIZE if size is None else size


def _describe(tensor: Value, access: linalg.Access) -> Input:
    opened = tensor.made_by("bufferization.to_tensor")
    shaped = Shaped.of((opened.operands[0] if opened else tensor).type)
    last_axis = access.axes[-1].loops
    return Input(
        access.loops,
        min(last_axis) if last_axis and shaped.strides[-1] == 1 else None,
        shaped.width,
        math.prod(map(_typical, shaped.sizes)) * shaped.width,
    )
