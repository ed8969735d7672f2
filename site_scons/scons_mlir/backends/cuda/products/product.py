"""Sees a kernel as a batch of matrix products, whatever its loops: a convolution is one too."""

from __future__ import annotations

from dataclasses import dataclass

from scons_mlir.backends.cuda.walk import Walk
from scons_mlir.ir import Op, Value, linalg
from scons_mlir.program.kernel import Kernel

HALVES = ("f16", "bf16")
_SUMMED = ("f32", "f64", "i32", "i64")
_WIDENING = ("arith.extf", "arith.extsi", "arith.extui")
#: With fewer rows or columns than this, a tile of plain multiply-adds is mostly padding.
_SMALLEST_SIDE, _SHORTEST_SUM = 24, 8
#: In a batch of smaller results, each would take a whole block.
_SMALLEST_IN_A_BATCH = 64


@dataclass(frozen=True)
class Factor:
    walk: Walk
    #: The parallel loops that the other factor lacks: M for the left one, N for the right.
    loops: list[int]
    #: The ops that widen an element to the sum's type.
    widening: list[Op]

    @property
    def element(self) -> str:
        return self.walk.shaped.element


@dataclass(frozen=True)
class Product:
    kernel: Kernel
    left: Factor
    #: It has the result's last loop, unless that is a batch loop.
    right: Factor
    batch: list[int]
    multiply: Op
    add: Op

    @staticmethod
    def of(kernel: Kernel) -> Product | None:
        """None unless it is one, and large enough for tiles."""
        reduction, add = kernel.main, kernel.combiner
        if not add or add.name not in ("arith.addf", "arith.addi"):
            return None
        terms = (term.made_by("arith.mulf", "arith.muli") for term in add.operands)
        multiply = next(filter(None, terms), None)
        if not multiply or add.result.type not in _SUMMED:
            return None
        sources = [_source(kernel, value) for value in multiply.operands]
        found = [source for source in sources if source and source[0].is_linear]
        if len(found) != 2 or len(reduction.body.ops) != 3 + sum(len(ops) for _, ops in found):
            return None
        batch = [n for n in kernel.parallel if all(n in walk.access.loops for walk, _ in found)]
        free = [loop for loop in kernel.parallel if loop not in batch]
        found.sort(key=lambda source: bool(free) and free[-1] in source[0].access.loops)
        columns = [loop for loop in free if loop in found[1][0].access.loops]
        rows = [loop for loop in free if loop not in columns]
        left, right = (
            Factor(walk, loops, ops)
            for (walk, ops), loops in zip(found, (rows, columns), strict=True)
        )
        product = Product(kernel, left, right, batch, multiply, add)
        return product if product._is_large else None

    @property
    def summed(self) -> str:
        return self.add.result.type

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
        return min(m, n) >= _SMALLEST_SIDE and k >= _SHORTEST_SUM


def _source(kernel: Kernel, value: Value) -> tuple[Walk, list[Op]] | None:
    widening: list[Op] = []
    while op := value.made_by(*_WIDENING):
        widening.insert(0, op)
        value = op.operands[0]
    elements = kernel.main.body.arguments[: len(linalg.inputs(kernel.main))]
    if value not in elements or value.type == "i1":
        return None
    walk = Walk.of(kernel.function, kernel.main, elements.index(value))
    return (walk, widening) if walk else None
