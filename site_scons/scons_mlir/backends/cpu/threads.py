"""Splits each kernel into a function for a range of its points and one that starts the threads.

convert-scf-to-openmp would leave the work inside the parallel region, where LLVM loses `noalias`
and keeps accumulators in memory.
"""

from scons_mlir.backends.grid import Grid, kernels_and_helpers
from scons_mlir.ir import Block, Builder, Module, Op, Shaped, Value
from scons_mlir.ir.builder import declaration, function
from scons_mlir.ir.syntax import Attributes
from scons_mlir.ir.types import is_memref
from scons_mlir.program.host import argument_attributes

#: Below this many bytes of operands, waking the other threads costs more than it saves.
_WORTH_THREADS = 32 * 1024
#: On a kernel whose schedule wants its tiles handed out as threads become free.
_ON_DEMAND = "scons_mlir.on_demand"
_THREAD_QUERIES = ("omp_get_thread_num", "omp_get_num_threads")


def share_between_threads(module: Module) -> None:
    kernels, helpers = kernels_and_helpers(module)
    module.ops = helpers + [declaration(name, [], ["i32"]) for name in _THREAD_QUERIES]
    for kernel in kernels:
        grid = Grid(kernel)
        module.ops += [_launcher(kernel, grid), _range_function(kernel, grid)]


def _range_function(kernel: Op, grid: Grid) -> Op:
    begin, end, point = (Value("index") for _ in range(3))
    body = Block([*kernel.body.arguments, begin, end], [*grid.private, *grid.setup])
    build = Builder(body.ops)
    each = Block([point], [*grid.at(point, grid.work), Op("scf.yield")])
    build.add(Op("scf.for", [begin, end, build.constant(1)], regions=[[each]]))
    build.add(Op("func.return"))
    made = function(f"{kernel.symbol}.range", body, [*argument_attributes(kernel), {}, {}])
    made.attributes = kernel.attributes | {"llvm.linkage": "#llvm.linkage<internal>"}
    return made


def _launcher(kernel: Op, grid: Grid) -> Op:
    arguments = kernel.body.arguments
    body = Block(list(arguments))
    build = Builder(body.ops)
    count = grid.count(build)
    alone, team = Builder(), Builder()
    alone.call(f"{kernel.symbol}.range", *arguments, alone.constant(0), count)
    (_on_demand if _ON_DEMAND in kernel.attributes else _in_equal_parts)(team, kernel, count)
    team.add(Op("omp.terminator"))
    no_clauses: Attributes = {"operandSegmentSizes": "array<i32: 0, 0, 0, 0, 0, 0>"}
    together = Op("omp.parallel", properties=no_clauses, regions=[[Block([], team.ops)]])
    is_large = build.compare("uge", _operand_bytes(build, kernel, grid), _WORTH_THREADS)
    build.when(
        build.binary("andi", is_large, build.compare("ugt", count, 1)), [together], alone.ops
    )
    build.add(Op("func.return"))
    return function(kernel.symbol, body).clone()


def _in_equal_parts(team: Builder, kernel: Op, count: Value) -> None:
    thread, threads = (
        team.cast("arith.index_cast", team.call(query, types=["i32"]).result, "index")
        for query in _THREAD_QUERIES
    )
    begin, end = (
        team.binary("divui", team.binary("muli", count, position), threads)
        for position in (thread, team.binary("addi", thread, 1))
    )
    team.call(f"{kernel.symbol}.range", *kernel.body.arguments, begin, end)


def _on_demand(team: Builder, kernel: Op, count: Value) -> None:
    """Each thread takes a share of what is left whenever it is free."""
    arguments = kernel.body.arguments
    first, step = (team.constant(number, "i64") for number in (0, 1))
    passed = "".join(f"${position + 3}, " for position in range(len(arguments)))
    types = "".join(f"{argument.type}, " for argument in arguments)
    team.op(
        f"""omp.wsloop nowait schedule(guided) {{
          omp.loop_nest (%point) : i64 = ($0) to ($1) step ($2) {{
            %next = arith.addi %point, $2 : i64
            %begin = arith.index_cast %point : i64 to index
            %end = arith.index_cast %next : i64 to index
            func.call @{kernel.symbol}.range({passed}%begin, %end) : ({types}index, index) -> ()
            omp.yield
          }}
        }}""",
        first,
        team.cast("arith.index_cast", count, "i64"),
        step,
        *arguments,
    )


def _operand_bytes(build: Builder, kernel: Op, grid: Grid) -> Value:
    arguments = kernel.body.arguments
    sized_now = [op.result for op in grid.setup if op.name == "memref.reinterpret_cast"]
    views = grid.compute(build, sized_now, dict(zip(arguments, arguments, strict=True)))
    total = build.constant(0)
    for buffer in (*arguments, *views):
        if isinstance(buffer, Value) and is_memref(buffer.type):
            bytes = build.product([*build.sizes(buffer), Shaped.of(buffer.type).width])
            total = build.binary("addi", total, bytes)
    return total
