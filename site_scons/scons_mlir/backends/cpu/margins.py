"""Fills only the margins of a large padded tensor, and not the part that is then overwritten."""

from scons_mlir.analysis.generic import filled_with
from scons_mlir.analysis.host import slice_bounds
from scons_mlir.analysis.scheduled import open_blocks
from scons_mlir.ir import Builder, Op, Value, rewrite, tensors

#: Filling fewer bytes takes less time than the further kernels would.
_LARGE = 2**20


@rewrite("tensor.insert_slice", within=open_blocks)
def fill_margins(build: Builder, op: Op) -> Value | None:
    part, whole = op.operands[:2]
    if len(op.operands) > 2 or not whole.shaped.is_static or whole.shaped.static_bytes < _LARGE:
        return None
    bounds = slice_bounds(op)
    is_most = 4 * part.shaped.static_bytes >= 3 * whole.shaped.static_bytes
    if not (scalar := filled_with(whole)) or not is_most or any(step != 1 for *_, step in bounds):
        return None
    result = tensors.insert_slice(build, part, tensors.empty_like(build, whole), bounds)
    lengths = [length or 0 for length in whole.shaped.sizes]
    for axis, (first, size, _) in enumerate(bounds):
        assert isinstance(first, int) and isinstance(size, int)
        for start, count in ((0, first), (first + size, lengths[axis] - first - size)):
            if count:
                slab = [
                    *bounds[:axis],
                    (start, count, 1),
                    *((0, n, 1) for n in lengths[axis + 1 :]),
                ]
                margin = tensors.filled(build, scalar, [size for _, size, _ in slab])
                result = tensors.insert_slice(build, margin, result, slab)
    return result
