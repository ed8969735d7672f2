"""Shares out a kernel whose output map is no permutation, such as that of a diagonal.

Upstream's tiling cannot take such a map, so the schedule `plain` leaves the kernel on one thread.
"""

import math

from scons_mlir.analysis.generic import Generic
from scons_mlir.analysis.kernel import Kernel, typical
from scons_mlir.ir import Builder, Number, Op, Value
from scons_mlir.ir.affine import Affine
from scons_mlir.ir.rewriting import rewrite_ops
from scons_mlir.ir.types import Extent
from scons_mlir.passes.whole.kind import Threads

_FEWEST_POINTS = 4096


def share_partial_writes(kernel: Kernel, threads: Threads) -> None:
    """Threads take the loops that the written element determines. The others keep their order."""
    generic, function = kernel.main, kernel.function
    if generic.op.named("memref.store"):  # a sparse kernel, which writes anywhere
        return
    written = generic.accesses[len(generic.inputs) :]
    apart = [set().union(*(_determined(a, generic.sizes) for a in w.axes)) for w in written]
    shared = sorted(set.intersection(*apart))
    if threads is Threads.FEW and shared[1:] and shared[-1] == generic.loop_count - 1:
        shared.pop()  # for LLVM to vectorise
    is_small = math.prod(map(typical, generic.sizes)) < _FEWEST_POINTS and None not in generic.sizes
    if not shared or is_small or len(kernel.ops) > 1 or len(set(generic.outputs)) < len(written):
        return
    function.substitute({tensor: buffer.memref for tensor, buffer in kernel.buffers.items()})
    rewrite_ops(function, _on_buffers, "tensor.extract", "tensor.dim")
    *setup, end = (op for op in function.body.ops if not any(v.is_tensor for v in op.values))
    build = Builder(setup)
    extents = generic.extents(build)
    with build.every(*(extents[loop] for loop in shared)) as turns:
        _nest(build, generic, extents, dict(zip(shared, turns, strict=True)))
    function.body.ops = [*build.ops, end]


def _determined(axis: Affine, sizes: list[Extent]) -> set[int]:
    """The loops whose turn the axis's value tells, as a number tells its leading digits."""
    terms = (
        sorted(axis.linear.coefficients.items(), key=lambda term: abs(term[1]))
        if axis.linear
        else []
    )
    found: set[int] = set()
    reach = 0.0
    for loop, factor in terms:
        found = found | {loop} if abs(factor) > reach else set()
        reach += abs(factor) * ((sizes[loop] or math.inf) - 1)
    return found


def _on_buffers(_: Builder, op: Op) -> None:
    op.name = "memref.dim" if op.name == "tensor.dim" else "memref.load"


def _nest(
    build: Builder, generic: Generic, extents: dict[int, Value | int], turns: dict[int, Number]
) -> None:
    if left := extents.keys() - turns.keys():
        with build.each(0, extents[min(left)]) as turn:
            _nest(build, generic, extents, turns | {min(left): turn})
        return
    op, point = generic.op, {loop: turns[loop].value for loop in sorted(turns)}
    places = [[build.affine(axis, point) for axis in access.axes] for access in generic.accesses]
    values = {
        element: build.load(operand, *place) if operand.is_shaped else operand
        for element, operand, place in zip(op.body.arguments, op.operands, places, strict=True)
    }
    generic.inline(build, list(point.values()), values)
    for position, new in enumerate(op.body.ops[-1].operands, len(generic.inputs)):
        build.store(values.get(new, new), op.operands[position], *places[position])
