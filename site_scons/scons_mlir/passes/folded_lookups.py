"""Keeps lookups from being folded before they are checked.

MLIR answers a lookup in a splat, or in a tensor whose elements it can compute, for any index.
"""

from scons_mlir.analysis.generic import Generic
from scons_mlir.analysis.host import is_public
from scons_mlir.ir import Builder, Module, Op, Shaped, Value, attributes, tensors
from scons_mlir.ir.attributes import Elements
from scons_mlir.ir.rewriting import host_blocks, rewrite_ops
from scons_mlir.passes.guards import guard_access

_COPY = "bufferization.alloc_tensor"
_HIDDEN = "scons_mlir.hidden"
_LOOKUPS = ("tensor.extract", "tensor.gather", "tensor.extract_slice")
#: Only a slice of one of these is folded.
_SLICED = ("arith.constant", "linalg.fill", "tensor.splat", "tensor.extract_slice")


def hide_tables(module: Module) -> None:
    inputs = {v for f in module.functions() if is_public(f) for v in f.body.arguments}

    def hide(build: Builder, op: Op) -> None:
        table = op.operands[0]
        source = tensors.behind_reshapes(table)
        if source not in inputs and _may_fold(source) and _may_leave(op, source):
            copy = f"{_COPY}() copy($0) {{{_HIDDEN}}} : {table.type}"
            op.operands[0] = build.value(table.type, copy, table)

    rewrite_ops(module.root, hide, *_LOOKUPS)


def reveal_tables(module: Module) -> None:
    """The host's lookups are checked here. Those in linalg ops get their checks next."""

    def guard(build: Builder, op: Op) -> None:
        if _hidden_table(build, op.operands[0].producer):
            guard_access(build, op)

    rewrite_ops(module.root, guard, *_LOOKUPS, within=host_blocks)
    rewrite_ops(module.root, _hidden_table, _COPY)


def _hidden_table(_: Builder, op: Op | None) -> Value | None:
    return op.operands[0] if op and _HIDDEN in op.attributes else None


def _may_fold(source: Value) -> bool:
    if constant := source.made_by("arith.constant"):
        elements = Elements.of(constant.properties["value"])
        return bool(elements and elements.splat)
    generic = Generic.of(source.producer)
    return not generic or len(generic.op.body.ops) == 1


def _may_leave(op: Op, source: Value) -> bool:
    if op.name == "tensor.extract":
        indices = map(attributes.constant_integer, op.operands[1:])
        pairs = zip(indices, Shaped.of(op.operands[0].type).sizes, strict=True)
        return any(index is None or not 0 <= index < (size or 0) for index, size in pairs)
    return op.name == "tensor.gather" or bool(op.operands[1:] and source.made_by(*_SLICED))
