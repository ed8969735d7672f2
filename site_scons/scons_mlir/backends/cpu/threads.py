"""Splits each kernel into a function for a range of its points and one that shares them out.

The work has a function of its own so that its buffers stay `noalias`. Inside a parallel region
LLVM would lose that, and keep accumulators in memory.
"""

from collections.abc import Iterator, Sequence

from scons_mlir.analysis.host import argument_attributes
from scons_mlir.backends.grid import Grid, kernels_and_helpers
from scons_mlir.backends.host import declare_sharing, share
from scons_mlir.ir import Block, Builder, Module, Op, Value
from scons_mlir.ir.builder import function
from scons_mlir.ir.syntax import Attributes
from scons_mlir.passes.pointers import buffer_at, first_address

#: Below this many bytes of operands, waking the other threads costs more than it saves.
_WORTH_THREADS = 32 * 1024
#: On a kernel whose schedule wants its tiles handed out as threads become free.
_ON_DEMAND = "scons_mlir.on_demand"
_SLOT = 16  # bytes for each argument: a complex<f64> is the largest
_INTERNAL: Attributes = {"llvm.linkage": "#llvm.linkage<internal>"}


def share_between_threads(module: Module) -> None:
    kernels, helpers = kernels_and_helpers(module)
    module.ops = [*helpers, declare_sharing()]
    for kernel in kernels:
        grid = Grid(kernel)
        module.ops += [_launcher(kernel, grid), _part(kernel), _range_function(kernel, grid)]


def _range_function(kernel: Op, grid: Grid) -> Op:
    begin, end, point = (Value("index") for _ in range(3))
    body = Block([*kernel.body.arguments, begin, end], [*grid.private, *grid.setup])
    build = Builder(body.ops)
    each = Block([point], [*grid.at(point, grid.work), Op("scf.yield")])
    build.add(Op("scf.for", [begin, end, build.constant(1)], regions=[[each]]))
    made = function(f"{kernel.symbol}.range", body, [*argument_attributes(kernel), {}, {}])
    made.attributes = kernel.attributes | _INTERNAL | {"passthrough": '["noinline"]'}
    return made


def _launcher(kernel: Op, grid: Grid) -> Op:
    arguments = kernel.body.arguments
    body = Block(list(arguments))
    build, alone, team = Builder(body.ops), Builder(), Builder()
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
    return function(kernel.symbol, body).clone()


def _part(kernel: Op) -> Op:
    body = Block([Value("index") for _ in range(3)])
    build, (slots, begin, end), wanted = Builder(body.ops), body.arguments, kernel.body.arguments
    arguments = []
    for argument, slot in zip(wanted, _slots(build, slots, wanted), strict=True):
        value = build.load(slot)
        is_buffer = argument.is_memref
        arguments.append(buffer_at(build, value, argument.type, []) if is_buffer else value)
    build.call(f"{kernel.symbol}.range", *arguments, begin, end)
    made = function(f"{kernel.symbol}.part", body)
    made.properties["sym_visibility"], made.attributes = '"private"', dict(_INTERNAL)
    return made


def _slots(build: Builder, first: Value, arguments: Sequence[Value]) -> Iterator[Value]:
    for position, argument in enumerate(arguments):
        type = "index" if argument.is_memref else argument.type
        yield buffer_at(build, build.binary("addi", first, position * _SLOT), f"memref<{type}>", [])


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
