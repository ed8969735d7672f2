"""Multiplies quantised weights as integers, for `activations=int16`.

The other factor is rounded to 16-bit integers, with a scale for each run of 32 terms. Two of them
make one i32, and so do two weights, which is what a processor's integer dot product takes. The
weights are laid out so that a shift and a mask give such a pair. The new product's body spells all
of this out, so any code can run it; a register tile sums a whole run before it scales.
"""

import functools
import math
import operator
from dataclasses import dataclass
from typing import NamedTuple

from scons_mlir.analysis.dataflow import loops_of, sources_of
from scons_mlir.analysis.generic import Generic
from scons_mlir.analysis.scheduled import open_blocks
from scons_mlir.ir import Body, Builder, Module, Number, Op, Value, affine, linalg, tensors
from scons_mlir.ir.linalg import Access
from scons_mlir.ir.rewriting import rewrite_ops
from scons_mlir.kernels.quantized import QuantizedProduct
from scons_mlir.passes.hoist import Fixed, has_integer_weights
from scons_mlir.passes.split_loops import split_axis

#: On the op that adds the two products of a pair.
_DOT = "scons_mlir.integer_dot"
#: On the op that makes a float of their sum. The rest of the body is a multiple of that, plus
#: what it adds where the last loop is 0.
_SUM = "scons_mlir.integer_sum"
#: On an op that makes words of weights. It can make them in any order.
WORDS = "scons_mlir.words"
#: On the op that makes a pair of the other factor.
ROUNDED = "scons_mlir.i16_pairs"

_RUNS = (32, 16)  # terms
_LARGEST = 32767
#: Added to a scale, so that a run of zeros can be divided by it.
_TINY = 1e-37
#: Adding it rounds an f32 to an integer, and leaves that in the last bits.
_ROUNDER = 1.5 * 2**23


class IntegerDots(NamedTuple):
    """What a register tile needs of such a product."""

    #: The two words of each dot product.
    pairs: list[list[Value]]
    sum: Value

    @staticmethod
    def of(op: Op) -> "IntegerDots | None":
        ops = op.body.ops if op.regions else []
        sums = [each.operands[0] for each in ops if _SUM in each.attributes]
        pairs = [_words_of(each) for each in ops if _DOT in each.attributes]
        is_whole = sums and pairs and all(len(pair) == 2 for pair in pairs)
        return IntegerDots(pairs, sums[0]) if is_whole else None


def _words_of(dot: Op) -> list[Value]:
    upper = dot.operands[1].made_by("arith.muli")
    shifts = (half.made_by("arith.shrsi") for half in (upper.operands if upper else ()))
    return [shift.operands[0] for shift in shifts if shift]


def use_integer_dots(module: Module) -> None:
    for function in filter(has_integer_weights, module.functions()):
        pattern = functools.partial(_rewrite, Fixed(function))
        rewrite_ops(function, pattern, Generic.NAME, within=open_blocks)


@dataclass(frozen=True)
class _Layout:
    """A word has the last `width` bits of `terms` weights: one half of them in each of its halves.

    If they have `more` bits, those of a whole run are in another word.
    """

    run: int
    width: int
    more: int

    @property
    def terms(self) -> int:
        return 32 // self.width

    @property
    def pairs(self) -> int:
        return self.terms // 2

    @staticmethod
    def of(product: QuantizedProduct) -> "_Layout | None":
        bits = (product.bounds[1] - product.bounds[0]).bit_length()
        run = next((run for run in _RUNS if product.group and product.group % run == 0), 0)
        if not run or bits > 8 or abs(product.bounds[0]) > _LARGEST:
            return None
        more = max(bits - 4, 0)
        return _Layout(run, 4, more) if more * run <= 32 else _Layout(run, 8, 0)


def _rewrite(fixed: Fixed, build: Builder, op: Op) -> Value | None:
    product = QuantizedProduct.of(Generic(op), fixed)
    layout = product and _Layout.of(product)
    if not product or not layout or op.result in fixed:
        return None
    return _Product(build, product, layout).write()


class _Product:
    """Its loops: the old parallel ones, the old outer reductions, a group's runs, a run's words."""

    def __init__(self, build: Builder, product: QuantizedProduct, layout: _Layout) -> None:
        self.build, self.product, self.layout = build, product, layout
        self.old = old = product.generic
        self.run_loop, self.word_loop = old.loop_count, old.loop_count + 1
        self.sizes = {loop: size or 0 for loop, size in enumerate(old.sizes)}
        self.sizes[self.run_loop] = product.group // layout.run
        self.sizes[self.word_loop] = layout.run // layout.terms
        self.runs = [n for n in (*product.outer, self.run_loop) if self.sizes[n] > 1]
        varying = loops_of(old, product.conversion.result)
        self.columns = [loop for loop in old.parallel if loop in varying]

    def write(self) -> Value:
        old, layout, body = self.old, self.layout, Body()
        reads: list[tuple[Value, Access]] = []

        def read(tensor: Value, access: Access) -> Number:
            reads.append((tensor, access))
            element = tensor.element if tensor.is_shaped else tensor.type
            return Number(body, body.parameter(element), contracts=True)

        x_read = old.accesses[self.product.position]
        rows = [min(axis.loops) for axis in x_read.axes[: -len(old.reductions)]]
        each_run, each_word = [*rows, *self.runs], [*rows, *self.runs, self.word_loop]
        pairs, steps, totals = self._rounded(len(rows))
        word = body.number(body.loop_index(self.word_loop)).cast("index_cast", "i32")
        low = read(*self._words(self.word_loop))
        high = read(*self._words()) if layout.more else None
        dots = []
        for pair in range(layout.pairs):
            x = read(pairs, Access((*map(affine.loop, each_word), affine.constant(pair))))
            weights = (low >> pair * layout.width) & _twice(2**layout.width - 1)
            if high is not None:
                upper = high >> (word * layout.pairs + pair) * layout.more
                weights |= (upper & _twice(2**layout.more - 1)) << layout.width
            dots.append(_dot(weights, x))
        whole = functools.reduce(operator.add, dots).cast("sitofp", "f32")
        body.ops[-1].attributes[_SUM] = None

        step, total = (read(each, Access.of_loops(each_run)) for each in (steps, totals))
        once = word.equals(0).choose(total, 0.0)
        values: dict[Value, Value] = {}

        def copied(value: Value) -> Number:
            needed = sources_of(value) - values.keys()
            for argument, given in zip(old.op.body.arguments, old.reads, strict=False):
                if argument in needed:
                    values[argument] = read(*given).value
            body.ops += (op.clone(values) for op in old.op.body.ops if needed & {*op.results})
            return Number(body, values.get(value, value), contracts=True)

        scale, shift = self.product.scale_and_shift(copied)
        least = self.product.bounds[0]
        term = whole * step + once * least if least else whole * step
        so_far = Number(body, body.parameter("f32"), contracts=True)
        so_far += term if scale is None else term * scale
        block = body.yielding(so_far if shift is None else so_far + shift * once)

        operands = [*(tensor for tensor, _ in reads), *old.outputs]
        accesses = [*(access for _, access in reads), old.accesses[-1]]
        new = old.copy(operands, accesses, self.word_loop)
        new.op.regions = [[block]]
        new.set_reductions([*self.runs, self.word_loop])
        new.reorder_loops([*old.parallel, *self.runs, self.word_loop])
        return self.build.add(new.op).result

    def _words(self, *word_loop: int) -> tuple[Value, Access]:
        """With that loop, the words of the last bits. Without, those of the others."""
        old, layout, product, body = self.old, self.layout, self.product, Body("i32")
        loops = [*self.columns, *self.runs, *word_loop]
        point = {loop: body.number(0) for loop in self.sizes}
        point |= {loop: body.number(body.loop_index(n)) for n, loop in enumerate(loops)}
        first = point[self.run_loop] * layout.run + point[self.word_loop] * layout.terms
        needed, word = sources_of(product.conversion.operands[0]), [body.constant(0, "i32")]
        with body.each(0, layout.terms if word_loop else layout.run, 1, word) as term:
            place = (first + term).digits([self.sizes[loop] for loop in product.inner])
            point |= zip(product.inner, place, strict=True)
            values = {
                argument: body.load(tensor, *(point[min(axis.loops)] for axis in read.axes))
                if tensor.is_shaped
                else tensor
                for argument, (tensor, read) in zip(old.op.body.arguments, old.reads, strict=False)
                if argument in needed
            }
            skipped = (op for op in old.op.body.ops if not needed.intersection(op.results))
            old.inline(body, [point[n].value for n in range(old.loop_count)], values, *skipped)
            integer = body.number(values[product.conversion.operands[0]])
            is_signed = product.conversion.name == "arith.sitofp"
            field = integer.resized("i32", signed=is_signed) - product.bounds[0]
            half, pair = term // layout.pairs % 2, term % layout.pairs
            if word_loop:
                bits, shift = field & 2**layout.width - 1, pair * layout.width
            else:
                pair += term // layout.terms * layout.pairs
                bits, shift = field >> layout.width, pair * layout.more
            word[0] = (bits << (half * 16 + shift).cast("index_cast", "i32") | word[0]).value
        words = tensors.empty(self.build, [self.sizes[loop] for loop in loops], "i32")
        made = self.build.add(linalg.generic([], words, body.yielding(*word)))
        made.attributes[WORDS] = None
        return made.result, Access.of_loops(loops)

    def _rounded(self, rank: int) -> list[Value]:
        """x as pairs, and for each run what a step of 1 stands for, and its sum.

        They are made in one shape whatever the groups are, so that products can share them.
        """
        build, layout, x = self.build, self.layout, self.old.inputs[self.product.position]
        rows = [[axis] for axis in range(rank)]
        if x.shaped.rank > rank + 1:
            x = tensors.collapse(build, x, [*rows, list(range(rank, x.shaped.rank))])
        x = split_axis(build, x, rank, layout.run)
        steps = _steps(build, x)
        pairs = _pairs(build, split_axis(build, x, rank + 1, layout.terms), steps)
        sizes = [self.sizes[loop] for loop in self.runs]
        return [
            _reshaped(build, t, rank, sizes) for t in (pairs, steps, _totals(build, pairs, steps))
        ]


def _twice(half: int) -> int:
    return half * 0x10001


def _halves(word: Number) -> list[Number]:
    return [(word << 16).apply("arith.shrsi", 16), word.apply("arith.shrsi", 16)]


def _dot(left: Number, right: Number) -> Number:
    lower, upper = map(operator.mul, _halves(left), _halves(right))
    dot: Number = lower + upper
    dot.build.ops[-1].attributes[_DOT] = None
    return dot


def _reduced(build: Builder, source: Value, count: int, body: Body, result: Number) -> Value:
    """Its last `count` axes, from an integer 0."""
    start = tensors.filled(build, build.constant(0, "i32"), build.sizes(source)[:-count])
    whole = [linalg.identity(source.shaped.rank)]
    return build.add(linalg.generic([source], start, body.yielding(result), whole, count)).result


def _mapped(build: Builder, inputs: list[Value], body: Body, result: Number) -> Value:
    blank = tensors.empty(build, build.sizes(inputs[0]), result.type)
    return build.add(linalg.generic(inputs, blank, body.yielding(result))).result


def _steps(build: Builder, runs: Value) -> Value:
    """Sizes are ordered as their bits are, with NaN above all, which then reaches the results."""
    body = Body(runs.element, "i32")
    x, most = map(body.number, body.arguments)
    largest = _reduced(build, runs, 1, body, most.at_least(abs(x.cast("extf", "f32")).bits()))
    body = Body("i32", "f32")
    size = body.number(body.arguments[0]).as_float()
    return _mapped(build, [largest], body, size * (1 / _LARGEST) + _TINY)


def _pairs(build: Builder, words: Value, steps: Value) -> Value:
    *sizes, terms = build.sizes(words)
    assert isinstance(terms, int)
    halves, rank = split_axis(build, words, len(sizes), terms // 2), len(sizes) + 1
    *outer, pair = linalg.identity(rank).axes
    reads = [Access((*outer, affine.constant(half), pair)) for half in range(2)]
    body = Body(words.element, words.element, "f32", "i32")
    *both, step, _ = map(body.number, body.arguments)
    low, high = ((x.cast("extf", "f32") / step + _ROUNDER).bits() for x in both)
    pair_of_both = low & 0xFFFF | high << 16
    body.ops[-1].attributes[ROUNDED] = None
    block = body.yielding(pair_of_both)
    blank = tensors.empty(build, [*sizes, terms // 2], "i32")
    reads.append(linalg.identity(rank - 2))
    return build.add(linalg.generic([halves, halves, steps], blank, block, reads)).result


def _totals(build: Builder, pairs: Value, steps: Value) -> Value:
    rank = steps.shaped.rank
    runs = tensors.collapse(build, pairs, tensors.splitting(rank + 1, rank))
    body = Body("i32", "i32")
    pair, so_far = map(body.number, body.arguments)
    sums = _reduced(build, runs, 1, body, so_far + operator.add(*_halves(pair)))
    body = Body("i32", "f32", "f32")
    whole, step, _ = map(body.number, body.arguments)
    return _mapped(build, [sums, steps], body, whole.cast("sitofp", "f32") * step)


def _reshaped(build: Builder, tensor: Value, axis: int, sizes: list[int]) -> Value:
    """With axes of these sizes in place of that one. Without any, it has the size 1."""
    if not sizes:
        groups = [[n] for n in range(tensor.shaped.rank) if n != axis]
        for group in groups[max(axis - 1, 0) :][:1]:
            group[:] = sorted([*group, axis])
        return tensors.collapse(build, tensor, groups)
    for position in range(1, len(sizes)):
        tensor = split_axis(build, tensor, axis + position - 1, math.prod(sizes[position:]))
    return tensor
