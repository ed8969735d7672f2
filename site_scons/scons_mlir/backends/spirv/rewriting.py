"""Walks the device's ops, each after those that make its operands and those within it."""

from collections.abc import Callable, Sequence

from scons_mlir.ir import Builder, Module, Op, Value

#: Builds what replaces an op and returns its results, or returns None to keep the op.
Rewrite = Callable[[Builder, Op], Sequence[Value] | None]


def rewrite_kernels(module: Module, rewrite: Rewrite) -> None:
    for op in module.ops:
        if op.name == "gpu.module":
            rewrite_within(op, rewrite)


def rewrite_within(root: Op, rewrite: Rewrite) -> None:
    replacements: dict[Value, Value] = {}

    def visit(parent: Op) -> None:
        for block in parent.blocks():
            build = Builder()
            for op in block.ops:
                op.operands = [replacements.get(value, value) for value in op.operands]
                visit(op)
                results = rewrite(build, op)
                if results is None:
                    build.add(op)
                else:
                    replacements.update(zip(op.results, results, strict=True))
            block.ops = build.ops

    visit(root)
