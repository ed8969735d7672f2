"""Makes every buffer that a kernel may get visible to the device.

Each is registered where it is made, so views, calls and loops need no analysis. Globals and stack
buffers first move to the runtime's memory, as the driver pins only whole, writable pages.
"""

from scons_mlir.analysis.host import is_public
from scons_mlir.ir import Block, Builder, Module, Op, Value
from scons_mlir.ir.builder import declaration
from scons_mlir.ir.rewriting import host_blocks
from scons_mlir.ir.types import is_unranked
from scons_mlir.passes.pointers import POINTER, buffer_at, first_address


def register_buffers(module: Module) -> None:
    if not module.root.named("gpu.launch_func", "gpu.host_register"):
        return
    for function in module.functions():
        copies: dict[Value, Value] = {}
        for block in host_blocks(function):
            _register_in(block, function, copies)
        function.substitute(copies)
    module.ops.append(declaration("sconsMlirConstant", ["index", "index"], ["index"]))


def _register_in(block: Block, function: Op, copies: dict[Value, Value]) -> None:
    build = Builder()
    may_repeat = block is not function.body

    def add_freeing_stack(ops: list[Op]) -> None:
        """Launches and casts allocate on the stack where they are, so a loop would overflow it."""
        if may_repeat:
            top = build.value(POINTER, f"llvm.intr.stacksave : {POINTER}")
            ops = [*ops, Builder().op(f"llvm.intr.stackrestore $0 : {POINTER}", top)]
        build.ops += ops

    if block is function.body and is_public(function):
        for argument in block.arguments:
            build.ops += _registration(argument)
    from_stack: list[Value] = []
    for op in block.ops:
        if op is block.ops[-1] and not _may_pass_buffers_on(op):
            build.ops += [Op("memref.dealloc", [buffer]) for buffer in from_stack]
        if op.name == "memref.alloca":
            op.name = "memref.alloc"
            from_stack.append(op.result)
        if op.name == "memref.get_global":
            copies[op.result] = _copy_of_global(build, op)
            add_freeing_stack(_registration(copies[op.result]))
        elif op.name == "gpu.launch_func":
            add_freeing_stack([op])
        elif build.add(op).name == "memref.alloc":
            add_freeing_stack(_registration(op.result))
    block.ops = build.ops


def _may_pass_buffers_on(terminator: Op) -> bool:
    return bool(terminator.successors) or any(v.is_memref for v in terminator.operands)


def _copy_of_global(build: Builder, op: Op) -> Value:
    """The runtime copies it once, so what is written to the copy lasts."""
    original = first_address(build, build.add(op.clone()).result)
    size = build.constant(op.result.shaped.static_bytes)
    address = build.call("sconsMlirConstant", original, size, types=["index"]).result
    return buffer_at(build, address, op.result.type)


def _registration(buffer: Value) -> list[Op]:
    build = Builder()
    is_ranked = buffer.is_memref and not is_unranked(buffer.type)
    if is_ranked and not buffer.shaped.space:
        unranked = f"memref<*x{buffer.element}>"
        build.add(Op("gpu.host_register", [build.cast("memref.cast", buffer, unranked)]))
    return build.ops
