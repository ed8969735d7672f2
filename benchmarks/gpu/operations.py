"""Elementwise ops, casts and comparisons in every element type, each with its meaning in NumPy."""

import itertools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from elements import FLOATS, INTEGERS, bits_of, rounded, signed, unsigned

Function = Callable[..., Any]


@dataclass(frozen=True)
class Operation:
    name: str
    operands: Sequence[str]
    result: str
    #: It makes %r of %x0, %x1 and so on.
    body: str
    #: The result before it is rounded. Floats are given in a wider type.
    exact: Function
    #: How many units in the last place the result may be off.
    units: int = 0
    #: Says for which operands MLIR defines the result.
    is_defined: Function = lambda *operands: True

    def expected(self, *operands: Any) -> Any:
        wider = [x.astype(np.longdouble) if x.dtype.kind == "f" else x for x in operands]
        return rounded(self.exact(*wider), self.result)


def _same_type(op: str, type: str, arity: int, exact: Function, **more: Any) -> Operation:
    body = f"%r = {op} {', '.join(f'%x{n}' for n in range(arity))} : {type}"
    return Operation(f"{op.partition('.')[2]}_{type}", [type] * arity, type, body, exact, **more)


def _in_double(function: Function) -> Function:
    """For f64 itself: rounding a long double's result again would sometimes be wrong."""
    return lambda *operands: function(*(x.astype(float) for x in operands))


def _extreme(choose: Function, zero: Function) -> Function:
    """-0 is less than +0."""
    return lambda x, y: np.where((x == 0) & (y == 0), zero(x, y), choose(x, y))


def _are_not_both_zero(x: Any, y: Any) -> Any:
    return (x != 0) | (y != 0)


_ROUNDED_ONCE: dict[str, Function] = {
    "arith.addf": np.add,
    "arith.subf": np.subtract,
    "arith.mulf": np.multiply,
    "arith.divf": np.divide,
    "arith.remf": np.fmod,
    "arith.maximumf": _extreme(np.maximum, np.add),
    "arith.minimumf": _extreme(np.minimum, lambda x, y: -(-x - y)),
    "math.copysign": np.copysign,
}
_ROUNDED_ONCE_UNARY: dict[str, Function] = {
    "arith.negf": np.negative,
    "math.absf": np.abs,
    "math.sqrt": np.sqrt,
    "math.ceil": np.ceil,
    "math.floor": np.floor,
    "math.trunc": np.trunc,
    "math.roundeven": np.rint,
    "math.round": lambda x: np.trunc(x) + np.copysign(np.abs(x - np.trunc(x)) >= 0.5, x),
}
_NEARLY_RIGHT: dict[str, Function] = {
    **{name: getattr(np, name) for name in ("exp", "exp2", "expm1", "log", "log2", "log10")},
    **{name: getattr(np, name) for name in ("log1p", "cbrt", "sin", "cos", "tan", "tanh")},
    **{name: getattr(np, name) for name in ("sinh", "cosh")},
    **{
        f"a{name}": getattr(np, f"arc{name}")
        for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")
    },
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "erf": _in_double(np.vectorize(math.erf)),
}
#: CUDA's manual allows its functions up to 4 units, and ours may round once more.
_UNITS = 5


def _float_arithmetic(type: str) -> Iterator[Operation]:
    for arity, table in (2, _ROUNDED_ONCE), (1, _ROUNDED_ONCE_UNARY):
        for op, exact in table.items():
            defined = (lambda x, y: ~np.isnan(y)) if "copysign" in op else lambda *_: True
            yield _same_type(op, type, arity, _in_double(exact), is_defined=defined)
    for op, exact in ("arith.maxnumf", np.fmax), ("arith.minnumf", np.fmin):
        yield _same_type(op, type, 2, exact, is_defined=_are_not_both_zero)
    units = _UNITS if bits_of(type) > 16 else 1
    for name, exact in _NEARLY_RIGHT.items():
        yield _same_type(f"math.{name}", type, 1, exact, units=units)
    for name, exact in ("powf", np.power), ("atan2", np.arctan2):
        yield _same_type(f"math.{name}", type, 2, exact, units=units)


def _toward_zero(x: Any, y: Any) -> Any:
    return (x - np.fmod(x, y)) // y


def _of_unsigned(function: Function) -> Function:
    return lambda *operands: function(*map(unsigned, operands))


def _each_word(function: Callable[[str], int]) -> Function:
    """`function` takes the binary digits."""
    return lambda x: np.array([function(f"{n:0{8 * x.itemsize}b}") for n in unsigned(x)])


def _divides(x: Any, y: Any) -> Any:
    return (y != 0) & ((x != np.iinfo(x.dtype).min) | (y != -1))


def _shifts(x: Any, y: Any) -> Any:
    return unsigned(y) < 8 * y.itemsize


_LOGIC: dict[str, Function] = {"andi": operator.and_, "ori": operator.or_, "xori": operator.xor}
_ALWAYS_DEFINED: dict[str, Function] = {
    **_LOGIC,
    **{"addi": np.add, "subi": np.subtract, "muli": np.multiply},
    **{"maxsi": np.maximum, "minsi": np.minimum},
    **{"maxui": _of_unsigned(np.maximum), "minui": _of_unsigned(np.minimum)},
}
_DIVISIONS: dict[str, Function] = {
    "divsi": _toward_zero,
    "remsi": np.fmod,
    "floordivsi": np.floor_divide,
    **{"divui": _of_unsigned(np.floor_divide), "remui": _of_unsigned(np.mod)},
    "ceildivsi": lambda x, y: x // y + (x % y != 0),
    "ceildivui": _of_unsigned(lambda x, y: x // y + (x % y != 0)),
}
_SHIFTS: dict[str, Function] = {
    "shli": np.left_shift,
    "shrsi": np.right_shift,
    "shrui": _of_unsigned(np.right_shift),
}
_UNARY: dict[str, Function] = {
    "absi": np.abs,
    "ctpop": _each_word(lambda digits: digits.count("1")),
    "ctlz": _each_word(lambda digits: len(digits) - len(digits.lstrip("0"))),
    "cttz": _each_word(lambda digits: len(digits) - len(digits.rstrip("0"))),
}


def _integer_arithmetic(type: str) -> Iterator[Operation]:
    for name, exact in (_LOGIC if type == "i1" else _ALWAYS_DEFINED).items():
        yield _same_type(f"arith.{name}", type, 2, exact)
    if type == "i1":
        return
    for table, is_defined in (_DIVISIONS, _divides), (_SHIFTS, _shifts):
        for name, exact in table.items():
            yield _same_type(f"arith.{name}", type, 2, exact, is_defined=is_defined)
    for name, exact in _UNARY.items():
        yield _same_type(f"math.{name}", type, 1, exact)


def _relations(type: str) -> Iterator[tuple[str, Function]]:
    """Each comparison as MLIR spells it, with its meaning."""

    def is_ordered(x: Any, y: Any) -> Any:
        return ~np.isnan(x) & ~np.isnan(y)

    for name in ("eq", "ne", "lt", "le", "gt", "ge"):
        holds = getattr(operator, name)
        if type in FLOATS:
            yield f"cmpf o{name}", lambda x, y, f=holds: is_ordered(x, y) & f(x, y)
            yield f"cmpf u{name}", lambda x, y, f=holds: ~is_ordered(x, y) | f(x, y)
        elif name in ("eq", "ne"):
            yield f"cmpi {name}", holds
        else:
            yield f"cmpi s{name}", lambda x, y, f=holds: f(signed(x), signed(y))
            yield f"cmpi u{name}", _of_unsigned(holds)
    if type in FLOATS:
        yield "cmpf ord", is_ordered
        yield "cmpf uno", lambda x, y: ~is_ordered(x, y)


def _comparisons(type: str) -> Iterator[Operation]:
    for spelling, holds in _relations(type):
        name = f"{spelling.replace(' ', '_')}_{type}"
        yield Operation(name, [type] * 2, "i1", f"%r = arith.{spelling}, %x0, %x1 : {type}", holds)
        if spelling.endswith("lt"):  # no truth is stored, which LLVM may compile another way
            body = (
                f"%c = arith.{spelling}, %x0, %x1 : {type}\n%r = arith.select %c, %x2, %x0 : {type}"
            )
            yield Operation(
                f"select_{name}",
                [type] * 3,
                type,
                body,
                lambda x, y, z, f=holds: np.where(f(x, y), z, x),
            )
    body = f"%r = arith.select %x0, %x1, %x2 : {type}"
    yield Operation(f"select_{type}", ["i1", type, type], type, body, np.where)


def _casts(source: str, result: str) -> Iterator[Operation]:
    def cast(op: str, exact: Function = lambda x: x, **more: Any) -> Operation:
        body = f"%r = arith.{op} %x0 : {source} to {result}"
        return Operation(f"{op}_{source}_{result}", [source], result, body, exact, **more)

    def fits(least: int) -> Function:
        def is_in_range(x: Any) -> Any:
            whole = np.trunc(x.astype(np.longdouble))
            return (least <= whole) & (whole < np.longdouble(least) + 2.0 ** bits_of(result))

        return is_in_range

    growth = bits_of(result) - bits_of(source)
    if source in FLOATS and result in FLOATS:
        yield from [cast("extf" if growth > 0 else "truncf")] if growth else []
    elif source in FLOATS:
        yield cast(
            "fptosi", lambda x: x.astype("i8"), is_defined=fits(-(2 ** (bits_of(result) - 1)))
        )
        yield cast("fptoui", lambda x: x.astype("u8"), is_defined=fits(0))
    elif result in FLOATS or growth > 0:
        yield cast("sitofp" if result in FLOATS else "extsi", signed)
        yield cast("uitofp" if result in FLOATS else "extui", unsigned)
    else:
        yield cast("trunci")


def _chains() -> Iterator[Operation]:
    """Narrow numbers that are computed with in a wider type, as models do."""
    for narrow, wide in [("f16", "f32"), ("bf16", "f32"), ("i8", "i32"), ("i16", "i32")]:
        kind = wide[0]
        extend = "extf" if kind == "f" else "extsi"
        body = f"""%p = arith.{extend} %x0 : {narrow} to {wide}
            %q = arith.{extend} %x1 : {narrow} to {wide}
            %product = arith.mul{kind} %p, %q : {wide}
            %sum = arith.add{kind} %product, %p : {wide}
            %r = arith.trunc{kind} %sum : {wide} to {narrow}"""

        def exact(x: Any, y: Any, wide: str = wide) -> Any:
            p, q = rounded(x, wide), rounded(y, wide)
            return p * q + p

        yield Operation(f"multiply_add_{narrow}_in_{wide}", [narrow] * 2, narrow, body, exact)


def all_operations() -> list[Operation]:
    types = [*FLOATS, "i1", *INTEGERS]
    operations = list(_chains())
    for type in types:
        operations += (_float_arithmetic if type in FLOATS else _integer_arithmetic)(type)
        operations += _comparisons(type)
    for source, result in itertools.permutations(types, 2):
        operations += _casts(source, result)
    return operations
