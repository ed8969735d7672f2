"""Rounds the factors of a product to bf16, for `activations=bf16`.

Two neighbouring terms of a factor become the halves of one i32, which is what a processor's bf16
dot product takes. The new product's body spells that instruction out, so any code can run it.
"""

from dataclasses import dataclass

from scons_mlir.analysis.contraction import Contraction
from scons_mlir.analysis.generic import Generic
from scons_mlir.ir import Block, Body, Builder, Number, Op, Value, affine, linalg, tensors
from scons_mlir.ir.linalg import Access
from scons_mlir.passes.split_loops import split_axis

#: On the op that makes a pair, and on the one that gives such a product's next sum.
PAIRS = "scons_mlir.bf16_pairs"


@dataclass(frozen=True)
class Halves:
    """A factor before it is rounded, with an axis of two for the halves of each pair."""

    tensor: Value
    axis: int

    def split(self, build: Builder, axis: int, inner: int) -> "Halves":
        """The axis is one of the pairs' own."""
        is_before = axis < self.axis
        split = split_axis(build, self.tensor, axis + (not is_before), inner)
        return Halves(split, self.axis + is_before)

    def last_in(self, order: list[int]) -> list[int]:
        """For an order of the pairs' axes."""
        return [*(axis + (axis >= self.axis) for axis in order), self.axis]


def with_pairs(
    build: Builder, generic: Generic, loops: list[int]
) -> tuple[Op, list[Halves]] | None:
    """The new product, not yet added, and its factors. It halves the last suitable loop."""
    contraction = Contraction.of(generic)
    if not contraction or contraction.add.result.type != "f32" or len(generic.inputs) != 2:
        return None
    factors = contraction.left, contraction.right
    loop = next((loop for loop in reversed(loops) if _can_halve(generic, loop)), None)
    if loop is None or any(each.element not in ("f32", "f16", "bf16") for each in factors):
        return None
    halves, pairs = [], []
    for value, read in generic.reads:
        axis = read.plain_loops.index(loop)
        halves.append(half := Halves(split_axis(build, value, axis, 2), axis + 1))
        pairs.append(pair_up(build, half.tensor, half.last_in(list(range(len(read.axes))))))
    product = generic.copy([*pairs, *generic.outputs], generic.accesses).op
    product.regions = [[_dot_product()]]
    return product, halves


def has_pairs(op: Op) -> bool:
    return any(PAIRS in inner.attributes for inner in op.walk())


def pair_up(build: Builder, source: Value, order: list[int]) -> Value:
    """Like `tensors.transpose`, but the last axis of the result, of two, becomes an i32."""
    *kept, _ = order
    loops = {axis: affine.loop(loop) for loop, axis in enumerate(kept)}
    reads = [
        Access(tuple(loops.get(axis, affine.constant(half)) for axis in range(len(order))))
        for half in range(2)
    ]
    body = Body(source.element, source.element, "i32")
    low, high = (_rounded(body.number(half)).bits("i32") for half in body.arguments[:2])
    pair = low | (high << 16)
    body.ops[-1].attributes[PAIRS] = None
    block, sizes = body.yielding(pair), build.sizes(source)
    pairs = tensors.empty(build, [sizes[axis] for axis in kept], "i32")
    return build.add(linalg.generic([source, source], pairs, block, reads)).result


def _can_halve(generic: Generic, loop: int) -> bool:
    for value, read in generic.reads:
        if len(read.axes_along(loop)) != 1 or loop not in read.plain_loops:
            return False
        size = value.shaped.sizes[read.plain_loops.index(loop)]
        if not size or size % 2:
            return False
    return True


def _rounded(x: Number) -> Number:
    return x if x.type == "bf16" else x.cast("extf", "f32").cast("truncf", "bf16")


def _dot_product() -> Block:
    body = Body("i32", "i32", "f32")
    left, right, total = (Number(body, value, contracts=True) for value in body.arguments)
    total += (left & -0x10000).as_float() * (right & -0x10000).as_float()
    total += (left << 16).as_float() * (right << 16).as_float()
    body.ops[-1].attributes[PAIRS] = None
    return body.yielding(total)
