"""Merges neighbouring loops that every operand walks as one.

Fusion splits loops to get through reshapes. Merged again, they are long enough to vectorise, and
kernels that differed only in the split become one.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from scons_mlir.ir import Op, Shaped, Value, generic, linalg
from scons_mlir.ir.linalg import Access

#: Gives a value that is the same buffer, with the same open sizes and strides, as another type.
Retype = Callable[[Value, str], Value]


def merge_loops(ops: Sequence[Op], retype: Retype) -> None:
    """The ops number their parallel loops alike, and only one has further loops."""
    main = max(ops, key=linalg.loop_count)
    for outer in reversed(range(linalg.loop_count(main) - 1)):
        having = [op for op in ops if outer + 1 < linalg.loop_count(op)]
        same_kind = (outer in linalg.parallel_loops(main)) == (
            outer + 1 in linalg.parallel_loops(main)
        )
        if same_kind and all(_can_merge(op, outer) for op in having):
            for op in having:
                _merge(op, outer, retype)


def _can_merge(op: Op, outer: int) -> bool:
    pair = {outer, outer + 1}
    if any(
        inner.name == "linalg.index" and linalg.index_loop(inner) in pair for inner in op.walk()
    ):
        return False
    for value, access in zip(op.operands, linalg.accesses(op), strict=True):
        axes = access.axes_along(*pair)
        if not axes:
            continue
        first, shaped = axes[0], Shaped.of(value.type)
        if axes != [first, first + 1] or access.plain_loops[first : first + 2] != sorted(pair):
            return False
        (count, size), (stride, step) = (
            x[first : first + 2] for x in (shaped.sizes, shaped.strides)
        )
        if not (count and size and step and stride == size * step):
            return False
    return True


def _merge(op: Op, outer: int, retype: Retype) -> None:
    accesses = []
    for position, access in enumerate(linalg.accesses(op)):
        if outer in access.loops:
            axis, shaped = access.plain_loops.index(outer), Shaped.of(op.operands[position].type)
            sizes, strides = list(shaped.sizes), list(shaped.strides)
            sizes[axis : axis + 2] = [(sizes[axis] or 0) * (sizes[axis + 1] or 0)]
            del strides[axis]
            merged = replace(shaped, sizes=tuple(sizes), layout=tuple(strides))
            op.operands[position] = retype(
                op.operands[position], merged.at_offset(shaped.offset).memref
            )
            access = Access(access.axes[:axis] + access.axes[axis + 1 :])
        accesses.append(access)
    generic.set_accesses(op, accesses)
    generic.reorder_loops(op, [loop for loop in range(linalg.loop_count(op)) if loop != outer])
