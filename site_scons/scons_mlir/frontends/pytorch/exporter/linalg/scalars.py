"""Arithmetic on one element. A value keeps PyTorch's type, as MLIR's integers have no sign."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch_mlir import ir

from ..building import index_constant, make
from ..dtypes import SPELLINGS

_TYPES = {
    torch.bool: "i1",
    torch.uint8: "i8",
    torch.int8: "i8",
    torch.int16: "i16",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.uint16: "i16",
    torch.uint32: "i32",
    torch.uint64: "i64",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float64: "f64",
}
#: The numbers of arith's predicates for floats, signed and unsigned integers.
_PREDICATES = {
    "eq": (1, 0, 0),
    "ne": (13, 1, 1),
    "lt": (4, 2, 6),
    "le": (5, 3, 7),
    "gt": (2, 4, 8),
    "ge": (3, 5, 9),
}


def is_supported(dtype: Any) -> bool:
    return dtype in _TYPES


def element_type(dtype: Any) -> Any:
    """Elements of the types that are not supported can still be moved."""
    return ir.Type.parse(_TYPES.get(dtype) or SPELLINGS[dtype])


def widened(dtype: Any) -> Any:
    """The type that PyTorch's kernels compute in."""
    return torch.float32 if dtype in (torch.float16, torch.bfloat16) else dtype


class Scalar:
    """Its operators make ops at the current place. A Python number takes its type."""

    def __init__(self, value: Any, dtype: Any, known: Any = None) -> None:
        self.value, self.dtype = value, dtype
        #: The Python number that it was made from, if any.
        self.known = known

    @classmethod
    def of(cls, given: Any, dtype: Any) -> "Scalar":
        if isinstance(given, Scalar):
            return given.to(dtype)
        type = element_type(dtype)
        if dtype.is_floating_point:
            attribute = ir.FloatAttr.get(type, float(given))
        elif dtype == torch.bool:
            attribute = ir.BoolAttr.get(bool(given))
        else:
            half = 1 << (type.width - 1)
            attribute = ir.IntegerAttr.get(type, (int(given) + half) % (2 * half) - half)
        constant = ir.Operation.create("arith.constant", [type], [], {"value": attribute})
        return cls(constant.result, dtype, given)

    @classmethod
    def of_index(cls, index: Any) -> "Scalar":
        return cls(make("arith.index_cast", [index], element_type(torch.int64)), torch.int64)

    def as_index(self) -> Any:
        return make("arith.index_cast", [self.to(torch.int64).value], ir.IndexType.get())

    @property
    def is_float(self) -> bool:
        return bool(self.dtype.is_floating_point)

    @property
    def is_unsigned(self) -> bool:
        return not self.dtype.is_signed

    @property
    def bits(self) -> int:
        return int(self.value.type.width)

    def like(self, given: Any) -> "Scalar":
        return Scalar.of(given, self.dtype)

    def apply(self, name: str, *others: Any) -> "Scalar":
        operands = [self.value, *(self.like(other).value for other in others)]
        return Scalar(make(name, operands), self.dtype)

    def cast(self, name: str, dtype: Any) -> "Scalar":
        return Scalar(make(name, [self.value], element_type(dtype)), dtype)

    def to(self, dtype: Any) -> "Scalar":
        if dtype == self.dtype:
            return self
        if dtype == torch.bool:
            return self.ne(0)
        bits = element_type(dtype).width
        if dtype.is_floating_point:
            if bits == 16 and self.dtype != torch.float32:
                return self.to(torch.float32).to(dtype)
            if self.is_float:
                return self.cast("arith.extf" if bits > self.bits else "arith.truncf", dtype)
            return self.cast("arith.uitofp" if self.is_unsigned else "arith.sitofp", dtype)
        if self.is_float:
            return self._truncated(dtype)
        if bits > self.bits:
            return self.cast("arith.extui" if self.is_unsigned else "arith.extsi", dtype)
        return self.cast("arith.trunci", dtype) if bits < self.bits else Scalar(self.value, dtype)

    def _truncated(self, dtype: Any) -> "Scalar":
        """What does not fit is poison to MLIR. PyTorch on x86 gives the least integer."""
        is_long = dtype in (torch.int64, torch.uint8, torch.uint32, torch.uint64)
        through = torch.int64 if is_long else torch.int32
        least, wide = torch.iinfo(through).min, self.to(widened(self.dtype))
        if dtype == torch.uint64:
            wide = where(wide >= -float(least), wide + 2.0 * least, wide)
        fitting = where(abs(wide) < -least, wide, least)
        return fitting.cast("arith.fptosi", through).to(dtype)

    def _by_kind(self, floats: str, signed: str, unsigned: str, other: Any) -> "Scalar":
        name = floats if self.is_float else unsigned if self.is_unsigned else signed
        return self.apply(f"arith.{name}", other)

    def __add__(self, other: Any) -> "Scalar":
        return self._by_kind("addf", "addi", "ori" if self.bits == 1 else "addi", other)

    def __sub__(self, other: Any) -> "Scalar":
        return self._by_kind("subf", "subi", "subi", other)

    def __mul__(self, other: Any) -> "Scalar":
        return self._by_kind("mulf", "muli", "andi" if self.bits == 1 else "muli", other)

    def __truediv__(self, other: Any) -> "Scalar":
        """Integers are rounded towards zero."""
        return self._by_kind("divf", "divsi", "divui", other)

    def __mod__(self, other: Any) -> "Scalar":
        """With the dividend's sign."""
        return self._by_kind("remf", "remsi", "remui", other)

    __radd__, __rmul__ = __add__, __mul__

    def __rsub__(self, other: Any) -> "Scalar":
        return self.like(other) - self

    def __rtruediv__(self, other: Any) -> "Scalar":
        return self.like(other) / self

    def __neg__(self) -> "Scalar":
        return self.apply("arith.negf") if self.is_float else 0 - self

    def __abs__(self) -> "Scalar":
        return self.apply("math.absf") if self.is_float else where(self < 0, -self, self)

    def __and__(self, other: Any) -> "Scalar":
        return self.apply("arith.andi", other)

    def __or__(self, other: Any) -> "Scalar":
        return self.apply("arith.ori", other)

    def __xor__(self, other: Any) -> "Scalar":
        return self.apply("arith.xori", other)

    def __invert__(self) -> "Scalar":
        return self ^ -1

    def maximum(self, other: Any) -> "Scalar":
        return self._by_kind("maximumf", "maxsi", "ori" if self.bits == 1 else "maxui", other)

    def minimum(self, other: Any) -> "Scalar":
        return self._by_kind("minimumf", "minsi", "andi" if self.bits == 1 else "minui", other)

    def compare(self, relation: str, other: Any) -> "Scalar":
        number = _PREDICATES[relation][0 if self.is_float else 1 + self.is_unsigned]
        name = "arith.cmpf" if self.is_float else "arith.cmpi"
        operands, truth = [self.value, self.like(other).value], element_type(torch.bool)
        return Scalar(make(name, operands, truth, predicate=f"{number} : i64"), torch.bool)

    def eq(self, other: Any) -> "Scalar":
        return self.compare("eq", other)

    def ne(self, other: Any) -> "Scalar":
        return self.compare("ne", other)

    def __lt__(self, other: Any) -> "Scalar":
        return self.compare("lt", other)

    def __le__(self, other: Any) -> "Scalar":
        return self.compare("le", other)

    def __gt__(self, other: Any) -> "Scalar":
        return self.compare("gt", other)

    def __ge__(self, other: Any) -> "Scalar":
        return self.compare("ge", other)

    def __bool__(self) -> bool:
        raise TypeError("this argument must be fixed when the model is exported")

    def is_nan(self) -> "Scalar":
        return self.ne(self)

    def is_infinite(self) -> "Scalar":
        return abs(self).eq(math.inf) if self.is_float else Scalar.of(False, torch.bool)

    def exp(self) -> "Scalar":
        return self.apply("math.exp")

    def log(self) -> "Scalar":
        return self.apply("math.log")

    def sqrt(self) -> "Scalar":
        return self.apply("math.sqrt")

    def floor(self) -> "Scalar":
        return self.apply("math.floor")

    def with_sign_of(self, other: Any) -> "Scalar":
        return self.apply("math.copysign", other)


def where(condition: Scalar, chosen: Any, otherwise: Any) -> Scalar:
    """At least one of the two is a Scalar."""
    dtype = (chosen if isinstance(chosen, Scalar) else otherwise).dtype
    values = [Scalar.of(each, dtype).value for each in (chosen, otherwise)]
    return Scalar(make("arith.select", [condition.value, *values], values[0].type), dtype)


def require(condition: Scalar, message: str) -> None:
    ir.Operation.create("cf.assert", [], [condition.value], {"msg": ir.StringAttr.get(message)})


def repeat(
    count: int | Scalar, start: Sequence[Scalar], step: Callable[..., Sequence[Scalar]]
) -> list[Scalar]:
    """A loop. `step` takes the round from 0, in the type of the first value, and the values."""
    end = count.as_index() if isinstance(count, Scalar) else index_constant(count)
    values = [each.value for each in start]
    types = [value.type for value in values]
    bounds = [index_constant(0), end, index_constant(1)]
    loop = ir.Operation.create("scf.for", types, bounds + values, regions=1)
    block = loop.regions[0].blocks.append(ir.IndexType.get(), *types)

    def typed(values: Any) -> list[Scalar]:
        return [Scalar(value, like.dtype) for value, like in zip(values, start, strict=True)]

    with ir.InsertionPoint(block):
        number, *carried = block.arguments
        results = step(Scalar.of_index(number).to(start[0].dtype), *typed(carried))
        ir.Operation.create("scf.yield", [], [result.value for result in results])
    return typed(loop.results)
