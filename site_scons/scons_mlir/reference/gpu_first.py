"""Gives tensors their buffers on the device before bufferization, which then works in those."""

from scons_mlir.ir import Builder, Module, Op, Shaped, Value
from scons_mlir.program.host import rewrite_ops


def allocate_on_device(module: Module) -> None:
    for function in module.functions():
        rewrite_ops(function, _allocate)


def _allocate(build: Builder, op: Op) -> Value | None:
    if op.name != "bufferization.alloc_tensor" or any(v.type != "index" for v in op.operands):
        build.add(op)
        return None
    tensor = op.result.type
    shaped = Shaped.of(tensor)
    sizes = op.operands[: shaped.sizes.count(None)]
    listed = ", ".join(f"${position}" for position in range(len(sizes)))
    # Managed memory, as copies, scalars and full reductions stay on the host.
    allocation = f"gpu.alloc host_shared ({listed}) : {shaped.memref}"
    buffer = build.value(shaped.memref, allocation, *sizes)
    view = f"bufferization.to_tensor $0 restrict writable : {shaped.memref} to {tensor}"
    return build.value(tensor, view, buffer)
