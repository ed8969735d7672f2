"""Gives products of small integers the form of a processor's integer dot product. All is exact.

A few terms of each factor become the fields of one i32 word. The stage 'hoist' then sees to it that
the words of weights are made only once.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass

from scons_mlir.analysis.generic import Generic
from scons_mlir.analysis.integer_product import Formula, IntegerProduct
from scons_mlir.analysis.scheduled import open_blocks
from scons_mlir.analysis.word_dots import WordFormat
from scons_mlir.ir import Builder, Module, Op, Value
from scons_mlir.ir.rewriting import rewrite_ops
from scons_mlir.kernels.integer_products.offsets import SIGNED, UNSIGNED, Bytes, multiply_bytes
from scons_mlir.kernels.integer_products.prologues import with_prologues
from scons_mlir.kernels.integer_products.words import multiply_words, pack_words
from scons_mlir.kernels.machine import Machine
from scons_mlir.passes.hoist import Fixed

#: Words that are made on every call pay only if this many results share each.
_FEWEST_USES = 8
#: With fewer rows, a CPU waits for the weights to come from memory.
_MANY_ROWS = 4
#: Two products of such numbers and unsigned bytes add up in an i16.
_SEVEN_BITS = -64, 64

#: It returns the product's new result, or None to keep it.
_Pattern = Callable[[Builder, IntegerProduct, Fixed], Value | None]


@dataclass(frozen=True)
class MultiplyWords:
    """For x86, whose dot products take pairs of i16, or unsigned bytes times signed ones."""

    machine: Machine

    def __call__(self, module: Module) -> None:
        if self.machine.has_integer_dots:
            _rewrite_products(module, self._multiply)

    def _multiply(self, build: Builder, product: IntegerProduct, _: Fixed) -> Value | None:
        has_few_rows = min(map(product.uses_of, product.factors)) < _MANY_ROWS
        wanted = [_SEVEN_BITS] + [SIGNED] * (self.machine.has_vnni or has_few_rows)
        for bounds in wanted:
            for left, right in (product.factors, product.factors[::-1]):
                unsigned, signed = (
                    Bytes.of(product, left, UNSIGNED),
                    Bytes.of(product, right, bounds),
                )
                if unsigned and signed:
                    format = WordFormat(4, left_signed=False, fits_i16=bounds == _SEVEN_BITS)
                    return multiply_bytes(build, product, [unsigned, signed], format)
        if not all(-(2**15) <= n < 2**15 for factor in product.factors for n in factor.bounds):
            return None
        # A half holds a byte less its zero point, so these sums need no correction.
        words = [pack_words(build, product, factor, 2) for factor in product.factors]
        return multiply_words(build, product, words, product.generic.outputs[0], WordFormat(2))


def multiply_quads(module: Module) -> None:
    """For NVIDIA GPUs, whose dot products take bytes of either sign."""

    def multiply(build: Builder, product: IntegerProduct, fixed: Fixed) -> Value | None:
        factors = []
        for factor in product.factors:
            ways = filter(None, (Bytes.of(product, factor, each) for each in (SIGNED, UNSIGNED)))
            if not (best := min(ways, key=lambda way: way.has_offset, default=None)):
                return None
            factors.append(best)
        format = WordFormat(4, *(each.is_signed for each in factors))
        turned = [_is_fixed(factor, fixed) for factor in product.factors]
        return multiply_bytes(build, product, factors, format, turned)

    _rewrite_products(module, multiply)


def _rewrite_products(module: Module, pattern: _Pattern) -> None:
    for function in module.functions():
        if any(op.result.type == "i32" for op in function.named("arith.muli")):
            step = functools.partial(_rewrite, pattern, Fixed(function))
            rewrite_ops(function, step, Generic.NAME, within=open_blocks)


def _rewrite(pattern: _Pattern, fixed: Fixed, build: Builder, op: Op) -> Value | None:
    product = IntegerProduct.of(Generic(op))
    if not product or op.result in fixed:
        return None
    product = IntegerProduct.of(with_prologues(build, product.generic)) or product
    for factor in product.factors:
        if not _is_fixed(factor, fixed) and product.uses_of(factor) < _FEWEST_USES:
            return None
    return pattern(build, product, fixed)


def _is_fixed(factor: Formula, fixed: Fixed) -> bool:
    return all(value in fixed for value in factor.captures)
