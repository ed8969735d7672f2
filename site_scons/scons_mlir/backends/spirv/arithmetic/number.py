"""Values with Python's operators, so that a formula reads as one. Each operator adds an op."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from scons_mlir.ir import Builder, Op, Value
from scons_mlir.ir.types import bit_width


@dataclass(frozen=True)
class Format:
    #: The bits of a mantissa that are stored.
    mantissa: int
    bias: int
    struct_code: str

    def encode(self, number: float) -> str:
        return "0x" + struct.pack(f">{self.struct_code}", number).hex().upper()

    def rounded(self, number: float) -> float:
        return float(struct.unpack(self.struct_code, struct.pack(self.struct_code, number))[0])


FORMATS = {"f32": Format(23, 127, "f"), "f64": Format(52, 1023, "d")}


def _operator(on_floats: str, on_integers: str, *, swapped: bool = False) -> _Operator:
    def apply(self: Number, other: Operand) -> Number:
        left, right = (self.like(other), self) if swapped else (self, self.like(other))
        return left.apply(f"arith.{on_floats if self.is_float else on_integers}", right)

    return apply


def _comparison(on_floats: str, on_integers: str) -> _Operator:
    def apply(self: Number, other: Operand) -> Number:
        op = f"cmpf {on_floats}" if self.is_float else f"cmpi {on_integers}"
        operands = self.value, self.like(other).value
        return self._new(self.build.value("i1", f"arith.{op}, $0, $1 : {self.type}", *operands))

    return apply


@dataclass(frozen=True)
class Number:
    """Integers compare and divide as signed, and `>>` fills with zeros."""

    build: Builder
    value: Value

    __add__ = __radd__ = _operator("addf", "addi")
    __mul__ = __rmul__ = _operator("mulf", "muli")
    __sub__, __rsub__ = _operator("subf", "subi"), _operator("subf", "subi", swapped=True)
    __truediv__, __rtruediv__ = _operator("divf", "divsi"), _operator("divf", "divsi", swapped=True)
    __and__, __or__, __xor__ = (_operator("", name) for name in ("andi", "ori", "xori"))
    __lshift__, __rshift__, __mod__ = (_operator("", name) for name in ("shli", "shrui", "remui"))
    __lt__, __le__ = _comparison("olt", "slt"), _comparison("ole", "sle")
    __gt__, __ge__ = _comparison("ogt", "sgt"), _comparison("oge", "sge")
    equals = _comparison("oeq", "eq")

    def __neg__(self) -> Number:
        return self.apply("arith.negf") if self.is_float else 0 - self

    def __abs__(self) -> Number:
        return self.apply("math.absf") if self.is_float else (self < 0).choose(-self, self)

    def __invert__(self) -> Number:
        return self ^ -1

    def __bool__(self) -> bool:
        raise TypeError("a kernel's value is not known yet; use choose()")

    @property
    def type(self) -> str:
        return self.value.type

    @property
    def is_float(self) -> bool:
        return self.type in FORMATS

    @property
    def format(self) -> Format:
        return FORMATS[self.type]

    @property
    def width(self) -> int:
        return bit_width(self.type)

    def like(self, number: Operand) -> Number:
        """A constant of this one's type. A Number stays as it is."""
        if isinstance(number, Number):
            return number
        literal = self.format.encode(number) if self.is_float else int(number)
        return self._new(self.build.constant(literal, self.type))

    def apply(self, name: str, *others: Operand) -> Number:
        operands = [self.value, *(self.like(other).value for other in others)]
        return self._new(self.build.add(Op(name, operands, [Value(self.type)])).result)

    def cast(self, name: str, type: str) -> Number:
        return self._new(self.build.cast(f"arith.{name}", self.value, type))

    def resized(self, type: str, *, signed: bool = True) -> Number:
        """An integer, in another width."""
        widening = "extsi" if signed else "extui"
        return self.cast("trunci" if bit_width(type) < self.width else widening, type)

    def bits(self) -> Number:
        return self.cast("bitcast", f"i{self.width}")

    def as_float(self) -> Number:
        return self.cast("bitcast", f"f{self.width}")

    def is_nan(self) -> Number:
        test = f"arith.cmpf uno, $0, $0 : {self.type}"
        return self._new(self.build.value("i1", test, self.value))

    def choose(self, chosen: Operand, otherwise: Operand) -> Number:
        """By this condition. One of the two gives the type."""
        typed = chosen if isinstance(chosen, Number) else otherwise
        assert isinstance(typed, Number)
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

        def body(build: Builder, _: Value, current: list[Value]) -> list[Value]:
            return [number.value for number in step(*(Number(build, value) for value in current))]

        count = self.cast("index_cast", "index").value
        return list(map(self._new, self.build.loop(0, count, 1, body, [n.value for n in start])))

    def _new(self, value: Value) -> Number:
        return Number(self.build, value)


Operand = Number | float
_Operator = Callable[[Number, Operand], Number]
