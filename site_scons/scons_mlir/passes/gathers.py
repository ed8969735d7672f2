"""Keeps every lookup inside its table. A bad index is reported only after the kernels have run."""

from scons_mlir.analysis.generic import Generic
from scons_mlir.ir import Builder, Op, Shaped, Value, rewrite
from scons_mlir.ir.rewriting import host_blocks, rewrite_ops
from scons_mlir.sparse.bounds import IN_BOUNDS, VALIDATED


@rewrite(Generic.NAME, within=host_blocks)
def clamp_gathers(host: Builder, op: Op) -> None:
    def clamp(build: Builder, inner: Op) -> None:
        inner.attributes.pop(VALIDATED, None)
        if IN_BOUNDS not in inner.attributes:
            table, *indices = inner.operands
            pairs = zip(indices, _last_indices(host, table), strict=True)
            inner.operands[1:] = (_clamp(build, *pair) for pair in pairs)

    if op.results:
        _require_tables(host, op)
    rewrite_ops(op, clamp, "tensor.extract")


def _require_tables(host: Builder, op: Op) -> None:
    """No index is inside an empty table. That is harmless only if the op has nothing to do."""
    tables = (inner.operands[0] for inner in op.body.ops if inner.name == "tensor.extract")
    for table in dict.fromkeys(t for t in tables if not all(Shaped.of(t.type).sizes)):
        work = [n for value in op.operands if value.is_shaped for n in host.sizes(value)]
        filled = host.compare("ne", host.product(host.sizes(table)), 0)
        idle = host.compare("eq", host.product(work), 0)
        host.require(host.binary("ori", filled, idle), "a lookup's table is empty")


def _last_indices(host: Builder, table: Value) -> list[Value | int]:
    return [n - 1 if isinstance(n, int) else host.binary("subi", n, 1) for n in host.sizes(table)]


def _clamp(build: Builder, index: Value, last: Value | int) -> Value:
    return build.binary("maxsi", build.binary("minsi", index, last), 0)
