"""What a schedule says about the registers of a CPU kernel."""

import math
from dataclasses import dataclass, field, fields

from scons_mlir.analysis.generic import Generic
from scons_mlir.analysis.kernel import ROLE
from scons_mlir.errors import UserError
from scons_mlir.ir import Op, attributes

#: On a kernel: a dictionary with the fields of a RegisterTile.
REGISTERS = "scons_mlir.registers"

_MOST = 64  # lanes, and accumulators


@dataclass(frozen=True)
class RegisterTile:
    """A few copies of a few vectors."""

    #: What vectors run along: a parallel loop, or a reduction whose lanes are combined at the end.
    loop: int
    lanes: int
    vectors: int = 1
    #: Parallel loops in which copies differ. Those of a group count as one loop, so that short
    #: ones leave few copies idle.
    groups: list[list[int]] = field(default_factory=list)
    copies: list[int] = field(default_factory=list)
    #: How many bytes ahead the largest input is fetched, where it is read once.
    ahead: int = 0
    #: Whether the part of that input that follows this tile's is fetched, where it is read often.
    fetch_next: bool = False
    #: Whether a product of pairs of bf16 uses AVX-512's instruction for that.
    bf16_dots: bool = False
    #: Whether `ahead` fetches into the first-level cache, and not the second.
    to_l1: bool = False
    #: Whether a product of words of small integers uses the instructions for that.
    integer_dots: bool = False
    #: Whether those include VNNI's dot product of bytes.
    vnni: bool = False

    @staticmethod
    def read(text: str, reduction: Generic) -> "RegisterTile":
        try:
            tile = RegisterTile(**attributes.read(text))
            fault = tile._fault(reduction)
        except (TypeError, ValueError, UserError):
            names = ", ".join(each.name for each in fields(RegisterTile))
            fault = f"takes numbers and lists of them for {names}"
        if fault:
            raise UserError(f"the register tile {fault}")
        return tile

    def _fault(self, reduction: Generic) -> str | None:
        grouped = [loop for group in self.groups for loop in group]
        others = set(reduction.parallel) - {self.loop}
        counts = [self.vectors, *self.copies]
        if not all(type(n) is int for n in (self.loop, self.lanes, self.ahead, *counts)):
            raise TypeError
        if not 0 <= self.loop < reduction.loop_count:
            return f"has no loop {self.loop}"
        if len(self.groups) != len(self.copies) or not all(self.groups):
            return "needs one number of copies for each group of loops"
        if len(set(grouped)) < len(grouped) or not others.issuperset(grouped):
            return f"can group only the loops {sorted(others)}, each once"
        if min(self.lanes, *counts) < 1 or max(self.lanes, math.prod(counts)) > _MOST:
            return f"takes from 1 to {_MOST} lanes, and as many vectors in all its copies"
        if self.loop in reduction.reductions and not reduction.free_order_combiner:
            return "must take its terms in order, so vectors cannot run along the reduction"
        return None


def check_tile(function: Op) -> None:
    for op in function.walk():
        if op.string(ROLE) == "reduce":
            RegisterTile.read(function.attributes[REGISTERS] or "", Generic(op))
            return
    raise UserError("a register tile is for a reduction to one result, and this kernel has none")
