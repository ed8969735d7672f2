"""Keeps integer divisions from trapping."""

from scons_mlir.analysis.ranges import Bounder, is_whole
from scons_mlir.ir import Builder, Op, rewrite
from scons_mlir.ir.arith import DIVISIONS, SIGNED_DIVISIONS
from scons_mlir.ir.types import bit_width

BY_ZERO = "an integer is divided by zero; check the inputs' values"


@rewrite(*DIVISIONS)
def defuse_divisions(build: Builder, op: Op) -> None:
    _defuse(build, op)


def guard_division(build: Builder, op: Op) -> None:
    """For one that is where an assert can be."""
    if is_whole(divisor := op.operands[1]):
        low, high = Bounder().of(divisor)
        if low <= 0 <= high:
            build.require(build.compare("ne", divisor, 0), BY_ZERO)
    _defuse(build, op)


def _defuse(build: Builder, op: Op) -> None:
    """It divides by 1 instead. For the least integer over -1, that gives the wrapped result."""
    if not is_whole(op.operands[1]) or op.result.type == "i1":
        return
    low, high = Bounder().of(op.operands[1])
    if low > 0 or high < -1:
        return
    dividend, divisor = op.operands
    traps = build.compare("eq", divisor, 0)
    if op.name in SIGNED_DIVISIONS:
        is_least = build.compare("eq", dividend, -(1 << bit_width(divisor.type) - 1))
        overflows = build.binary("andi", is_least, build.compare("eq", divisor, -1))
        traps = build.binary("ori", traps, overflows)
    op.operands[1] = build.select(traps, build.constant(1, divisor.type), divisor)
