"""The view of an attention's one linalg op, whose body computes an element by an online softmax.

    peak, total, mixed = for key:             marked with ATTENTION
        dot = for term, …: sum + query * key
        score = any arithmetic on dot, positions and lookups
        next peak = maximumf(peak, score)
        next mixed = mixed * … + … * value
    yield arithmetic on mixed and total

Run as it stands, it is right, but computes each score again for each element of a result's row.
"""

from __future__ import annotations

from dataclasses import dataclass

from scons_mlir.analysis.dataflow import sources_of
from scons_mlir.analysis.generic import Generic
from scons_mlir.ir import Op, Value, attributes, linalg

ATTENTION = "scons_mlir.attention"


@dataclass(frozen=True)
class OnlineSoftmax:
    generic: Generic
    #: The loop over the keys, and the nest within it that gives a dot product.
    keys: Op
    dots: list[Op]
    query: Value
    key: Value
    value: Value
    score: Value

    @staticmethod
    def of(op: Op) -> OnlineSoftmax | None:
        """None also if folding has left too little of that form."""
        loops = op.named("scf.for") if Generic.of(op) and not Generic(op).inputs else []
        if len(loops) < 2 or ATTENTION not in loops[0].attributes or len(loops[0].results) != 3:
            return None
        keys, *dots = loops
        if [inner for inner in keys.walk() if inner.regions] != loops:
            return None
        peak, _, mixed = keys.body.ops[-1].operands
        scores = _operands(peak, "arith.maximumf")[1:]
        terms = _operands(dots[-1].body.ops[-1].operands[0], "arith.addf")[:1]
        terms += _operands(mixed, "arith.addf")[1:]
        factors = [factor for term in terms for factor in _operands(term, "arith.mulf")]
        if not scores or len(factors) != 4:
            return None
        return OnlineSoftmax(Generic(op), keys, dots, factors[0], factors[1], factors[3], *scores)

    @property
    def depths(self) -> list[int]:
        """The sizes of a dot product's loops."""
        return [attributes.constant_integer(loop.operands[1]) or 0 for loop in self.dots]

    @property
    def length(self) -> int | None:
        """The number of keys, if it is fixed."""
        return attributes.constant_integer(self.keys.operands[1])

    @property
    def columns(self) -> list[int]:
        """The loops along a value."""
        return sorted(self._loops(self.value) - self._loops(self.score, self.query, self.key))

    @property
    def rows(self) -> list[int]:
        """The loops that share keys and values: the queries, and the heads of a group."""
        return sorted({*self.generic.parallel} - self._loops(self.key, self.value))

    @property
    def batch(self) -> list[int]:
        return sorted({*self.generic.parallel} - {*self.rows, *self.columns})

    @property
    def lookups(self) -> list[Op]:
        """The loads of a score that vary both by row and by key, whatever the dot product is."""
        used, key, rows = self.sources(self.score), self.keys.body.arguments[0], {*self.rows}
        return [
            op
            for op in self.keys.named("memref.load", "tensor.extract")
            if op.result in used
            and self.sources(op.result) & {key, self.dots[0].result} == {key}
            and self._loops(op.result) & rows
        ]

    def sources(self, *values: Value) -> set[Value]:
        """They, and all that they are computed from, up to the results of loops."""
        return sources_of(*values, known=[*self.keys.results, *self.dots[0].results])

    def _loops(self, *values: Value) -> set[int]:
        ops = (value.producer for value in self.sources(*values))
        return {loop for op in ops if op and (loop := linalg.index_loop(op)) is not None}


def _operands(value: Value, name: str) -> list[Value]:
    op = value.made_by(name)
    return list(op.operands) if op else []
