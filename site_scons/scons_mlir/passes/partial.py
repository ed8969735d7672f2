"""Protects ops that touch only part of an operand from passes that assume they touch it all."""

from scons_mlir.analysis.generic import Generic
from scons_mlir.analysis.scheduled import open_blocks
from scons_mlir.errors import UserError
from scons_mlir.ir import Builder, Op, Shaped, Value, affine, rewrite, tensors
from scons_mlir.ir.affine import Affine
from scons_mlir.ir.rewriting import rewrite_ops
from scons_mlir.ir.types import Extent

_KEEP = "scons_mlir.keeps_the_rest"
_MARK = "builtin.unrealized_conversion_cast"


@rewrite(Generic, within=open_blocks)
def protect_partial_accesses(build: Builder, generic: Generic) -> list[Value]:
    is_computed = any(None in access.plain_loops for access in generic.accesses)
    casts = _fix_unit_outputs(build, generic) if is_computed else []
    for position, operand in enumerate(generic.op.operands):
        if operand.is_tensor and position < len(generic.inputs):
            if is_computed:
                _trim_window(build, generic, position)
        elif operand.is_tensor:
            _keep_the_rest(generic, position)
    build.add(generic.op)
    if is_computed:
        _keep_open_sizes(build, generic)
    build.ops += casts
    return generic.op.results


def forget_kept_outputs(generic: Generic) -> None:
    """Once an op writes to its final buffer, what it leaves alone stays."""
    writes_elements = any(access.axes for access in generic.accesses[len(generic.inputs) :])

    def forget(_: Builder, op: Op) -> Value | None:
        if _KEEP in op.attributes and writes_elements and not generic.loop_count:
            raise UserError("a 'linalg.generic' sets one element of its output. Use tensor.insert.")
        return op.operands[0] if _KEEP in op.attributes else None

    rewrite_ops(generic.op, forget, _MARK)


def _fix_unit_outputs(build: Builder, generic: Generic) -> list[Op]:
    """Upstream drops a loop of 1 but not an open axis that follows it, and then loses that size.

    Returns the casts that now make the op's old results.
    """
    op, known, casts = generic.op, generic.sizes, []
    for number, position in enumerate(range(len(op.operands) - len(op.results), len(op.operands))):
        shaped, loops = op.operands[position].shaped, generic.accesses[position].plain_loops
        sizes = tuple(
            1 if loop is not None and known[loop] == 1 else size
            for loop, size in zip(loops, shaped.sizes, strict=True)
        )
        if sizes != shaped.sizes:
            type = Shaped(sizes, shaped.element).tensor
            op.operands[position] = build.cast("tensor.cast", op.operands[position], type)
            old, op.results[number] = op.results[number], Value(type, op)
            casts.append(Op("tensor.cast", [op.results[number]], [old]))
    return casts


def _keep_open_sizes(build: Builder, generic: Generic) -> None:
    """Upstream takes a result's open size from the last index that the op writes along that axis.

    A slice of all of it, with the destination's sizes, now makes the op's old result.
    """
    op, written = generic.op, generic.accesses[len(generic.inputs) :]
    for number, (old, start) in enumerate(zip(op.results, generic.outputs, strict=False)):
        if (None, None) in zip(written[number].plain_loops, old.shaped.sizes, strict=True):
            op.results[number] = Value(old.type, op)
            bounds = [(0, size, 1) for size in build.sizes(start)]
            tensors.extract_slice(build, op.results[number], bounds)
            old.producer, build.ops[-1].results = build.ops[-1], [old]


def _keep_the_rest(generic: Generic, position: int) -> None:
    """Upstream discards an output that the body does not read, even if only its diagonal is set."""
    op, access, sizes = generic.op, generic.accesses[position], generic.sizes
    shape = op.operands[position].shaped.sizes
    axes = [n for n, size in zip(access.plain_loops, shape, strict=True) if (n, size) != (None, 1)]
    reaches_all = None not in axes and len(set(axes)) == len(axes)
    may_not_run = not all(size for loop, size in enumerate(sizes) if loop not in axes)
    if not reaches_all:  # or linalg-fold-unit-extent-dims would give it a new, empty output
        generic.set_reductions(range(len(sizes)))
    elif not may_not_run or generic.uses(position):
        return
    yielded, slot = op.body.ops[-1].operands, position - len(op.operands)
    old = op.body.arguments[position]
    mark = Op(_MARK, [yielded[slot], old], [Value(old.type)], attributes={_KEEP: None})
    op.body.ops.insert(-1, mark)
    yielded[slot] = mark.result


def _trim_window(build: Builder, generic: Generic, position: int) -> None:
    """Dropping a loop of 1 turns `d0 * 2 + d1` into `d1`, which then claims the axis's length."""
    image, access = generic.reads[position]
    known = generic.sizes
    at_risk = [n for n, axis in enumerate(access.axes) if _may_become_plain(axis, known)]
    if not at_risk:
        return
    extents = generic.extents(build)
    sizes = build.sizes(image)
    for n in at_risk:
        moving = _without_unit_loops(access.axes[n], known)
        used = build.binary("addi", build.at_last_turn(moving.bounds()[1], extents), 1)
        sizes[n] = build.binary("minsi", build.binary("maxsi", used, 0), sizes[n])
    bounds = [(0, size, 1) for size in sizes]
    generic.op.operands[position] = tensors.extract_slice(build, image, bounds)


def _may_become_plain(axis: Affine, sizes: list[Extent]) -> bool:
    """Stored kernel names depend on which operands are trimmed, so this must not grow."""
    if axis.is_increasing:
        return axis.plain_loop is None and any(sizes[loop] in (None, 1) for loop in axis.loops)
    rest = _without_unit_loops(axis, sizes).linear
    return rest is not None and (rest.constant, *rest.coefficients.values()) == (0, 1)


def _without_unit_loops(axis: Affine, sizes: list[Extent]) -> Affine:
    return axis.substitute(lambda n: affine.constant(0) if sizes[n] == 1 else affine.loop(n))
