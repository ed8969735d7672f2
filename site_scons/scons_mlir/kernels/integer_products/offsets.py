"""Multiplies factors that are a byte plus an offset, such as a byte less its zero point.

Only the bytes are multiplied. For K terms, the rest goes into the sums' first values:

    sum((p + s) * (q + t)) = sum(p * q) + t * sum(p) + s * sum(q) + K * s * t
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from scons_mlir.analysis.generic import Generic, as_map
from scons_mlir.analysis.integer_product import Formula, IntegerProduct
from scons_mlir.analysis.ranges import Bounds
from scons_mlir.analysis.word_dots import WordFormat
from scons_mlir.ir import Body, Builder, Number, Value, affine, linalg, tensors
from scons_mlir.ir.linalg import Access
from scons_mlir.kernels.integer_products.words import MapBody, Read, multiply_words, pack_words

SIGNED, UNSIGNED = (-128, 127), (0, 255)


@dataclass(frozen=True)
class Bytes:
    """A factor is `formula - zero`, and its bytes hold `formula - less`."""

    formula: Formula
    less: int
    #: It is the same along the reductions.
    zero: Formula | None
    is_signed: bool

    @staticmethod
    def of(product: IntegerProduct, factor: Formula, wanted: Bounds) -> Bytes | None:
        ways: list[tuple[Formula, Formula | None]] = [(factor, None)]
        if difference := factor.value.made_by("arith.subi"):
            stored, zero = (Formula.of(product.generic, each) for each in difference.operands)
            is_inside = difference in factor.ops and zero.loops.isdisjoint(
                product.generic.reductions
            )
            ways += (
                [(stored, zero)]
                if is_inside and stored.reads and stored.main == factor.main
                else []
            )
        for formula, subtracted in ways:
            low, high = formula.bounds
            if high - low <= wanted[1] - wanted[0]:
                less = min(low - wanted[0], 0) + max(high - wanted[1], 0)
                return Bytes(formula, less, subtracted, wanted[0] < 0)
        return None

    @property
    def has_offset(self) -> bool:
        return bool(self.less or self.zero)


def multiply_bytes(
    build: Builder,
    product: IntegerProduct,
    factors: Sequence[Bytes],
    format: WordFormat,
    turned: Sequence[bool] = (False, False),
) -> Value:
    """The words of a factor that is `turned` lie along the reductions."""
    words = [pack_words(build, product, each.formula, 4, each.less) for each in factors]
    words = [
        _turned(build, *read) if turn else read for read, turn in zip(words, turned, strict=True)
    ]
    start = product.generic.outputs[0]
    if any(each.has_offset for each in factors):
        start = _corrected(build, product.generic, factors, words)
    return multiply_words(build, product, words, start, format)


def _turned(build: Builder, words: Value, access: Access) -> Read:
    order = sorted(range(len(access.axes)), key=lambda n: max(access.axes[n].loops, default=-1))
    if order == sorted(order) or not access.is_permutation:
        return words, access
    return tensors.transpose(build, words, order), Access(tuple(access.axes[n] for n in order))


def _corrected(
    build: Builder, old: Generic, factors: Sequence[Bytes], words: Sequence[Read]
) -> Value:
    """The new start."""
    body, extents, axes = MapBody(), old.extents(build), old.accesses[-1].plain_loops

    def read(input: Value, access: Access) -> Value:
        """As the product would."""
        return body.read(input, access.substitute(lambda loop: affine.loop(axes.index(loop))))

    def offset(factor: Bytes) -> Number:
        less = body.number(body.constant(factor.less, "i32"))
        if not factor.zero:
            return less
        elements = {argument: read(*given) for argument, given in factor.zero.reads.items()}
        return less - factor.zero.compute(body, elements)

    total, offsets = _first_value(body, old.outputs[0]), [offset(each) for each in factors]
    for this, other in ((0, 1), (1, 0)):
        if factors[other].has_offset:
            sums = _sums(build, old, words[this], factors[this].is_signed)
            total += offsets[other] * read(*sums)
    count = body.total([extents[loop] for loop in old.reductions]).cast("index_cast", "i32")
    return body.finish(build, build.sizes(old.outputs[0]), total + count * offsets[0] * offsets[1])


def _first_value(body: MapBody, start: Value) -> Number:
    """The op that makes the old start is taken in, or it would become a kernel of its own."""
    whole, maker = linalg.identity(start.shaped.rank), as_map(start.producer)
    if not maker or maker.accesses[-1] != whole:
        return body.number(body.read(start, whole))
    reads = zip(maker.op.body.arguments, maker.reads, strict=False)
    values = {argument: body.read(*read) for argument, read in reads}
    maker.inline(body, [body.loop_index(loop) for loop in range(maker.loop_count)], values)
    (yielded,) = maker.op.body.ops[-1].operands
    return body.number(values.get(yielded, yielded))


def _sums(build: Builder, old: Generic, words: Read, is_signed: bool) -> Read:
    """Of a factor's bytes, over the product's reductions."""
    (tensor, access), extents = words, old.extents(build)
    kept = [loop for loop in old.parallel if loop in access.loops]
    number = [*kept, *old.reductions].index
    reads = {tensor: access}
    if taps := [loop for loop in old.reductions if loop not in access.plain_loops]:
        window = tensors.empty(build, [extents[loop] for loop in taps], "i32")
        reads[window] = Access.of_loops(taps)  # only its sizes count
    body = Body(*["i32"] * (len(reads) + 1))
    word, total = body.number(body.arguments[0]), body.number(body.arguments[-1])
    fields = WordFormat(4).fields(word, is_signed)
    block = body.yielding(total + sum(fields[1:], fields[0]))
    zeros = tensors.filled(build, build.constant(0, "i32"), [extents[loop] for loop in kept])
    accesses = [each.substitute(lambda n: affine.loop(number(n))) for each in reads.values()]
    summed = linalg.generic(list(reads), zeros, block, accesses, len(old.reductions))
    return build.add(summed).result, Access.of_loops(kept)
