"""Keeps integer divisions from trapping."""

from scons_mlir.analysis.ranges import Bounder, is_whole
from scons_mlir.ir import Builder, Op, rewrite
from scons_mlir.ir.arith import DIVISIONS, SIGNED_DIVISIONS
from scons_mlir.ir.types import bit_width

BY_ZERO = "an integer is divided by zero; check the inputs' values"


def may_divide_by_zero(op: Op, bounds: Bounder) -> bool:
    if op.name not in DIVISIONS or not is_whole(op.operands[1]):
        return False
    low, high = bounds.of(op.operands[1])
    return low <= 0 <= high


@rewrite(*DIVISIONS)
def defuse_divisions(build: Builder, op: Op) -> None:
    _defuse(build, op)


def guard_division(build: Builder, op: Op) -> None:
    """For one that is where an assert can be."""
    if may_divide_by_zero(op, Bounder()):
        build.require(build.compare("ne", op.operands[1], 0), BY_ZERO)
    _defuse(build, op)


def _defuse(build: Builder, op: Op) -> None:
    """It divides by 1 instead. For the least integer over -1, that gives the wrapped result."""
    if not is_whole(op.operands[1]) or op.result.type == "i1":
        return
    low, high = Bounder().of(op.operands[1])
    if low > 0 or high < -1:
        return
    dividend, divisor = op.operands
    traps = build.number(build.compare("eq", divisor, 0))
    if op.name in SIGNED_DIVISIONS:
        is_least = build.compare("eq", dividend, -(1 << bit_width(divisor.type) - 1))
        traps |= build.number(is_least) & build.compare("eq", divisor, -1)
    op.operands[1] = build.select(traps, build.constant(1, divisor.type), divisor)
