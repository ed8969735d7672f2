"""Packs a factor's terms into words, and multiplies those.

The terms of a word lie equally far apart along the reduction, not side by side, so that making the
words needs no shuffles.
"""

import functools
import operator
from collections.abc import Sequence

from scons_mlir.analysis.integer_product import Formula, IntegerProduct
from scons_mlir.analysis.word_dots import WordFormat
from scons_mlir.ir import Body, Builder, Number, Value, affine, linalg, tensors
from scons_mlir.ir.linalg import Access
from scons_mlir.passes.split_loops import split_axis

#: An input, and how a linalg op reads it.
Read = tuple[Value, Access]


class MapBody(Body):
    """Of a linalg op without reductions, whose inputs are found as the body is built."""

    def __init__(self) -> None:
        super().__init__()
        self.reads: list[Read] = []

    def read(self, input: Value, access: Access) -> Value:
        self.reads.append((input, access))
        return self.parameter(input.element if input.is_shaped else input.type)

    def finish(self, build: Builder, sizes: Sequence[tensors.Index], result: Number) -> Value:
        self.parameter(result.type)
        inputs, accesses = [each for each, _ in self.reads], [each for _, each in self.reads]
        blank = tensors.empty(build, sizes, result.type)
        return build.add(linalg.generic(inputs, blank, self.yielding(result), accesses)).result


def pack_words(
    build: Builder, product: IntegerProduct, factor: Formula, terms: int, less: int = 0
) -> Read:
    """Of the factor less that number. Fields past the end of the reduction are 0."""
    (main, access), depth = factor.main, product.generic.sizes[product.depth] or 0
    sizes, packed = build.sizes(main), access.plain_loops.index(product.depth)
    sizes[packed] = count = -(-depth // terms)
    body, width = MapBody(), 32 // terms

    def element(read: Read, part: int) -> Value:
        """Each loop of the new op follows an axis of the main input."""
        tensor, axes = read[0], list(linalg.identity(len(sizes)).axes)
        if read is not factor.main:
            axes = [*read[1].substitute(lambda n: affine.loop(access.plain_loops.index(n))).axes]
        along = [n for n, axis in enumerate(axes) if axis.plain_loop == packed]
        if along and depth % terms:
            point = {loop: body.number(body.loop_index(loop)) for loop in range(len(sizes))}
            point[packed] = (point[packed] + part * count).at_most(depth - 1)
            return body.load(tensor, *(point[x.number] if x.loops else x.number for x in axes))
        for axis in reversed(along):
            tensor = split_axis(build, tensor, axis, count)
            axes.insert(axis, affine.constant(part))
        return body.read(tensor, Access(tuple(axes)))

    def field(part: int) -> Number:
        elements = {argument: element(read, part) for argument, read in factor.reads.items()}
        number = body.number(factor.compute(body, elements)) - less
        if (part + 1) * count > depth:
            place = body.number(body.loop_index(packed)) + part * count
            number = place.below(depth).choose(number, 0)
        placed: Number = (number & 2**width - 1) << part * width
        return placed

    word = functools.reduce(operator.or_, map(field, range(terms)))
    return body.finish(build, sizes, word), access


def multiply_words(
    build: Builder, product: IntegerProduct, words: Sequence[Read], start: Value, format: WordFormat
) -> Value:
    old, body = product.generic, Body("i32", "i32", "i32")
    left, right, total = map(body.number, body.arguments)
    operands, accesses = zip(*words, (start, old.accesses[-1]), strict=True)
    new = old.copy(operands, accesses).op
    new.regions = [[body.yielding(total + format.dot(left, right))]]
    return build.add(new).result
