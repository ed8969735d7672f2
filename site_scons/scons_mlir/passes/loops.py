"""Keeps what a loop carries in buffers of its own, and a tensor of fixed shape in a single one.

Bufferization lets a loop yield one buffer twice, or lets an scf.while yield a buffer from outside,
and the next iteration then writes to it. materialize_in_destination would prevent that, but it
fails the build on loops that exchange their tensors.
"""

from scons_mlir.analysis.generic import Generic
from scons_mlir.analysis.host import RESHAPES
from scons_mlir.ir import Block, Builder, Module, Op, Value, tensors
from scons_mlir.ir.rewriting import host_blocks
from scons_mlir.ir.types import is_memref, is_tensor

#: On a function: all buffers that its loops carry came from tensors, so nothing else sees them.
_PRIVATE = "scons_mlir.private_loop_buffers"
_LOOPS = ("scf.for", "scf.while")
_RETYPES = ("tensor.cast", *tensors.RESHAPES)


def separate_carried_tensors(module: Module) -> None:
    for function in module.functions():
        loops = _loops(function)
        for loop in loops:
            for block in loop.blocks():
                _separate(loop, block)
        carried = [value.type for loop in loops for value in loop.operands + loop.results]
        if any(map(is_tensor, carried)) and not any(map(is_memref, carried)):
            function.attributes[_PRIVATE] = None


def pin_carried_buffers(module: Module) -> None:
    """After bufferization: an iteration ends by copying back what it could not do in place."""
    for function in module.functions():
        if _PRIVATE in function.attributes:
            del function.attributes[_PRIVATE]
            pinned: dict[Value, Value] = {}
            prologue = Builder()
            for loop in _loops(function):
                _pin(loop, pinned, prologue)
            function.body.ops[:0] = prologue.ops
            function.substitute(pinned)


def _loops(function: Op) -> list[Op]:
    """In the order that they start."""
    on_host = {op for block in host_blocks(function) for op in block.ops if op.name in _LOOPS}
    return [op for op in function.walk() if op in on_host] if on_host else []


def _carried(loop: Op, block: Block) -> tuple[list[Value], int]:
    """What the block receives, and where among its terminator's operands the next values start."""
    return block.arguments[loop.name == "scf.for" :], int(block.ops[-1].name == "scf.condition")


def _separate(loop: Op, block: Block) -> None:
    """Each tensor that is passed on is in the buffer that it came in, or in a new one."""
    received, first = _carried(loop, block)
    terminator = block.ops.pop()
    taken: set[Value] = set()
    for position, new in enumerate(terminator.operands[first:]):
        if not new.is_tensor:
            continue
        old = received[position] if position < len(received) else None
        root, writer = _first_destination(new)
        is_new = root.made_by("tensor.empty") in block.ops and root not in taken
        taken.add(root)
        if is_new and writer and old and root.type == old.type and old.shaped.is_static:
            writer.substitute({root: old})  # bufferization allocates again where this conflicts
        elif root is not old and not (is_new and loop.name == "scf.for"):
            copy = f"bufferization.alloc_tensor() copy($0) : {new.type}"
            terminator.operands[first + position] = Builder(block.ops).value(new.type, copy, new)
    block.ops.append(terminator)


def _first_destination(value: Value) -> tuple[Value, Op | None]:
    """The tensor whose buffer this one has if all goes in place, and the op that takes it."""
    user = None
    while op := value.producer:
        if op.name in ("tensor.insert", "tensor.insert_slice"):
            value = op.operands[1]
        elif op.name in (Generic.NAME, "scf.for", "func.call"):
            value = op.operands[op.results.index(value) - len(op.results)]
        elif op.name in _RETYPES:
            value = op.operands[0]
        else:
            break
        user = op
    return value, user


def _free_previous(loop: Op, position: int, prologue: Builder) -> None:
    """Where every iteration allocates the next buffer, all but the first free the one they got."""
    if loop.name == "scf.while":
        _free_owned(loop, position, prologue)
        return
    counter, *received = loop.body.arguments
    new = loop.body.ops[-1].operands[position].behind(*RESHAPES)
    if new.made_by("memref.alloc") in loop.body.ops:
        build = Builder()
        with build.only_if(build.compare("ne", counter, loop.operands[0])):
            build.add(Op("memref.dealloc", [received[position]]))
        loop.body.ops[-1:-1] = build.ops


def _free_owned(loop: Op, position: int, prologue: Builder) -> None:
    """An scf.while has no counter, so it also carries whether the buffer is one of its own."""
    blocks = [(block, *_carried(loop, block)) for block in loop.blocks()]
    if len(loop.operands) != len(loop.results):
        return
    loop.operands.append(prologue.constant("false", "i1"))
    loop.results.append(Value("i1", loop))
    for block, received, first in blocks:
        block.arguments.append(is_owned := Value("i1"))
        build, end = Builder(), block.ops[-1]
        if end.operands[first + position].behind(*RESHAPES).made_by("memref.alloc") in block.ops:
            with build.only_if(is_owned):
                build.add(Op("memref.dealloc", [received[position]]))
            is_owned = build.constant("true", "i1")
        end.operands.append(is_owned)
        block.ops[-1:-1] = build.ops


def _pin(loop: Op, pinned: dict[Value, Value], prologue: Builder) -> None:
    starts = loop.operands[3 * (loop.name == "scf.for") :]
    for position, (start, result) in enumerate(zip(starts, loop.results, strict=False)):
        if not start.is_memref or start.type != result.type:
            continue
        if not start.shaped.is_static:
            _free_previous(loop, position, prologue)
            continue
        buffer = pinned[result] = pinned.get(start, start)
        for block in loop.blocks():
            received, first = _carried(loop, block)
            pinned[received[position]] = buffer
            passed = block.ops[-1].operands
            if passed[first + position] is not received[position]:
                block.ops.insert(-1, Op("memref.copy", [passed[first + position], buffer]))
            passed[first + position] = buffer
