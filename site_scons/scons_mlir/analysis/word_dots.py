"""The dot product of two i32 words, each of two halves or of four bytes.

It is spelled out in arith, so any code can run it. Its last op is marked, so that a back end can
put the processor's instruction in its place.
"""

from __future__ import annotations

import functools
import operator
from dataclasses import asdict, dataclass
from typing import NamedTuple

from scons_mlir.analysis.generic import Generic
from scons_mlir.ir import Number, Op, Value, attributes

#: A dictionary with the fields of a WordFormat.
WORD_DOT = "scons_mlir.word_dot"


@dataclass(frozen=True)
class WordFormat:
    #: In a word.
    terms: int
    left_signed: bool = True
    right_signed: bool = True
    #: Whether the sum of any two products is sure to fit in an i16.
    fits_i16: bool = False

    @property
    def signs(self) -> tuple[bool, bool]:
        return self.left_signed, self.right_signed

    def dot(self, left: Number, right: Number) -> Number:
        factors = map(self.fields, (left, right), self.signs)
        dot: Number = functools.reduce(operator.add, map(operator.mul, *factors))
        entries = (f"{name} = {str(value).lower()}" for name, value in asdict(self).items())
        dot.build.ops[-1].attributes[WORD_DOT] = f"{{{', '.join(entries)}}}"
        return dot

    def fields(self, word: Number, is_signed: bool) -> list[Number]:
        """The lowest first."""
        width = 32 // self.terms
        raised = [*(word << by for by in range(32 - width, 0, -width)), word]
        return [
            each.apply("arith.shrsi" if is_signed else "arith.shrui", 32 - width) for each in raised
        ]


class WordDot(NamedTuple):
    op: Op
    words: list[Value]
    format: WordFormat

    @staticmethod
    def of(op: Op | None) -> WordDot | None:
        """None also if folding has changed its last product, which shows the words."""
        if not op or WORD_DOT not in op.attributes:
            return None
        last = op.operands[1].made_by("arith.muli")
        shifts = (f.made_by("arith.shrsi", "arith.shrui") for f in (last.operands if last else ()))
        words = [shift.operands[0] for shift in shifts if shift]
        format = WordFormat(**attributes.read(op.attributes[WORD_DOT] or ""))
        return WordDot(op, words, format) if len(words) == 2 else None

    @staticmethod
    def summed_by(generic: Generic) -> WordDot | None:
        """If the op adds up such products of its two inputs' elements, and does nothing else."""
        add = generic.combiner if generic.reductions else None
        terms = add.operands if add and add.name == "arith.addi" else []
        dot = next(filter(None, (WordDot.of(term.producer) for term in terms)), None)
        return dot if dot and dot.words == generic.op.body.arguments[:-1] else None
