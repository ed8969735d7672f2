"""Checks lookups, slices and casts before MLIR can fold them.

It answers a lookup in a splat for any index, and takes a cast's word for a size.
"""

from collections.abc import Iterator

from scons_mlir.analysis.host import is_public
from scons_mlir.ir import Block, Builder, Module, Op, Value, attributes, rewrite, tensors
from scons_mlir.ir.rewriting import all_blocks, rewrite_ops
from scons_mlir.ir.types import is_unranked
from scons_mlir.passes.guards import guard_access, guard_reshape

_COPY = "bufferization.alloc_tensor"
_HIDDEN = "scons_mlir.hidden"
_ACCESSES = ("tensor.extract", "tensor.insert", "tensor.extract_slice", "tensor.insert_slice")
#: Their bodies become kernels.
_PER_ELEMENT = ("linalg.", "tensor.generate", "tensor.pad")


def _host_blocks(root: Op) -> Iterator[Block]:
    return all_blocks(root, skipping=_PER_ELEMENT)


@rewrite(*_ACCESSES, "tensor.cast", "tensor.expand_shape", within=_host_blocks)
def guard_tensors(build: Builder, op: Op) -> None:
    if op.name in _ACCESSES:
        guard_access(build, op)
    elif not any(is_unranked(value.type) for value in (op.operands[0], op.result)):
        guard_reshape(build, op)


def hide_tables(module: Module) -> None:
    """Those of the lookups in kernels, which get their checks after `inline`."""
    inputs = {v for f in module.functions() if is_public(f) for v in f.body.arguments}
    on_host = {op for block in _host_blocks(module.root) for op in block.ops}

    def hide(build: Builder, op: Op) -> None:
        table = op.operands[0]
        source = tensors.behind_reshapes(table)
        is_opaque = source in inputs or (
            source.made_by("arith.constant") and attributes.splat(source) is None
        )
        if not is_opaque and (op.name == "tensor.gather" or op not in on_host):
            copy = f"{_COPY}() copy($0) {{{_HIDDEN}}} : {table.type}"
            op.operands[0] = build.value(table.type, copy, table)

    rewrite_ops(module.root, hide, "tensor.extract", "tensor.gather")


@rewrite(_COPY)
def reveal_tables(_: Builder, op: Op) -> Value | None:
    return op.operands[0] if _HIDDEN in op.attributes else None
