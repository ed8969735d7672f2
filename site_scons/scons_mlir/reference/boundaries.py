"""What crosses the boundaries of functions."""

from scons_mlir.ir import Builder, Module, Op, Shaped, Value
from scons_mlir.ir.syntax import read_signature, write_signature
from scons_mlir.ir.types import as_memref, is_tensor
from scons_mlir.program.host import STATE, attributes_of, host_blocks


def convert_boundaries(module: Module) -> None:
    """What func-bufferize did. Canonicalization then cancels each conversion against another."""
    for function in (op for op in module.ops if op.name == "func.func"):
        sides = read_signature(function.properties["function_type"] or "")
        function.properties["function_type"] = write_signature(
            *(map(as_memref, types) for types in sides)
        )
        for block in host_blocks(function):
            build = Builder()
            if block is function.body:
                block.arguments = [_receive(build, value) for value in block.arguments]
            for op in block.ops:
                if op.name in ("func.call", "func.return"):
                    op.operands = [_send(build, value) for value in op.operands]
                build.add(op)
                if op.name == "func.call":
                    op.results = [_receive(build, value) for value in op.results]
            block.ops = build.ops


def _send(build: Builder, value: Value) -> Value:
    return build.cast("bufferization.to_buffer", value, as_memref(value.type))


def _receive(build: Builder, value: Value) -> Value:
    if not is_tensor(value.type):
        return value
    buffer = Value(as_memref(value.type))
    build.add(Op("bufferization.to_tensor", [buffer], [value]))
    return buffer


def own_state_results(module: Module) -> None:
    """The old deallocation lets a result be an argument, which updating other state would spoil."""
    for function in module.functions():
        block = function.regions[0][-1]
        end = block.ops.pop()
        build = Builder(block.ops)
        for position, given in enumerate(attributes_of(function, "res_attrs", len(end.operands))):
            result = end.operands[position]
            if STATE in given and Shaped.of(result.type).is_static:
                copy = build.value(result.type, f"memref.alloc() : {result.type}")
                build.add(Op("memref.copy", [result, copy]))
                end.operands[position] = copy
        block.ops.append(end)
