"""In how many equal pieces work can be cut, so that a piece needs no other's results."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass

from scons_mlir.analysis.kernel import TYPICAL_SIZE
from scons_mlir.ir import Op, attributes
from scons_mlir.ir.types import Extent

_MEMBER = "scons_mlir.member"
#: The threads of a block, unless a kernel needs more.
BLOCK = 128
#: This many blocks keep any GPU busy.
MANY_BLOCKS = 256
#: The points that a kernel is taken to have, where nothing limits the length of its rows.
OPEN_WORK = 2**22


@dataclass(frozen=True)
class Rows:
    """Leading axes, or loops, taken as one. A size left to run time stands between two factors."""

    factors: tuple[int, ...] = (1,)

    @staticmethod
    def of(sizes: Sequence[Extent]) -> Rows:
        factors = [1]
        for size in sizes:
            if size is None:
                factors.append(1)
            else:
                factors[-1] *= size
        return Rows(tuple(factors))

    @staticmethod
    def within_tiles(sizes: Sequence[Extent], tile: Sequence[int]) -> Rows:
        """The rows that no tile straddles. A tile of 0 takes its whole loop."""
        for loop, (size, step) in enumerate(zip(sizes, tile, strict=True)):
            if step != 1:
                divides = size and step and size % step == 0
                return Rows.of([*sizes[:loop], size // step if size and divides else 1])
        return Rows.of(sizes)

    @staticmethod
    def common(cuts: Sequence[Rows]) -> Rows:
        return functools.reduce(operator.and_, cuts)

    def __and__(self, other: Rows) -> Rows:
        """The finest cut that both allow."""
        common = []
        for ours, theirs in zip(self.factors, other.factors, strict=False):
            common.append(math.gcd(ours, theirs))
            if ours != theirs:
                break
        return Rows(tuple(common))

    @property
    def typical(self) -> int:
        return int(math.prod(self.factors) * TYPICAL_SIZE ** (len(self.factors) - 1))

    def survives(self, allowed: Rows) -> bool:
        """Whether enough blocks are left with a coarser cut."""
        return (self & allowed).typical >= min(self.typical, MANY_BLOCKS)


@dataclass(frozen=True)
class Member:
    """What a kernel's schedule must know of the launch that it is a part of."""

    #: None if it shares nothing with the other members.
    rows: Rows | None
    #: Of each block.
    threads: int
    #: If it is a tiled product that runs beside others, the elements of all their results.
    tiled_results: int = 0

    @staticmethod
    def of(kernel: Op) -> Member | None:
        if _MEMBER not in kernel.attributes:
            return None
        given = attributes.read(kernel.attributes[_MEMBER])
        rows = Rows(tuple(given["rows"])) if "rows" in given else None
        return Member(rows, given["threads"], given.get("tiled_results", 0))

    def mark(self, kernel: Op) -> None:
        rows = f"rows = {attributes.array(self.rows.factors)}, " if self.rows else ""
        beside = f", tiled_results = {self.tiled_results} : i64" if self.tiled_results else ""
        kernel.attributes[_MEMBER] = f"{{{rows}threads = {self.threads} : i64{beside}}}"
