"""Makes the unpacking of quantised weights a prologue of the products that read them.

The weights then stay as small as they are stored. Upstream's fusion does so only for a product of
one row, as 'fuse' keeps it from repeating work for each row.
"""

import itertools
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass

from scons_mlir.analysis.generic import Generic, as_map
from scons_mlir.analysis.kernel import typical
from scons_mlir.analysis.scheduled import open_blocks
from scons_mlir.ir import Body, Builder, Module, Op, Value, linalg, tensors
from scons_mlir.ir.rewriting import rewrite_ops
from scons_mlir.passes.hoist import MANY_WEIGHTS, Fixed, has_integer_weights
from scons_mlir.passes.split_loops import can_split, split_loop


@dataclass(frozen=True)
class FuseUnpacking:
    #: A product that reads each weight more often than this reads them from scratch memory.
    most_rows: float = math.inf

    def __call__(self, module: Module) -> None:
        for function in filter(has_integer_weights, module.functions()):
            fuser = _Fuser(Fixed(function), self.most_rows)
            rewrite_ops(function, fuser.rewrite, Generic.NAME, within=open_blocks)


@dataclass(frozen=True)
class _Fuser:
    fixed: Fixed
    most_rows: float

    def rewrite(self, build: Builder, op: Op) -> Value | None:
        product = Generic(op)
        if not (op.results and product.is_simple_reduction) or op.result in self.fixed:
            return None
        while (position := self._next_input(product)) is not None:
            product = fuse_producer(build, product, position)
        if product.op is op:
            return None
        written = [loop for axis in product.accesses[-1].axes for loop in axis.loops]
        product.reorder_loops([*written, *product.reductions])
        result = build.add(product.op).result
        if result.type == op.result.type:
            return result
        groups = _groups(op.result.shaped.sizes, result.shaped.sizes)
        return tensors.collapse(build, result, groups, op.result.type)

    def _next_input(self, product: Generic) -> int | None:
        has_window = any(access.has_window for access in product.accesses)
        for position, (value, read) in enumerate(product.reads):
            source = tensors.behind_reshapes(value)
            producer = as_map(source.producer) if source in self.fixed.unpacked else None
            if not producer or producer.tables or not read.is_permutation:
                continue
            others = (size for loop, size in enumerate(product.sizes) if loop not in read.loops)
            is_small = math.prod(map(typical, value.shaped.sizes)) < MANY_WEIGHTS
            # A depthwise convolution's schedule needs plain filters.
            if math.prod(map(typical, others)) > self.most_rows or (has_window and is_small):
                continue
            if _can_refine(product, read, value, producer):
                return position
        return None


def _cuts(*values: Value) -> list[int]:
    """Where any of them begins a new axis, in elements from the end."""
    sizes = ([*map(typical, reversed(value.shaped.sizes))] for value in values)
    return sorted({cut for each in sizes for cut in itertools.accumulate([1, *each], operator.mul)})


def _splits(access: linalg.Access, value: Value, cuts: list[int]) -> list[tuple[int, int]]:
    """The loops, and the sizes to split off their ends, that give this operand those cuts."""
    splits, low = [], 1
    for axis, size in reversed([*zip(access.axes, value.shaped.sizes, strict=True)]):
        high = low * typical(size)
        inside = [low, *(cut for cut in cuts if low < cut < high)]
        splits += [(min(axis.loops), b // a) for a, b in itertools.pairwise(inside)]
        low = high
    return splits


def _can_refine(product: Generic, read: linalg.Access, value: Value, producer: Generic) -> bool:
    """Whether splitting loops can do away with the reshapes between the two."""
    source, cuts = producer.op.result, _cuts(value, producer.op.result)
    ours, theirs = _splits(read, value, cuts), _splits(producer.accesses[-1], source, cuts)
    return (
        all(size != 1 for each in (value, source) for size in each.shaped.sizes)
        and all(high % low == 0 for low, high in itertools.pairwise(cuts))
        and all(can_split(product, loop) for loop, _ in ours)
        and all(can_split(producer, loop) for loop, _ in theirs)
    )


def fuse_producer(build: Builder, product: Generic, position: int) -> Generic:
    """The new op, which is not yet added, computes that input's elements itself."""
    value = product.inputs[position]
    producer = as_map(tensors.behind_reshapes(value).producer)
    assert producer
    source, cuts = producer.op.result, _cuts(value, producer.op.result)
    for loop, inner in _splits(product.accesses[position], value, cuts):
        product = split_loop(build, product, loop, inner)
    for loop, inner in _splits(producer.accesses[-1], source, cuts):
        producer = split_loop(build, producer, loop, inner)

    loops = dict(
        zip(producer.accesses[-1].plain_loops, product.accesses[position].axes, strict=True)
    )
    operands, accesses = list(product.op.operands), list(product.accesses)
    operands[position : position + 1] = producer.inputs
    accesses[position : position + 1] = (
        read.substitute(loops.__getitem__) for _, read in producer.reads
    )
    fused = product.copy(operands, accesses)

    body = Body(*(each.element if each.is_shaped else each.type for each in producer.inputs))
    point = [body.loop_index(min(loops[loop].loops)) for loop in range(producer.loop_count)]
    values = dict(zip(producer.op.body.arguments, body.arguments, strict=False))
    producer.inline(body, point, values)
    used = {operand for op in body.ops for inner in op.walk() for operand in inner.operands}
    (weight,) = producer.op.body.ops[-1].operands
    block, replaced = fused.op.body, fused.op.body.arguments[position]
    block.ops[:0] = (op for op in body.ops if op.name != "linalg.index" or op.result in used)
    block.arguments[position : position + 1] = body.arguments
    fused.op.substitute({replaced: values.get(weight, weight)})
    return fused


def _groups(coarse: Sequence[int | None], fine: Sequence[int | None]) -> list[list[int]]:
    """The axes of `fine` that each of `coarse` was split into."""
    groups, axes = [], iter(range(len(fine)))
    for size in coarse:
        groups.append(group := [next(axes)])
        while size and math.prod(typical(fine[axis]) for axis in group) < size:
            group.append(next(axes))
    return groups
