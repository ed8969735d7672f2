"""The ops of a script's kernel that differ from thread to thread, so that each must run them."""

from scons_mlir.analysis.host import underlying
from scons_mlir.analysis.parallel import is_mapped
from scons_mlir.ir import Op, Value
from scons_mlir.passes.pieces import ALLOCATIONS

_OF_A_LANE = (
    *("gpu.thread_id", "gpu.lane_id", "gpu.subgroup_", "gpu.shuffle", "gpu.all_reduce"),
    *("gpu.barrier", "nvgpu.", "nvvm.", "memref.atomic", "memref.generic_atomic"),
)
_PLACING = {
    *("affine.apply", "affine.delinearize_index"),
    *(f"arith.{name}" for name in ("addi", "subi", "muli", "divsi", "divui", "remsi", "remui")),
    "arith.select",
}
#: How many of its operands decide which way the threads go. They may carry different values.
_DECIDING = {"scf.for": 3, "scf.if": 1}


def lanewise_ops(kernel: Op) -> set[Op]:
    """In a gpu.launch, a buffer is one thread's own unless threads pick their parts of it."""
    launches = [op for op in kernel.named("gpu.launch") if not any(map(is_mapped, op.walk()))]
    values = {value for op in kernel.named("gpu.launch") for value in op.body.arguments[3:6]}
    picked = _picked_from(kernel, values)
    for op in (op for launch in launches for op in launch.named(*ALLOCATIONS)):
        if op.result not in picked and not is_workgroup(op.result):
            values.add(op.result)
    return _spread_from(kernel, values)


def _picked_from(kernel: Op, ids: set[Value]) -> set[Value]:
    """The buffers with an index that follows from a thread's number, and not from a tile's size."""
    places, buffers = set(ids), set[Value]()
    for op in kernel.walk():
        indices = op.operands[op.name == "memref.store" :]
        if op.name == "gpu.thread_id" or (op.name in _PLACING and places.intersection(indices)):
            places.update(op.results)
        elif places.intersection(indices):
            buffers.update(underlying(value) for value in indices if value.is_memref)
    return buffers


def _spread_from(kernel: Op, values: set[Value]) -> set[Op]:
    """The ops that have or use such a value. `values` gains what they define."""
    ops: set[Op] = set()
    for _ in range(2):  # a loop may carry one to its next turn
        for op in kernel.walk():
            deciding = op.operands[: _DECIDING[op.name]] if op.name in _DECIDING else op.values
            if op.name.startswith(_OF_A_LANE) or not values.isdisjoint(deciding):
                ops.add(op)
                values.update(op.results)
            if op.name in _DECIDING:
                given = [
                    *op.operands,
                    *(v for block in op.blocks() for v in block.ops[-1].operands),
                ]
                if not values.isdisjoint(given):
                    values.update([*op.results, *op.body.arguments[1:]])
    return ops


def is_workgroup(buffer: Value) -> bool:
    return buffer.shaped.space in ("#gpu.address_space<workgroup>", "3", "3 : i32")
