"""Takes a scheduled kernel apart around its scf.forall, for a back end to share out the work."""

import math
from collections.abc import Mapping, Sequence

from scons_mlir.errors import UserError
from scons_mlir.ir import Builder, Module, Number, Op, Value
from scons_mlir.ir.attributes import integers
from scons_mlir.ir.rewriting import replace_ops

_HAS_EFFECT = ("memref.store", "memref.copy", "vector.transfer_write", "vector.store", "llvm.store")


def kernels_and_helpers(module: Module) -> tuple[list[Op], list[Op]]:
    kernels = [op for op in module.functions() if "sym_visibility" not in op.properties]
    found = set(kernels)
    return kernels, [op for op in module.ops if op not in found]


def recompute(
    build: Builder, wanted: Sequence[Value | int], arguments: Mapping[Value, Value]
) -> list[Value | int]:
    """A kernel's values, in another function. Raises KeyError for a missing argument."""
    renamed = dict(arguments)

    def copy(value: Value) -> Value:
        if value not in renamed and value.producer:
            for used in value.producer.captures():
                copy(used)
            build.add(value.producer.clone(renamed))
        return renamed[value]

    return [copy(value) if isinstance(value, Value) else value for value in wanted]


class Grid:
    """A kernel without an scf.forall is a grid of one point."""

    def __init__(self, function: Op) -> None:
        #: Moved to the top of the function, which is where LLVM turns them into registers.
        self.private = function.named("memref.alloca")
        if any(op.operands for op in self.private):
            raise UserError(f"the schedule of {function.symbol} leaves a tile's size to run time")
        replace_ops(function, {op: [] for op in self.private})

        ops = function.body.ops[:-1]
        if any(result.is_tensor for op in ops for result in op.results):
            raise UserError(f"{function.symbol} still has tensors. Run scheduling.BUFFERIZE first.")
        self.loop = next((op for op in ops if op.name == "scf.forall"), None)
        self.setup: list[Op] = []
        self.work = ops
        self.sizes: list[Value | int] = []
        if self.loop:
            self.setup = [op for op in ops if op is not self.loop]
            self.work = self.loop.body.ops[:-1]
            self.sizes = _bounds(self.loop, function.symbol)
        outside = [inner.name for op in self.setup for inner in op.walk()]
        nested = [inner.name for op in self.work for inner in op.walk()]
        if set(outside) & set(_HAS_EFFECT) or "scf.forall" in outside + nested:
            raise UserError(
                f"the schedule of {function.symbol} must put all its work in one scf.forall"
            )

    @property
    def static_count(self) -> int | None:
        known = [size for size in self.sizes if isinstance(size, int)]
        return math.prod(known) if len(known) == len(self.sizes) else None

    def count(self, build: Builder) -> Value:
        """The number of points, after a copy of the setup, for use in another function."""
        renamed: dict[Value, Value] = {}
        build.ops += [op.clone(renamed) for op in self.setup]
        return build.product([renamed.get(n, n) if isinstance(n, Value) else n for n in self.sizes])

    def compute(
        self, build: Builder, wanted: Sequence[Value | int], arguments: Mapping[Value, Value]
    ) -> list[Value | int]:
        """Values of the setup, in another function."""
        return recompute(build, wanted, arguments)

    def at(self, point: Value | Number, work: Sequence[Op]) -> list[Op]:
        """The work for one point. Neighbouring points differ in the last loop."""
        build = Builder()
        point, indices = build.index(point), {}
        loops = list(zip(self.loop.body.arguments, self.sizes, strict=True)) if self.loop else []
        for index, size in reversed(loops):
            is_outermost = index is loops[0][0]
            indices[index] = point if is_outermost else build.binary("remui", point, size)
            point = build.binary("divui", point, size)
        for op in work:
            op.substitute(indices)
        return [*build.ops, *work]


def _bounds(loop: Op, kernel: str) -> list[Value | int]:
    names = ("staticLowerBound", "staticUpperBound", "staticStep")
    lower, upper, step = (integers(loop.properties[name]) for name in names)
    if any(lower) or set(step) != {1}:
        raise UserError(f"the scf.forall of {kernel} must count from 0 in steps of 1")
    given = iter(loop.operands)
    return [size if size >= 0 else next(given) for size in upper]
