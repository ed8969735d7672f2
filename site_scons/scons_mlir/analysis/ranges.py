"""The least and the greatest value that the program's integer arithmetic can give.

Upstream's range analysis folds comparisons, but does not tell a rewrite how large a size can be.
"""

import functools
import itertools
import operator
from collections.abc import Mapping

from scons_mlir.ir import Op, Value, affine, attributes
from scons_mlir.ir.types import bit_width, is_signless

Bounds = tuple[int, int]

#: No axis of a tensor is longer, as no memory is so large.
LARGEST_SIZE = 2**48

_MONOTONIC = {"addi": operator.add, "subi": operator.sub, "muli": operator.mul}
_MONOTONIC |= {"minsi": min, "maxsi": max}
#: Any greater bound comes from LARGEST_SIZE.
_LARGEST_TILE = 2**24
_DEEPEST = 32  # ops


class Bounder:
    """Integers are signed, but an i1 is 0 or 1."""

    def __init__(self, assumed: Mapping[Value, Bounds] | None = None) -> None:
        self.assumed = assumed or {}
        self.of = functools.cache(self._of)

    def proves(self, condition: Value) -> bool:
        """A slice's check has the form `inside or size == 0`, so that case is taken apart."""
        either = condition.made_by("arith.ori")
        for side, other in itertools.permutations(either.operands) if either else ():
            if (test := side.made_by("arith.cmpi")) and attributes.predicate(test) == "eq":
                (low, high), number = map(self.of, test.operands)
                if number == (low, low) and low < high:
                    return Bounder({test.operands[0]: (low + 1, high)}).of(other) == (1, 1)
        return self.of(condition) == (1, 1)

    def _of(self, value: Value, depth: int = 0) -> Bounds:
        if value in self.assumed:
            return self.assumed[value]
        half = 2 ** (bit_width(value.type) - 1)
        least, greatest = (0, 1) if value.type == "i1" else (-half, half - 1)
        op = value.producer
        if op and op.name == "tensor.dim":
            return _size(op)
        integers = op and all(map(is_whole, op.operands)) and depth < _DEEPEST
        found = op and integers and _result(op, [self.of(v, depth + 1) for v in op.operands])
        return found if found and least <= found[0] and found[1] <= greatest else (least, greatest)


class _TileBounder(Bounder):
    """For a tile's size, also after lower-affine. It starts from loops' indices and sizes."""

    def _of(self, value: Value, depth: int = 0) -> Bounds:
        if value.type == "index" and (not value.producer or value.made_by("memref.dim")):
            return 0, LARGEST_SIZE
        op = value.made_by("affine.apply", "affine.min", "affine.max")
        if op and depth < _DEEPEST:
            ranges = [self._as_operand(operand, depth + 1) for operand in op.operands]
            results = affine.results_of(affine.without_symbols(op.properties["map"] or ""))
            found = [result.within(ranges) or (-LARGEST_SIZE, LARGEST_SIZE) for result in results]
            pick = max if op.name == "affine.max" else min
            return pick(low for low, _ in found), pick(high for _, high in found)
        if (rounded := _rounded_up(value)) is not None:
            dividend, by = rounded
            low, high = self.of(dividend, depth + 1)
            return -(-low // by), -(-high // by)
        return super()._of(value, depth)

    def _as_operand(self, value: Value, depth: int) -> Bounds:
        """What is left of a loop may come out negative, but then no tile is made of it."""
        low, high = self.of(value, depth)
        return max(low, 0) if value.made_by("affine.min") else low, high


def _rounded_up(value: Value) -> tuple[Value, int] | None:
    """The x and the n of a ceildiv: `x <= 0 ? -q : q + 1`, where q is `(-x or x - 1) / n`."""
    choice = value.made_by("arith.select")
    test = choice and choice.operands[0].made_by("arith.cmpi")
    plus = choice and choice.operands[2].made_by("arith.addi")
    quotient = plus and plus.operands[0].made_by("arith.divsi")
    if not (test and plus and quotient) or attributes.predicate(test) != "sle":
        return None
    either = quotient.operands[0].made_by("arith.select")
    by = attributes.constant_integer(quotient.operands[1]) or 0
    is_ceildiv = either and either.operands[0] is test.result and by > 0
    return (test.operands[0], by) if is_ceildiv else None


def greatest(size: Value) -> int | None:
    """Of a tile's size, which tiling computes from the least of a whole tile and what is left."""
    high = _TileBounder().of(size)[1]
    return high if high < _LARGEST_TILE else None


def is_whole(value: Value) -> bool:
    return value.type == "index" or is_signless(value.type)


def _size(query: Op) -> Bounds:
    axis = attributes.constant_integer(query.operands[1])
    size = None if axis is None else query.operands[0].shaped.sizes[axis]
    return (0, LARGEST_SIZE) if size is None else (size, size)


def _result(op: Op, operands: list[Bounds]) -> Bounds | None:
    name = op.name.removeprefix("arith.")
    natural = [bounds for bounds in operands if bounds[0] >= 0]
    is_flag = bool(op.operands) and op.operands[0].type == "i1"
    if name == "constant":
        number = attributes.integer(op.properties["value"])
        return number, number
    if name == "cmpi":
        return None if is_flag else _compare(attributes.predicate(op), *operands)
    if name == "select":
        return min(low for low, _ in operands[1:]), max(high for _, high in operands[1:])
    if is_flag:
        pick = {"andi": min, "ori": max}.get(name)
        return pick and (pick(low for low, _ in operands), pick(high for _, high in operands))
    if name in _MONOTONIC:
        corners = list(itertools.starmap(_MONOTONIC[name], itertools.product(*operands)))
        return min(corners), max(corners)
    if name in ("minui", "andi") and natural:
        return 0, min(high for _, high in natural)
    by_positive = len(operands) == 2 and operands[1][0] > 0
    if by_positive and (name == "remui" or (name == "remsi" and len(natural) == 2)):
        return 0, operands[1][1] - 1
    if by_positive and name in ("divui", "divsi", "floordivsi") and len(natural) == 2:
        return operands[0][0] // operands[1][1], operands[0][1] // operands[1][0]
    if name in ("index_cast", "extsi", "trunci") or (name in ("index_castui", "extui") and natural):
        return operands[0]
    return None


def _compare(predicate: str, left: Bounds, right: Bounds) -> Bounds | None:
    if predicate in ("eq", "ne") or (predicate[0] == "u" and min(left[0], right[0]) < 0):
        return None
    holds = getattr(operator, predicate[1:])
    outcomes = [int(holds(*pair)) for pair in itertools.product(left, right)]
    return min(outcomes), max(outcomes)
