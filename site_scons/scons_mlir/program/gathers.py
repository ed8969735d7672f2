"""Keeps every lookup inside its table by clamping, and drops the asserts that did so.

An assert is a side effect, so fusion would copy its op into the consumer and keep the original.
"""

from scons_mlir.ir import Builder, Module, Op, Value, linalg
from scons_mlir.program.host import rewrite_ops


def clamp_gathers(module: Module) -> None:
    for function in module.functions():
        rewrite_ops(function, _clamp_within)


def _clamp_within(host: Builder, op: Op) -> None:
    if op.name in (linalg.GENERIC, "tensor.generate", "tensor.pad"):
        for block in [block for inner in op.walk() for block in inner.blocks()]:
            build = Builder()
            for inner in block.ops:
                if inner.name == "tensor.extract":
                    table, *indices = inner.operands
                    inner.operands[1:] = (
                        _clamp(build, index, last)
                        for index, last in zip(indices, _last_indices(host, table), strict=True)
                    )
                if inner.name != "cf.assert":
                    build.add(inner)
            block.ops = build.ops
    host.add(op)


def _last_indices(host: Builder, table: Value) -> list[Value | int]:
    return [n - 1 if isinstance(n, int) else host.binary("subi", n, 1) for n in host.sizes(table)]


def _clamp(build: Builder, index: Value, last: Value | int) -> Value:
    return build.binary("maxsi", build.binary("minsi", index, last), 0)
