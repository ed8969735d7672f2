"""Turns each kernel into a gpu.func in a module of its own, and a host function that launches it.

Every argument of the gpu.func is 64 bits: a buffer's address, or the bits of a number. The grid has
a second axis only because a device need not allow more than 65,535 workgroups along one.
"""

from scons_mlir.backends.grid import Grid, kernels_and_helpers
from scons_mlir.backends.spirv.lanes import Lanes
from scons_mlir.backends.spirv.limits import MOST_WORKGROUPS, WORKGROUP
from scons_mlir.backends.spirv.memory import lower_memory
from scons_mlir.backends.spirv.stored import from_slots, stored_types, to_slots
from scons_mlir.ir import Block, Body, Module, Op
from scons_mlir.ir.syntax import quote
from scons_mlir.passes.pointers import first_address

#: The name of the one entry point of each module.
ENTRY = "main"


def outline_kernels(module: Module) -> None:
    kernels, _ = kernels_and_helpers(module)
    module.ops = []
    for kernel in kernels:
        grid = Grid(kernel)
        lanes = Lanes.find(grid, kernel.symbol)
        launcher = _launcher(kernel, grid, WORKGROUP // lanes.count if lanes else WORKGROUP)
        body = Block([], [_device_function(kernel, grid, lanes)])
        name = quote(_module_name(kernel))
        module.ops += [Op("gpu.module", properties={"sym_name": name}, regions=[[body]]), launcher]
    module.root.attributes["gpu.container_module"] = None


def _module_name(kernel: Op) -> str:
    return f"{kernel.symbol}_module"


def _launcher(kernel: Op, grid: Grid, points_per_workgroup: int) -> Op:
    build = Body(*kernel.body.arguments)
    values = (first_address(build, v) if v.is_memref else v for v in build.arguments)
    slots = [slot for value in values for slot in to_slots(build, value)]
    workgroups = build.binary("ceildivui", grid.count(build), points_per_workgroup)
    rows = build.binary("maxui", build.binary("ceildivui", workgroups, MOST_WORKGROUPS), 1)
    columns = build.binary("ceildivui", workgroups, rows)
    passed = ", ".join(f"${n} : i64" for n, _ in enumerate(slots, 4))
    build.op(
        f"gpu.launch_func @{_module_name(kernel)}::@{ENTRY} blocks in ($0, $1, $2)"
        f" threads in ($3, $2, $2) args({passed})",
        *(columns, rows, build.constant(1), build.constant(WORKGROUP), *slots),
    )
    return build.function(kernel.symbol).clone()


def _device_function(kernel: Op, grid: Grid, lanes: Lanes | None) -> Op:
    build = Body()
    build.ops += grid.private
    addresses, numbers = {}, {}
    for value in kernel.body.arguments:
        if value.is_memref:
            addresses[value] = build.parameter("i64")
        else:
            slots = [build.parameter("i64") for _ in stored_types(value.type)]
            numbers[value] = from_slots(build, slots, value.type)
    build.ops += grid.setup

    invocation, column, row, columns = (
        build.value("index", f"gpu.{query}")
        for query in ("thread_id x", "block_id x", "block_id y", "grid_dim x")
    )
    workgroup = build.binary("addi", build.binary("muli", row, columns), column)
    sharing = lanes.count if lanes else 1
    first = build.binary("muli", workgroup, WORKGROUP // sharing)
    point = build.binary("addi", first, build.binary("divui", invocation, sharing))
    has_work = build.compare("ult", point, build.product(grid.sizes))
    if lanes:
        point = build.select(has_work, point, build.constant(0))
        build.ops += grid.at(point, lanes.share(invocation, has_work))
    else:
        build.when(has_work, grid.at(point, grid.work))
    build.add(Op("gpu.return"))

    made = build.function(kernel.symbol)
    made.substitute(numbers)
    lower_memory(made, addresses)
    made.name = "gpu.func"
    del made.properties["sym_name"]
    made.attributes = {
        "gpu.kernel": None,
        "sym_name": quote(ENTRY),
        "spirv.entry_point_abi": f"#spirv.entry_point_abi<workgroup_size = [{WORKGROUP}, 1, 1]>",
    }
    return made
