"""Values with Python's operators, so that a formula reads as one. Each operator adds an op."""

from __future__ import annotations

import math
import operator
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from scons_mlir.ir.model import Value
from scons_mlir.ir.types import bit_width, byte_width, is_float, signless
from scons_mlir.system.declarations import DeclarationError

if TYPE_CHECKING:
    from scons_mlir.ir.builder import Builder


class Format(NamedTuple):
    #: The bits of a mantissa that are stored.
    mantissa: int
    bias: int


_FORMATS = {"f32": Format(23, 127), "f64": Format(52, 1023)}


def float_literal(number: float, type: str) -> str:
    """MLIR reads no `1e-05` or `2` as a float, and infinities and NaN only as bits."""
    if math.isfinite(number) and type not in _FORMATS:
        return f"{number:.17e}"
    packed = struct.pack({"f16": ">e", "f64": ">d"}.get(type, ">f"), number)
    return "0x" + packed[: byte_width(type)].hex().upper()


#: For indices: what an op gives where both are known, and the right operand that changes nothing.
_FOLDS: dict[str, tuple[Callable[[int, int], int], int | None]] = {
    "addi": (operator.add, 0),
    "subi": (operator.sub, 0),
    "muli": (operator.mul, 1),
    "divui": (operator.floordiv, 1),
    "remui": (operator.mod, None),
    "xori": (operator.xor, 0),
    "minui": (min, None),
    "maxui": (max, None),
}


def _operator(on_floats: str, on_integers: str, *, swapped: bool = False) -> _Operator:
    def apply(self: Number, other: Operand) -> Number:
        left, right = (self.like(other), self) if swapped else (self, self.like(other))
        name = on_floats if self.is_float else on_integers
        if not name:
            raise DeclarationError(f"this operator takes integers, and the Number is {self.type}")
        folded = _fold(name, left, right) if name in _FOLDS else None
        return left.apply(f"arith.{name}", right) if folded is None else folded

    return apply


def _fold(name: str, left: Number, right: Number) -> Number | None:
    compute, neutral = _FOLDS[name]
    if left.known is not None and right.known is not None:
        return left.like(compute(left.known, right.known))
    has_zero_factor = name == "muli" and 0 in (left.known, right.known)
    if has_zero_factor or (name, right.known) == ("remui", 1):
        return left.like(0)
    if (name, left.known) == ("addi", 0):
        return right
    return left if neutral is not None and right.known == neutral else None


def _comparison(on_floats: str, on_integers: str) -> _Operator:
    def apply(self: Number, other: Operand) -> Number:
        predicate = on_floats if self.is_float else on_integers
        return self._new(self.build.compare(predicate, self.value, self.like(other).value))

    return apply


@dataclass(frozen=True, eq=False)
class Number:
    """`<` and `/` take integers as signed, and `below`, `//`, `%` and `>>` as unsigned."""

    build: Builder
    #: An index stays a Python int for as long as it is known.
    held: Value | int
    #: Whether its products and sums, and those of its results, may be fused.
    contracts: bool = False

    __add__ = __radd__ = _operator("addf", "addi")
    __mul__ = __rmul__ = _operator("mulf", "muli")
    __sub__, __rsub__ = _operator("subf", "subi"), _operator("subf", "subi", swapped=True)
    __truediv__, __rtruediv__ = _operator("divf", "divsi"), _operator("divf", "divsi", swapped=True)
    __and__, __or__, __xor__ = (_operator("", name) for name in ("andi", "ori", "xori"))
    __lshift__, __rshift__, __mod__ = (_operator("", name) for name in ("shli", "shrui", "remui"))
    __floordiv__, at_most, at_least = (_operator("", name) for name in ("divui", "minui", "maxui"))
    __lt__, __le__ = _comparison("olt", "slt"), _comparison("ole", "sle")
    __gt__, __ge__ = _comparison("ogt", "sgt"), _comparison("oge", "sge")
    equals, below = _comparison("oeq", "eq"), _comparison("olt", "ult")

    def __neg__(self) -> Number:
        return self.apply("arith.negf") if self.is_float else 0 - self

    def __abs__(self) -> Number:
        return self.apply("math.absf") if self.is_float else (self < 0).choose(-self, self)

    def __invert__(self) -> Number:
        return self ^ -1

    def __bool__(self) -> bool:
        raise DeclarationError("a Number is not known until run time. Use choose().")

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Number | Value | int | float):
            raise DeclarationError("a Number is not known until run time. Use equals().")
        return False

    __hash__ = object.__hash__

    @property
    def known(self) -> int | None:
        return self.held if isinstance(self.held, int) else None

    @property
    def value(self) -> Value:
        return self.build.index(self.held)

    @property
    def type(self) -> str:
        return "index" if isinstance(self.held, int) else self.held.type

    @property
    def is_float(self) -> bool:
        return is_float(self.type)

    @property
    def format(self) -> Format:
        return _FORMATS[self.type]

    @property
    def width(self) -> int:
        return bit_width(self.type)

    def like(self, number: Operand) -> Number:
        """A Python number becomes a constant of this one's type."""
        if isinstance(number, Number | Value):
            return self._new(self.build.number(number).held)
        if self.is_float:
            return self._new(self.build.constant(number, self.type))
        if number % 1:
            raise DeclarationError(f"{number} is no {self.type}. Cast the Number to a float first.")
        whole = int(number)
        return self._new(whole if self.type == "index" else self.build.constant(whole, self.type))

    def apply(self, name: str, *others: Operand) -> Number:
        operands = [self.value, *(self.like(other).value for other in others)]
        may_fuse = self.contracts and self.is_float
        flags = {"fastmath": "#arith.fastmath<contract>"} if may_fuse else {}
        return self._new(self.build.make(name, self.type, *operands, **flags))

    def pieces_of(self, size: Operand) -> Number:
        """Division, rounded up."""
        return (self + (self.like(size) - 1)) // size

    def is_multiple_of(self, factor: int) -> bool:
        return factor == 1 or (self.known is not None and self.known % factor == 0)

    def digits(self, sizes: Sequence[Operand]) -> list[Number]:
        """The indices of this position among nested loops of these sizes."""
        rest, digits = self, []
        for size in reversed(sizes[1:]):
            digits.append(rest % size)
            rest //= size
        return [rest, *reversed(digits)] if sizes else []

    def cast(self, name: str, type: str) -> Number:
        return self._new(self.build.cast(f"arith.{name}", self.value, type))

    def resized(self, type: str, *, signed: bool = True) -> Number:
        """An integer, in another width."""
        widening = "extsi" if signed else "extui"
        return self.cast("trunci" if bit_width(type) < self.width else widening, type)

    def bits(self, type: str = "") -> Number:
        """As an integer of its width, or with zeros in front as one of this type."""
        return self._same_bits(f"i{self.width}").resized(type or f"i{self.width}", signed=False)

    def from_bits(self, type: str) -> Number:
        """The number of that type which its last bits spell."""
        return self.resized(f"i{bit_width(type)}")._same_bits(type)

    def as_float(self) -> Number:
        return self.cast("bitcast", f"f{self.width}")

    def is_nan(self) -> Number:
        return self._new(self.build.compare("uno", self.value, self.value))

    def choose(self, chosen: Operand, otherwise: Operand) -> Number:
        """By this condition. One of the two gives the type."""
        typed = chosen if isinstance(chosen, Number) else otherwise
        if isinstance(typed, int | float):
            typed = chosen
        if isinstance(typed, int | float):
            raise DeclarationError("choose() needs a type. Make one side with build.constant().")
        typed = self.build.number(typed)
        values = typed.like(chosen).value, typed.like(otherwise).value
        return self._new(self.build.select(self.value, *values))

    def clamped(self, low: float, high: float) -> Number:
        """NaN gives `low`."""
        return (self > low).choose((self < high).choose(self, high), low)

    def with_sign_of(self, other: Number) -> Number:
        return (abs(self).bits() | (other.bits() & -(1 << self.width - 1))).as_float()

    def polynomial(self, coefficients: Sequence[float]) -> Number:
        """The constant term comes first."""
        total = self.like(coefficients[-1])
        for coefficient in reversed(coefficients[:-1]):
            total = total * self + coefficient
        return total

    def times(self, step: Callable[..., Sequence[Number]], *start: Number) -> list[Number]:
        """Applies `step` to its own results, as often as this integer says."""
        count, carried = self.cast("index_cast", "index"), [number.value for number in start]
        with self.build.each(0, count, carried=carried):
            carried[:] = (number.value for number in step(*map(self._new, carried)))
        return list(map(self._new, carried))

    def _same_bits(self, type: str) -> Number:
        name = "arith.index_cast" if "index" in (self.type, type) else "arith.bitcast"
        has_sign = (signless(self.type), signless(type)) != (self.type, type)
        name = "builtin.unrealized_conversion_cast" if has_sign else name
        return self._new(self.build.cast(name, self.value, type))

    def _new(self, held: Value | int) -> Number:
        return Number(self.build, held, self.contracts)


Operand = Number | Value | float
_Operator = Callable[[Number, Operand], Number]
