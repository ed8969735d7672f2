"""Affine expressions and maps. They print as they were read: kernels are named by their text."""

from __future__ import annotations

import functools
import itertools
import operator
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from scons_mlir.errors import UserError

_TOKEN = re.compile(r"->|\w+|\S")
_SUMS = ("+", "-")
_DIVISIONS = ("floordiv", "ceildiv", "mod")
_PRODUCTS = ("*", *_DIVISIONS)
_OPERATIONS: dict[str, Callable[..., int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "floordiv": operator.floordiv,
    "ceildiv": lambda x, y: -(-x // y),
    "mod": operator.mod,
    "negate": operator.neg,
}


class Linear(NamedTuple):
    #: By loop, in the order in which the loops appear. No coefficient is 0.
    coefficients: dict[int, int]
    constant: int

    def step(self, loop: int | None) -> int:
        """What one turn of a loop adds. For None, where it starts."""
        return self.constant if loop is None else self.coefficients.get(loop, 0)


@dataclass(frozen=True)
class Affine:
    #: An operator, or "d" for a loop, "s" for a symbol and "" for a constant.
    kind: str
    number: int = 0
    operands: tuple[Affine, ...] = ()

    def __add__(self, other: Affine) -> Affine:
        return Affine("+", 0, (self, other))

    def __mul__(self, factor: int) -> Affine:
        return Affine("*", 0, (self, constant(factor)))

    def __str__(self) -> str:
        if not self.operands:
            return f"{self.kind}{self.number}"
        *left, right = self.operands
        if self.kind in _SUMS:
            needs_brackets = self.kind == "-" and right.kind in _SUMS
            return f"{left[0]} {self.kind} {f'({right})' if needs_brackets else right}"
        words = [f"({each})" if each.operands else str(each) for each in self.operands]
        return f" {self.kind} ".join(words) if left else f"-{words[0]}"

    @property
    def plain_loop(self) -> int | None:
        return self.number if self.kind == "d" else None

    @property
    def value(self) -> int | None:
        """Of a constant."""
        return None if self.kind else self.number

    @cached_property
    def loops(self) -> frozenset[int]:
        return frozenset(part.number for part in self._parts() if part.kind == "d")

    def has(self, *operators: str) -> bool:
        return any(part.kind in operators for part in self._parts())

    def within(self, ranges: Sequence[tuple[int, int]]) -> tuple[int, int] | None:
        """Its least and greatest value, while each loop is in its range. Loops may be factors."""
        if not self.operands:
            return ranges[self.number] if self.kind else (self.number, self.number)
        parts = [part for each in self.operands if (part := each.within(ranges))]
        if len(parts) < len(self.operands) or (self.kind in _DIVISIONS and parts[1][0] < 1):
            return None
        if self.kind == "mod":
            return 0, parts[1][1] - 1
        corners = list(itertools.starmap(_OPERATIONS[self.kind], itertools.product(*parts)))
        return min(corners), max(corners)

    @property
    def is_increasing(self) -> bool:
        """Whether it is linear, starts at 0 or later, and no loop takes it back."""
        form = self.linear
        return form is not None and min(form.constant, *form.coefficients.values(), 0) >= 0

    @cached_property
    def linear(self) -> Linear | None:
        """None where it divides, takes a remainder or has a symbol."""
        if self.kind in ("", "d"):
            return Linear({self.number: 1}, 0) if self.kind else Linear({}, self.number)
        parts = [linear for each in self.operands if (linear := each.linear)]
        if self.kind not in (*_SUMS, "*", "negate") or len(parts) < len(self.operands):
            return None
        factors = [-1] if self.kind == "negate" else [1, -1 if self.kind == "-" else 1]
        if self.kind == "*":
            parts, factors = parts[:1], [parts[1].constant]  # MLIR puts the constant last
        coefficients: dict[int, int] = {}
        for part, factor in zip(parts, factors, strict=True):
            for number, coefficient in part.coefficients.items():
                coefficients[number] = coefficients.get(number, 0) + factor * coefficient
        total = sum(part.constant * factor for part, factor in zip(parts, factors, strict=True))
        return Linear({number: by for number, by in coefficients.items() if by}, total)

    def at(self, point: Mapping[int, int] | Sequence[int]) -> int:
        if self.operands:
            return _OPERATIONS[self.kind](*(each.at(point) for each in self.operands))
        if self.kind == "s":
            raise UserError(f"the symbol {self} of an affine map has no known value")
        return point[self.number] if self.kind else self.number

    def substitute(self, replace: Callable[[int], Affine]) -> Affine:
        """With another expression for each loop."""
        if self.kind == "d":
            return replace(self.number)
        operands = tuple(each.substitute(replace) for each in self.operands)
        if operands and all(each.value is not None for each in operands):
            return constant(Affine(self.kind, 0, operands).at(()))
        return Affine(self.kind, self.number, operands)

    def bounds(self) -> tuple[Affine, Affine]:
        """It stays within these while each loop goes from 0 to the value that it has in them."""
        if not self.operands:
            return constant(0) if self.kind else self, self
        (low, high), last = self.operands[0].bounds(), self.operands[-1]
        if self.kind == "negate":
            return Affine("negate", 0, (high,)), Affine("negate", 0, (low,))
        if self.kind in _SUMS:
            least, greatest = last.bounds()[:: 1 if self.kind == "+" else -1]
            return Affine(self.kind, 0, (low, least)), Affine(self.kind, 0, (high, greatest))
        if self.kind == "mod":
            return constant(0), constant(last.at(()) - 1)
        low, high = (low, high) if last.at(()) >= 0 else (high, low)
        return Affine(self.kind, 0, (low, last)), Affine(self.kind, 0, (high, last))

    @property
    def reaches_bounds(self) -> bool:
        """Whether it is sure to take both values of `bounds`."""
        uses = sum(part.kind == "d" for part in self._parts())
        return uses == len(self.loops) and not self.has("mod")

    def _parts(self) -> Iterator[Affine]:
        yield self
        for operand in self.operands:
            yield from operand._parts()


def loop(number: int) -> Affine:
    return Affine("d", number)


def constant(number: int) -> Affine:
    return Affine("", number)


@functools.lru_cache(maxsize=4096)
def results_of(map: str) -> tuple[Affine, ...]:
    """Of an `affine_map<…>` as mlir-opt prints it."""
    tokens = _TOKEN.findall(map.partition("->")[2])[::-1]
    try:
        results = []
        while tokens.pop() in ("(", ",") and tokens[-1] != ")":
            results.append(_read_sum(tokens))
        return tuple(results)
    except (IndexError, ValueError):
        raise UserError(f"cannot read the affine map {map}") from None


def without_symbols(map: str) -> str:
    """The same map with its symbols as further loops, in the order of an op's operands."""
    loops = len(re.findall(r"\bd\d+", map.partition("->")[0]))
    return re.sub(r"\bs(\d+)", lambda symbol: f"d{loops + int(symbol[1])}", map)


def write_map(loops: Sequence[int], results: Sequence[Affine]) -> str:
    names = ", ".join(f"d{number}" for number in loops)
    return f"affine_map<({names}) -> ({', '.join(map(str, results))})>"


# These take their tokens from the end of the list.


def _read_sum(tokens: list[str]) -> Affine:
    left = _read_product(tokens)
    while tokens[-1] in _SUMS:
        left = Affine(tokens.pop(), 0, (left, _read_product(tokens)))
    return left


def _read_product(tokens: list[str]) -> Affine:
    left = _read_operand(tokens)
    while tokens[-1] in _PRODUCTS:
        left = Affine(tokens.pop(), 0, (left, _read_operand(tokens)))
    return left


def _read_operand(tokens: list[str]) -> Affine:
    token = tokens.pop()
    if token == "(":
        inner = _read_sum(tokens)
        tokens.pop()
        return inner
    if token == "-":
        inner = _read_operand(tokens)
        return Affine("negate", 0, (inner,)) if inner.kind else constant(-inner.number)
    return Affine(token[0], int(token[1:])) if token[0] in "ds" else constant(int(token))
