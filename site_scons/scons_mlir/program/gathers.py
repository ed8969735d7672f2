"""Keeps every lookup inside its table by clamping, and drops the asserts that did so.

An assert is a side effect, so fusion would copy its op into the consumer and keep the original.
"""

from scons_mlir.ir import Builder, Module, Op, Shaped, Value, linalg
from scons_mlir.program.host import rewrite_ops
from scons_mlir.sparse.bounds import IN_BOUNDS


def clamp_gathers(module: Module) -> None:
    for function in module.functions():
        rewrite_ops(function, _clamp_within)


def _clamp_within(host: Builder, op: Op) -> None:
    if op.name == linalg.GENERIC and op.results:
        _require_tables(host, op)
    if op.name in (linalg.GENERIC, "tensor.generate", "tensor.pad"):
        for block in [block for inner in op.walk() for block in inner.blocks()]:
            build = Builder()
            for inner in block.ops:
                if inner.name == "tensor.extract" and IN_BOUNDS not in inner.attributes:
                    table, *indices = inner.operands
                    inner.operands[1:] = (
                        _clamp(build, index, last)
                        for index, last in zip(indices, _last_indices(host, table), strict=True)
                    )
                if inner.name != "cf.assert":
                    build.add(inner)
            block.ops = build.ops
    host.add(op)


def _require_tables(host: Builder, op: Op) -> None:
    """No index is inside an empty table. That is harmless only if the op has nothing to do."""
    tables = (inner.operands[0] for inner in op.body.ops if inner.name == "tensor.extract")
    for table in dict.fromkeys(t for t in tables if not all(Shaped.of(t.type).sizes)):
        work = [n for value in op.operands if linalg.is_shaped(value) for n in host.sizes(value)]
        filled = host.compare("ne", host.product(host.sizes(table)), 0)
        idle = host.compare("eq", host.product(work), 0)
        host.require(host.binary("ori", filled, idle), "a lookup's table is empty")


def _last_indices(host: Builder, table: Value) -> list[Value | int]:
    return [n - 1 if isinstance(n, int) else host.binary("subi", n, 1) for n in host.sizes(table)]


def _clamp(build: Builder, index: Value, last: Value | int) -> Value:
    return build.binary("maxsi", build.binary("minsi", index, last), 0)
