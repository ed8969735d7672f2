"""A contraction that is large enough for tiles, with the way in which its factors lie in memory."""

from __future__ import annotations

from dataclasses import dataclass

from scons_mlir.analysis import contraction
from scons_mlir.analysis.kernel import Contract, Kernel, Walk
from scons_mlir.analysis.word_dots import WordDot
from scons_mlir.ir import Builder, Op, Value

HALVES = ("f16", "bf16")
_SUMMED = ("f32", "f64", "i32", "i64")
#: With fewer rows or columns than this, a tile of plain multiply-adds is mostly padding.
SMALLEST_SIDE, _SHORTEST_SUM = 24, 8
#: In a batch of smaller results, each would take a whole block.
_SMALLEST_IN_A_BATCH = 64


@dataclass(frozen=True)
class Factor:
    walk: Walk
    element: str
    #: The parallel loops that the other factor lacks: M for the left one, N for the right.
    loops: list[int]
    #: The ops that widen an element to the sum's type.
    prologue: list[Op]


@dataclass(frozen=True)
class Product:
    kernel: Kernel
    left: Factor
    #: It has the result's last loop, unless that is a batch loop.
    right: Factor
    batch: list[int]
    multiply: Op
    add: Op
    #: If the elements are words of four bytes: whether those of each factor are signed.
    byte_signs: tuple[bool, bool] | None = None

    @staticmethod
    def of(kernel: Kernel) -> Product | None:
        if not kernel.combiner:
            return None
        signs = None
        if isinstance(kernel, Contract):
            found = kernel.contraction
        elif (dot := WordDot.summed_by(kernel.main)) and dot.format.terms == 4:
            words = [contraction.Factor(n, kernel.main.accesses[n], "i32", []) for n in (0, 1)]
            found = contraction.Contraction.between(kernel.main, words, dot.op, kernel.combiner)
            signs = dot.format.signs[found.left.position], dot.format.signs[found.right.position]
        else:
            return None
        factors = []
        for factor, loops in ((found.left, found.rows), (found.right, found.columns)):
            walk = kernel.walk(factor.position)
            if not walk or not walk.is_linear or factor.element == "i1":
                return None
            factors.append(Factor(walk, factor.element, loops, factor.prologue))
        product = Product(
            kernel, factors[0], factors[1], found.batch, found.multiply, found.add, signs
        )
        return product if product.summed in _SUMMED and product._is_large else None

    @property
    def summed(self) -> str:
        return self.add.result.type

    def sum_of(self, build: Builder, left: Value, right: Value) -> Value:
        return build.binary(self.add.name.removeprefix("arith."), left, right)

    @property
    def halves(self) -> str | None:
        """The type of both factors, if that is a 16-bit float and the sums are f32."""
        same = self.left.element == self.right.element and self.summed == "f32"
        return self.left.element if same and self.left.element in HALVES else None

    @property
    def loops(self) -> list[list[int]]:
        """Those of the batch, M, N and K."""
        return [self.batch, self.left.loops, self.right.loops, self.kernel.reductions]

    @property
    def _is_large(self) -> bool:
        batch, m, n, k = map(self.kernel.count, self.loops)
        if self.halves:
            return min(m, n) > 1 and (batch == 1 or m * n >= _SMALLEST_IN_A_BATCH)
        return min(m, n) >= SMALLEST_SIDE and k >= _SHORTEST_SUM
