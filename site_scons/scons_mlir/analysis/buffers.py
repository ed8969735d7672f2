"""A kernel's buffers, as the kernel ABI passes them."""

from dataclasses import dataclass

from scons_mlir.analysis.host import described_arguments
from scons_mlir.analysis.whole import KIND, READ_ONLY
from scons_mlir.ir import Op, Shaped, Value
from scons_mlir.ir.types import filled_in


@dataclass(frozen=True, eq=False)
class Buffer:
    parameter: Value
    #: The parameter itself, or its view with the open sizes.
    memref: Value
    shaped: Shaped
    #: Each a number, or the parameter that gives it.
    sizes: list[int | Value]
    strides: list[int | Value]
    is_written: bool


def buffers_of(kernel: Op) -> dict[Value, Buffer]:
    """By the tensor that each is opened as. In a kernel that is written whole, by its memref."""
    if KIND in kernel.attributes:
        views = {op.operands[0]: op.result for op in kernel.named("memref.reinterpret_cast")}
        given_as = {
            views.get(v, v): a for v, a in described_arguments(kernel).items() if v.is_memref
        }
        opened = {memref: memref for memref in given_as}
        written = {memref for memref, marks in given_as.items() if READ_ONLY not in marks}
    else:
        opened = {op.result: op.operands[0] for op in kernel.named("bufferization.to_tensor")}
        stores = kernel.named("bufferization.materialize_in_destination")
        written = {op.operands[1] for op in stores}
    buffers = {}
    for key, memref in opened.items():
        view, shaped = memref.made_by("memref.reinterpret_cast"), memref.shaped
        parameter, *open_extents = view.operands if view else [memref]
        given = iter(open_extents)
        sizes, strides = filled_in(shaped.sizes, given), filled_in(shaped.strides, given)
        buffers[key] = Buffer(parameter, memref, shaped, sizes, strides, memref in written)
    return buffers


def members_of(launch: Op) -> list[str]:
    """The kernels that a GPU runs in this one launch. An ordinary kernel has none."""
    return list(dict.fromkeys(op.callee for op in launch.named("func.call")))
