"""Copies a strided view that must become contiguous, where bufferization only casts it.

It takes any strides to fit those that a contiguous type leaves open. So a function that returns a
slice of dynamic width would return the wrong elements.
"""

from scons_mlir.ir import Builder, Module, Op, Shaped, Value
from scons_mlir.ir.syntax import Attributes


def copy_views_cast_to_contiguous(module: Module) -> None:
    for function in module.functions():
        blocks = [block for op in function.walk() for block in op.blocks()]
        for block in blocks:
            if any(map(_loses_strides, block.ops)):
                build = Builder()
                for op in block.ops:
                    if _loses_strides(op):
                        op.operands[0] = _copy(build, op.operands[0])
                    build.add(op)
                block.ops = build.ops


def _loses_strides(op: Op) -> bool:
    if op.name != "memref.cast" or "<*" in op.operands[0].type + op.result.type:
        return False
    source, result = Shaped.of(op.operands[0].type), Shaped.of(op.result.type)
    return source.layout is not None and result.layout is None and None in result.strides


def _copy(build: Builder, view: Value) -> Value:
    shaped = Shaped.of(view.type)
    type = Shaped(shaped.sizes, shaped.element).memref
    sizes = build.open_sizes(view)
    segments: Attributes = {"operandSegmentSizes": f"array<i32: {len(sizes)}, 0>"}
    copy = build.add(Op("memref.alloc", sizes, [Value(type)], segments)).result
    build.add(Op("memref.copy", [view, copy]))
    return copy
