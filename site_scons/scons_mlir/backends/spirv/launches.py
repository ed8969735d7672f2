"""Takes each gpu.launch_func apart, for a target to run the grid in its own way."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

from scons_mlir.ir import Builder, Module, Op, Value, attributes
from scons_mlir.ir.rewriting import rewrite_ops
from scons_mlir.ir.syntax import split_symbols
from scons_mlir.passes.pointers import pack


@dataclass(frozen=True)
class Launch:
    kernel: str
    #: The symbol of its gpu.module or gpu.binary.
    module: str
    columns: Value
    rows: Value
    #: A pointer to the arguments, of 64 bits each.
    slots: Value
    slot_count: int


def replace_launches(module: Module, dispatch: Callable[[Builder, Launch], None]) -> None:
    def replace(kernel: str, build: Builder, op: Op) -> list[Value]:
        count = attributes.segments(op)[-2]
        name = split_symbols(op.properties["kernel"] or "")[0]
        slots = pack(build, op.operands[-count:])
        dispatch(build, Launch(kernel, name, op.operands[0], op.operands[1], slots, count))
        return []

    for function in module.functions():
        rewrite_ops(function, functools.partial(replace, function.symbol), "gpu.launch_func")
    module.root.attributes.clear()
