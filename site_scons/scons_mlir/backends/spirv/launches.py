"""Takes each gpu.launch_func apart, for a target to run the grid in its own way."""

import functools
from collections.abc import Callable

from scons_mlir.ir import Builder, Module, Op, Value, attributes
from scons_mlir.ir.rewriting import rewrite_ops
from scons_mlir.ir.syntax import split_symbols
from scons_mlir.passes.pointers import pack


class Launch:
    def __init__(self, build: Builder, op: Op, kernel: str) -> None:
        self.kernel, self.slot_count = kernel, attributes.segments(op)[-2]
        #: The symbol of its gpu.module or gpu.binary.
        self.module = split_symbols(op.properties["kernel"] or "")[0]
        self.columns, self.rows = op.operands[:2]
        #: A pointer to the arguments, of 64 bits each.
        self.slots = pack(build, op.operands[-self.slot_count :])


def replace_launches(module: Module, dispatch: Callable[[Builder, Launch], None]) -> None:
    def replace(kernel: str, build: Builder, op: Op) -> list[Value]:
        dispatch(build, Launch(build, op, kernel))
        return []

    for function in module.functions():
        rewrite_ops(function, functools.partial(replace, function.symbol), "gpu.launch_func")
    module.root.attributes.clear()
