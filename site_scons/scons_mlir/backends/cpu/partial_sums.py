"""Cuts a long reduction with few results into parts, which threads and streams can share.

Upstream's split_reduction takes only one loop, and only sizes that the parts divide.
"""

import math

from scons_mlir.analysis.generic import NEUTRAL, Generic
from scons_mlir.analysis.scheduled import open_blocks
from scons_mlir.ir import Body, Builder, Op, Value, linalg, rewrite, tensors
from scons_mlir.ir.linalg import Access
from scons_mlir.passes.split_loops import split_axis, with_axis

_FEW_RESULTS = 16
_MANY_TERMS = 2**17
_PARTS = 64


@rewrite(Generic, within=open_blocks)
def split_long_reductions(build: Builder, generic: Generic) -> Value | None:
    loop = _long_loop(generic)
    if loop is None or not (combiner := generic.free_order_combiner):
        return None
    size, start = generic.sizes[loop] or 0, generic.outputs[0]
    length = size // _PARTS
    *reads, write = generic.accesses

    def cut(first: int, count: int) -> list[Value]:
        return [_slice(build, value, read, loop, first, count) for value, read in generic.reads]

    part, inputs = generic.loop_count, cut(0, length * _PARTS)
    parted = list(reads)
    for position, read in enumerate(reads):
        if loop in read.loops:
            axis = read.plain_loops.index(loop)
            inputs[position] = split_axis(build, inputs[position], axis, length)
            parted[position] = with_axis(read, axis - 1, part)
    written = with_axis(write, len(write.axes) - 1, part)
    parts = generic.copy([*inputs, _starts(build, start, combiner)], [*parted, written], part).op
    build.add(parts)
    if rest := size % _PARTS:
        tail = generic.copy([*cut(size - rest, rest), start], [*reads, write]).op
        start = build.add(tail).result

    body = Body(start.element, start.element)
    block = body.yielding(body.make(combiner.name, start.element, *body.arguments))
    read = linalg.identity(len(write.axes) + 1)
    return build.add(linalg.generic([parts.result], start, block, [read], 1)).result


def _long_loop(generic: Generic) -> int | None:
    """The first reduction loop that is long enough to cut, if the op is worth it."""
    if not generic.op.results or not generic.is_simple_reduction or generic.indexed_loops:
        return None
    if not all(v.shaped.is_static and access.is_permutation for v, access in generic.shaped):
        return None
    sizes, reductions = [size or 0 for size in generic.sizes], generic.reductions
    results = math.prod(sizes[loop] for loop in generic.parallel)
    terms = math.prod(sizes[loop] for loop in reductions)
    if not 0 < results < _FEW_RESULTS or terms < _MANY_TERMS:
        return None
    return next((loop for loop in reductions if sizes[loop] >= _PARTS), None)


def _slice(build: Builder, value: Value, read: Access, loop: int, first: int, count: int) -> Value:
    if loop not in read.loops:
        return value
    bounds = [
        (first, count, 1) if along == loop else (0, size, 1)
        for along, size in zip(read.plain_loops, build.sizes(value), strict=True)
    ]
    return tensors.extract_slice(build, value, bounds)


def _starts(build: Builder, start: Value, combiner: Op) -> Value:
    sizes, element = [*build.sizes(start), _PARTS], combiner.result.type
    if neutral := NEUTRAL.get(combiner.name.removeprefix("arith.")):
        return tensors.filled(build, build.constant(neutral, element), sizes)
    read = linalg.identity(len(sizes) - 1)
    return build.add(linalg.copy(start, tensors.empty(build, sizes, element), read)).result
