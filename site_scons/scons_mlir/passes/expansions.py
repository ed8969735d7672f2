"""Spells out the views that split an axis into several sizes that only run time knows.

expand-strided-metadata ignores `output_shape` and divides instead, so it crashes on them.
"""

from scons_mlir.analysis.host import expanded_sizes
from scons_mlir.ir import Builder, Op, Value, attributes, rewrite
from scons_mlir.ir.rewriting import host_blocks


@rewrite("memref.expand_shape", within=host_blocks)
def spell_out_expansions(build: Builder, op: Op) -> Value | None:
    if len(op.operands) < 3:
        return None
    shaped, sizes = op.result.shaped, expanded_sizes(op)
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
