"""Turns each kernel into a gpu.func on a flat grid, and a host function that launches it.

Upstream's outlining maps at most three loops, leaves a full reduction on the host, drops `noalias`
and makes a module for every kernel.
"""

from scons_mlir.backends.cuda.lanes import SharedLoop
from scons_mlir.backends.grid import Grid, kernels_and_helpers
from scons_mlir.ir import Block, Builder, Module, Op, Value
from scons_mlir.ir.builder import function
from scons_mlir.ir.syntax import quote
from scons_mlir.program.host import argument_attributes
from scons_mlir.program.kernel import ALIGNMENT

_BLOCK = 128  # threads


def outline_kernels(module: Module) -> None:
    kernels, on_device = kernels_and_helpers(module)
    launchers = []
    for kernel in kernels:
        grid = Grid(kernel)
        shared = SharedLoop.find(grid, kernel.symbol)
        lanes = shared.lanes if shared else 1
        launchers.append(_launcher(kernel, grid, lanes))
        on_device.append(_device_function(kernel, grid, shared))
    device = Op("gpu.module", [], [], {"sym_name": '"kernels"'}, regions=[[Block([], on_device)]])
    module.ops = [device, *launchers] if kernels else []
    module.root.attributes["gpu.container_module"] = None


def _launcher(kernel: Op, grid: Grid, lanes: int) -> Op:
    arguments = kernel.body.arguments
    body = Block(list(arguments))
    build = Builder(body.ops)
    block = max(_BLOCK, lanes)
    blocks = build.binary("ceildivui", grid.count(build), block // lanes)
    passed = ", ".join(f"${n} : {value.type}" for n, value in enumerate(arguments, 3))
    launch = Builder().op(
        f"gpu.launch_func @kernels::@{kernel.symbol} blocks in ($0, $2, $2)"
        f" threads in ($1, $2, $2) args({passed})",
        *(blocks, build.constant(block), build.constant(1), *arguments),
    )
    build.when(build.compare("ne", blocks, 0), [launch])  # the driver refuses an empty grid
    build.add(Op("func.return"))
    return function(kernel.symbol, body).clone()


def _device_function(kernel: Op, grid: Grid, shared: SharedLoop | None) -> Op:
    lanes = shared.lanes if shared else 1
    block = max(_BLOCK, lanes)
    body = Block(list(kernel.body.arguments), [*grid.private, *grid.setup])
    build = Builder(body.ops)
    thread = build.value("index", "gpu.thread_id x")
    first = build.binary("muli", build.value("index", "gpu.block_id x"), block // lanes)
    point = build.binary("addi", first, build.binary("divui", thread, lanes))
    work = shared.share(thread) if shared else grid.work
    build.when(build.compare("ult", point, build.product(grid.sizes)), grid.at(point, work))
    build.add(Op("gpu.return"))

    attributes = argument_attributes(kernel)
    for given in attributes:
        if ALIGNMENT in given:  # lets LLVM merge neighbouring loads into one
            given["llvm.align"] = given.pop(ALIGNMENT)
    made = function(kernel.symbol, body, attributes)
    made.name = "gpu.func"
    made.properties["known_block_size"] = f"array<i32: {block}, 1, 1>"
    if grid.static_count:
        blocks = -(-grid.static_count // (block // lanes))
        made.properties["known_grid_size"] = f"array<i32: {blocks}, 1, 1>"
    scratch: list[Value] = shared.scratch if shared else []
    body.arguments += scratch
    del made.properties["sym_name"]
    made.attributes = kernel.attributes | {
        "gpu.kernel": None,
        "sym_name": quote(kernel.symbol),
        "workgroup_attributions": f"{len(scratch)} : i64",
    }
    return made
