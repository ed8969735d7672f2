"""Cuts a long reduction with few results into parts, which threads and streams can share.

Upstream's split_reduction takes only one loop, and only sizes that the parts divide.
"""

import math

from scons_mlir.backends.cpu.splitting import split_axis, with_axis, with_loop
from scons_mlir.ir import Block, Builder, Module, Op, Shaped, Value, generic, linalg, tensors
from scons_mlir.ir.linalg import Access
from scons_mlir.program.host import rewrite_ops
from scons_mlir.program.kernel import NEUTRAL, free_order_combiner

_FEW_RESULTS = 16
_MANY_TERMS = 2**17
_PARTS = 64


def split_long_reductions(module: Module) -> None:
    for function in module.functions():
        rewrite_ops(function, _rewrite)


def _rewrite(build: Builder, op: Op) -> Value | None:
    loop = _long_loop(op)
    if loop is None or not (combiner := free_order_combiner(op)):
        build.add(op)
        return None
    size, start = linalg.loop_sizes(op)[loop] or 0, op.operands[-1]
    length = size // _PARTS
    *reads, write = linalg.accesses(op)

    def cut(first: int, count: int) -> list[Value]:
        pairs = zip(op.operands, reads, strict=False)
        return [_slice(build, value, read, loop, first, count) for value, read in pairs]

    part, inputs = linalg.loop_count(op), cut(0, length * _PARTS)
    parted = list(reads)
    for position, read in enumerate(reads):
        if loop in read.loops:
            axis = read.plain_loops.index(loop)
            inputs[position] = split_axis(build, inputs[position], axis, length)
            parted[position] = with_axis(read, axis - 1, part)
    written = with_axis(write, len(write.axes) - 1, part)
    parts = with_loop(op, part, [*inputs, _starts(build, start, combiner)], [*parted, written])
    build.add(parts)
    if rest := size % _PARTS:
        tail = tensors.with_operands(op, [*cut(size - rest, rest), start], [*reads, write])
        start = build.add(tail).result

    body = Block([Value(combiner.result.type), Value(combiner.result.type)])
    combined = Op(combiner.name, list(body.arguments), [Value(combiner.result.type)])
    body.ops += [combined, Op("linalg.yield", [combined.result])]
    read = generic.identity(len(write.axes) + 1)
    return build.add(generic.reduction(parts.result, read, start, 1, body)).result


def _long_loop(op: Op) -> int | None:
    """The first reduction loop that is long enough to cut, if the op is worth it."""
    if op.name != linalg.GENERIC or len(op.results) != 1:
        return None
    *reads, write = linalg.accesses(op)
    parallel, reductions = linalg.parallel_loops(op), linalg.reduction_loops(op)
    if not reductions or not write.is_permutation_of(parallel):
        return None
    if not all(Shaped.of(value.type).is_static for value in op.operands if linalg.is_shaped(value)):
        return None
    sizes = [size or 0 for size in linalg.loop_sizes(op)]
    results, terms = (math.prod(sizes[loop] for loop in loops) for loops in (parallel, reductions))
    if not 0 < results < _FEW_RESULTS or terms < _MANY_TERMS:
        return None
    if not all(read.is_permutation_of([*read.loops]) for read in reads):
        return None
    if any(inner.name == "linalg.index" for inner in op.walk()):
        return None
    return next((loop for loop in reductions if sizes[loop] >= _PARTS), None)


def _slice(build: Builder, value: Value, read: Access, loop: int, first: int, count: int) -> Value:
    if loop not in read.loops:
        return value
    bounds = [
        (first, count, 1) if along == loop else (0, size, 1)
        for along, size in zip(read.plain_loops, build.sizes(value), strict=True)
    ]
    type = tensors.tensor_type([size for _, size, _ in bounds], Shaped.of(value.type).element)
    return tensors.extract_slice(build, value, bounds, type)


def _starts(build: Builder, start: Value, combiner: Op) -> Value:
    sizes, element = [*build.sizes(start), _PARTS], combiner.result.type
    if neutral := NEUTRAL.get(combiner.name.removeprefix("arith.")):
        return tensors.filled(build, build.constant(neutral, element), sizes)
    copy = generic.copy(start, tensors.empty(build, sizes, element))
    generic.set_accesses(copy, [generic.identity(len(sizes) - 1), generic.identity(len(sizes))])
    return build.add(copy).result
