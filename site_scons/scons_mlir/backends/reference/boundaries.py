"""What crosses the boundaries of functions."""

from scons_mlir.analysis.host import STATE, attributes_of
from scons_mlir.ir import Builder, Module, Op, Value
from scons_mlir.ir.rewriting import host_blocks, rewrite_ops
from scons_mlir.ir.types import as_memref

_TO_BUFFER = "bufferization.to_buffer"


def convert_boundaries(module: Module) -> None:
    """What func-bufferize did. Canonicalization then cancels each conversion against another."""
    for function in (op for op in module.ops if op.name == "func.func"):
        function.set_signature(*(map(as_memref, types) for types in function.signature))
        rewrite_ops(function, _convert, "func.call", "func.return", within=host_blocks)
    for function in module.functions():
        build = Builder()
        function.body.arguments = [_receive(build, value) for value in function.body.arguments]
        function.body.ops[:0] = build.ops


def _convert(build: Builder, op: Op) -> list[Value]:
    op.operands = [build.cast(_TO_BUFFER, value, as_memref(value.type)) for value in op.operands]
    build.add(op)
    op.results = [_receive(build, value) for value in op.results]
    return op.results


def _receive(build: Builder, value: Value) -> Value:
    if not value.is_tensor:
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
            if STATE in given and result.shaped.is_static:
                copy = build.allocate(result.type)
                build.add(Op("memref.copy", [result, copy]))
                end.operands[position] = copy
        block.ops.append(end)
