"""Protects ops that touch only part of an operand from passes that assume they touch it all."""

from scons_mlir.errors import UserError
from scons_mlir.ir import Builder, Module, Op, Shaped, Value, affine, generic, linalg, tensors
from scons_mlir.ir.types import is_tensor
from scons_mlir.program.host import rewrite_ops

_KEEP = "scons_mlir.keeps_the_rest"


def protect_partial_accesses(module: Module) -> None:
    for function in module.functions():
        rewrite_ops(function, _protect)


def forget_kept_outputs(op: Op) -> None:
    """Once an op writes to its final buffer, what it leaves alone stays."""
    marks = [inner for inner in op.body.ops if _KEEP in inner.attributes]
    outputs = linalg.accesses(op)[len(linalg.inputs(op)) :]
    if marks and not linalg.loop_count(op) and any(access.axes for access in outputs):
        raise UserError("a 'linalg.generic' sets one element of its output. Use tensor.insert.")
    op.body.ops = [inner for inner in op.body.ops if inner not in marks]
    op.substitute({mark.result: mark.operands[0] for mark in marks})


def _protect(build: Builder, op: Op) -> None:
    if op.name == linalg.GENERIC:
        inputs = len(linalg.inputs(op))
        for position, operand in enumerate(op.operands):
            if not is_tensor(operand.type):
                continue
            if position >= inputs:
                _keep_the_rest(op, position)
            else:
                _trim_window(build, op, position)
    build.add(op)


def _keep_the_rest(op: Op, position: int) -> None:
    """Upstream discards an output that the body does not read, even if only its diagonal is set."""
    access, sizes = linalg.accesses(op)[position], linalg.loop_sizes(op)
    shape = Shaped.of(op.operands[position].type).sizes
    axes = [n for n, size in zip(access.plain_loops, shape, strict=True) if (n, size) != (None, 1)]
    reaches_all = None not in axes and len(set(axes)) == len(axes)
    may_not_run = not all(size for loop, size in enumerate(sizes) if loop not in axes)
    if not reaches_all:  # or linalg-fold-unit-extent-dims would give it a new, empty output
        generic.set_iterators(op, ["reduction"] * len(sizes))
    elif not may_not_run or linalg.reads(op, position):
        return
    yielded, slot = op.body.ops[-1].operands, position - len(op.operands)
    old = op.body.arguments[position]
    mark = Op("builtin.unrealized_conversion_cast", [yielded[slot], old], [Value(old.type)])
    mark.attributes[_KEEP] = None
    op.body.ops.insert(-1, mark)
    yielded[slot] = mark.result


def _trim_window(build: Builder, op: Op, position: int) -> None:
    """Dropping a loop of 1 turns `d0 * 2 + d1` into `d1`, which then claims the axis's length."""
    access, image = linalg.accesses(op)[position], op.operands[position]
    known, shaped = linalg.loop_sizes(op), Shaped.of(image.type)
    at_risk = [
        n
        for n, axis in enumerate(access.axes)
        if axis.plain_loop is None and any(known[loop] in (None, 1) for loop in axis.loops)
    ]
    if not at_risk:
        return
    extents = generic.extents(build, op)
    sizes = build.sizes(image)
    for n in at_risk:
        moving = access.axes[n].substitute(
            lambda loop: affine.constant(0) if known[loop] == 1 else affine.loop(loop)
        )
        used = build.binary("addi", build.at_last_turn(moving.bounds()[1], extents), 1)
        sizes[n] = build.binary("minsi", build.binary("maxsi", used, 0), sizes[n])
    type = tensors.tensor_type(sizes, shaped.element)
    op.operands[position] = tensors.extract_slice(build, image, [(0, n, 1) for n in sizes], type)
