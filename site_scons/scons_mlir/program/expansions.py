"""Spells out the views that split an axis into several sizes that only run time knows.

expand-strided-metadata ignores `output_shape` and divides instead, so it crashes on them.
"""

from scons_mlir.ir import Builder, Module, Op, Shaped, Value, attributes
from scons_mlir.program.host import expanded_sizes, rewrite_ops


def spell_out_expansions(module: Module) -> None:
    for function in module.functions():
        rewrite_ops(function, _spell_out)


def _spell_out(build: Builder, op: Op) -> Value | None:
    if op.name != "memref.expand_shape" or len(op.operands) < 3:
        build.add(op)
        return None
    shaped, sizes = Shaped.of(op.result.type), expanded_sizes(op)
    groups = attributes.read(op.properties["reassociation"])
    base, offset, *extents = build.strided_metadata(op.operands[0])
    strides = [
        build.product([stride, *sizes[axis + 1 : group[-1] + 1]])
        for group, stride in zip(groups, extents[len(groups) :], strict=True)
        for axis in group
    ]
    found, known = [offset, *sizes, *strides], [shaped.offset, *shaped.sizes, *shaped.strides]
    open_extents = [build.index(n) for n, fixed in zip(found, known, strict=True) if fixed is None]
    return build.reinterpret(base, shaped, open_extents)
