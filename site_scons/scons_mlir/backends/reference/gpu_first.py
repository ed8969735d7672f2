"""Gives tensors their buffers on the device before bufferization, which then works in those."""

from scons_mlir.ir import Builder, Op, Value, rewrite
from scons_mlir.ir.rewriting import host_blocks


@rewrite("bufferization.alloc_tensor", within=host_blocks)
def allocate_on_device(build: Builder, op: Op) -> Value | None:
    if any(value.type != "index" for value in op.operands):
        return None
    shaped = op.result.shaped
    sizes = op.operands[: shaped.sizes.count(None)]
    listed = ", ".join(f"${position}" for position in range(len(sizes)))
    # Managed memory, as copies, scalars and full reductions stay on the host.
    allocation = f"gpu.alloc host_shared ({listed}) : {shaped.memref}"
    return build.to_tensor(build.value(shaped.memref, allocation, *sizes), "restrict writable")
