"""The ops that a script over the whole model has scheduled. The stages leave them as they are."""

from collections.abc import Iterator

from scons_mlir.analysis.parallel import LOOPS, is_mapped
from scons_mlir.analysis.whole import KIND
from scons_mlir.ir import Block, Module, Op
from scons_mlir.ir.types import is_vector

#: On a function that a user's script has seen: a model's, or a kernel. In a model, each parallel
#: loop is then one kernel. Without it, a loop with no mapping launches the kernels in its body.
SCRIPTED = "scons_mlir.scripted"
#: On a model's function that a script has bufferized.
BUFFERIZED = "scons_mlir.bufferized"


def has_own_loops(kernel: Op) -> bool:
    """Whether a script or its kind has written them, so that it takes no schedule."""
    return SCRIPTED in kernel.attributes or KIND in kernel.attributes


def is_scheduled(op: Op, function: Op) -> bool:
    if is_mapped(op) or op.name == "gpu.launch" or KIND in op.attributes:
        return True
    if SCRIPTED not in function.attributes:
        return False
    is_vector_loop = op.name == "scf.for" and any(map(_is_for_device, op.body.ops))
    return op.name in LOOPS or is_vector_loop or _is_for_device(op)


def needs_one_kernel(op: Op) -> bool:
    """Whether the host could not run it as a loop that launches kernels."""
    return any(is_mapped(i) or i.name == "gpu.launch" or _is_for_device(i) for i in op.walk())


def unscheduled_blocks(root: Op) -> Iterator[Block]:
    """Of `host_blocks`, those outside what a script has scheduled."""
    for function in Module(root).functions() if root.name == "builtin.module" else [root]:
        yield from _outside(function, function)


def open_blocks(root: Op) -> Iterator[Block]:
    """Of those, the ones that are still on tensors, for a pass to arrange."""
    for function in Module(root).functions() if root.name == "builtin.module" else [root]:
        yield from () if BUFFERIZED in function.attributes else _outside(function, function)


def _outside(owner: Op, function: Op) -> Iterator[Block]:
    for block in list(owner.blocks()):
        nested = [op for op in block.ops if op.regions and not op.name.startswith("linalg.")]
        yield block
        for op in nested:
            yield from () if is_scheduled(op, function) else _outside(op, function)


def _is_for_device(op: Op) -> bool:
    """Whether it reads, writes or carries vectors. One that only computes them goes anywhere."""
    moves = bool(op.regions) or any(value.is_shaped for value in op.operands)
    return moves and any(is_vector(value.type) for value in op.values)
