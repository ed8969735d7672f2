"""Splits each kernel into a function for a range of its points and one that shares them out.

The work has a function of its own so that its buffers stay `noalias`. Inside a parallel region
LLVM would lose that, and keep accumulators in memory.
"""

from collections.abc import Iterator, Sequence

from scons_mlir.analysis.host import argument_attributes
from scons_mlir.analysis.scheduled import SCRIPTED
from scons_mlir.backends.grid import Grid, kernels_and_helpers
from scons_mlir.backends.host import declare_sharing, share
from scons_mlir.backends.launcher import divide_kernels, on_host
from scons_mlir.ir import Body, Builder, Module, Op, Value
from scons_mlir.ir.syntax import Attributes
from scons_mlir.kernels.short_tiles import reserve_tiles_of
from scons_mlir.passes.pointers import buffer_at, first_address

#: Below this many bytes of operands, waking the other threads costs more than it saves.
_WORTH_THREADS = 32 * 1024
#: On a kernel whose schedule wants its tiles handed out as threads become free.
_ON_DEMAND = "scons_mlir.on_demand"
_SLOT = 16  # bytes for each argument: a complex<f64> is the largest
_INTERNAL: Attributes = {"llvm.linkage": "#llvm.linkage<internal>"}


def share_between_threads(module: Module) -> None:
    divided = on_host(divide_kernels(module, keep_rows=True))
    kernels, helpers = kernels_and_helpers(module)
    module.ops = [*helpers, declare_sharing(), *divided]
    for kernel in kernels:
        if SCRIPTED in kernel.attributes:
            reserve_tiles_of(kernel)
        grid = Grid(kernel)
        module.ops += [_launcher(kernel, grid), _part(kernel), _range_function(kernel, grid)]


def _range_function(kernel: Op, grid: Grid) -> Op:
    body = Body(*kernel.body.arguments, "index", "index")
    body.ops += [*grid.private, *grid.setup]
    begin, end = body.arguments[-2:]
    with body.each(begin, end) as point:
        body.ops += grid.at(point.value, grid.work)
    made = body.function(f"{kernel.symbol}.range", argument_attributes(kernel))
    made.attributes = kernel.attributes | _INTERNAL | {"passthrough": '["noinline"]'}
    return made


def _launcher(kernel: Op, grid: Grid) -> Op:
    arguments = kernel.body.arguments
    build, alone, team = Body(*arguments), Builder(), Builder()
    count = grid.count(build)
    alone.call(f"{kernel.symbol}.range", *arguments, alone.constant(0), count)

    type = f"memref<{len(arguments) * _SLOT}xi8>"
    slots = first_address(team, team.value(type, f"memref.alloca() {{alignment = 64}} : {type}"))
    for argument, slot in zip(arguments, _slots(team, slots, arguments), strict=True):
        passed = first_address(team, argument) if argument.is_memref else argument
        team.store(passed, slot)
    share(team, f"{kernel.symbol}.part", slots, count, _ON_DEMAND in kernel.attributes)

    is_large = build.compare("uge", _operand_bytes(build, kernel, grid), _WORTH_THREADS)
    build.when(build.binary("andi", is_large, build.compare("ugt", count, 1)), team.ops, alone.ops)
    return build.function(kernel.symbol).clone()


def _part(kernel: Op) -> Op:
    build = Body("index", "index", "index")
    (slots, begin, end), wanted = build.arguments, kernel.body.arguments
    arguments = []
    for argument, slot in zip(wanted, _slots(build, slots, wanted), strict=True):
        value = build.load(slot)
        arguments.append(buffer_at(build, value, argument.type) if argument.is_memref else value)
    build.call(f"{kernel.symbol}.range", *arguments, begin, end)
    made = build.function(f"{kernel.symbol}.part")
    made.properties["sym_visibility"], made.attributes = '"private"', dict(_INTERNAL)
    return made


def _slots(build: Builder, first: Value, arguments: Sequence[Value]) -> Iterator[Value]:
    for position, argument in enumerate(arguments):
        type = "index" if argument.is_memref else argument.type
        yield buffer_at(build, build.binary("addi", first, position * _SLOT), f"memref<{type}>")


def _operand_bytes(build: Builder, kernel: Op, grid: Grid) -> Value:
    arguments = kernel.body.arguments
    sized_now = [op.result for op in grid.setup if op.name == "memref.reinterpret_cast"]
    views = grid.compute(build, sized_now, dict(zip(arguments, arguments, strict=True)))
    total = build.constant(0)
    for buffer in (*arguments, *views):
        if isinstance(buffer, Value) and buffer.is_memref:
            bytes = build.product([*build.sizes(buffer), buffer.shaped.width])
            total = build.binary("addi", total, bytes)
    return total
