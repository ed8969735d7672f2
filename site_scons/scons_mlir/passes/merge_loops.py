"""Merges neighbouring loops that every operand walks as one.

Fusion splits loops to get through reshapes. Merged again, they are long enough to vectorise, and
kernels that differed only in the split become one.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from scons_mlir.analysis.generic import Generic
from scons_mlir.ir import Value
from scons_mlir.ir.linalg import Access

#: Gives a value that is the same buffer, with the same open sizes and strides, as another type.
Retype = Callable[[Value, str], Value]


def merge_loops(ops: Sequence[Generic], retype: Retype) -> None:
    """The ops number their parallel loops alike, and only one has further loops."""
    main = max(ops, key=lambda generic: generic.loop_count)
    for outer in reversed(range(main.loop_count - 1)):
        having = [generic for generic in ops if outer + 1 < generic.loop_count]
        same_kind = (outer in main.parallel) == (outer + 1 in main.parallel)
        if same_kind and all(_can_merge(generic, outer) for generic in having):
            for generic in having:
                _merge(generic, outer, retype)


def _can_merge(generic: Generic, outer: int) -> bool:
    pair = {outer, outer + 1}
    if pair & generic.indexed_loops:
        return False
    for value, access in generic.shaped:
        axes = access.axes_along(*pair)
        if not axes:
            continue
        first, shaped = axes[0], value.shaped
        if axes != [first, first + 1] or access.plain_loops[first : first + 2] != sorted(pair):
            return False
        (count, size), (stride, step) = shaped.sizes[first:][:2], shaped.strides[first:][:2]
        if not (count and size and step and stride == size * step):
            return False
    return True


def _merge(generic: Generic, outer: int, retype: Retype) -> None:
    operands, accesses = generic.op.operands, []
    for position, access in enumerate(generic.accesses):
        if outer in access.loops:
            axis, shaped = access.plain_loops.index(outer), operands[position].shaped
            sizes, strides = list(shaped.sizes), list(shaped.strides)
            sizes[axis : axis + 2] = [(sizes[axis] or 0) * (sizes[axis + 1] or 0)]
            del strides[axis]
            merged = replace(shaped, sizes=tuple(sizes), layout=tuple(strides))
            operands[position] = retype(operands[position], merged.at_offset(shaped.offset).memref)
            access = Access(access.axes[:axis] + access.axes[axis + 1 :])
        accesses.append(access)
    generic.accesses = tuple(accesses)
    generic.reorder_loops([loop for loop in range(generic.loop_count) if loop != outer])
