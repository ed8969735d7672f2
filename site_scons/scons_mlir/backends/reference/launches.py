"""What upstream's passes leave undone around kernels and their launches."""

from scons_mlir.errors import UserError
from scons_mlir.ir import Block, Builder, Module, Number, Op, Value, attributes, rewrite
from scons_mlir.ir.rewriting import device_blocks, host_blocks

_LARGEST_Y_AND_Z = 65535
_HOST_ONLY = ("func.call", "llvm.call", "vector.print", "gpu.", "memref.alloc", "memref.copy")
_TRANSFERS = ("gpu.alloc", "gpu.dealloc", "gpu.memcpy", "gpu.memset")
_TOKEN = "!gpu.async.token"


def fit_grid_limits(module: Module) -> None:
    """Upstream maps a loop of any length to any axis, and inner loops to a block's threads."""

    def visit(op: Op, in_kernel: bool) -> None:
        if op.name == "scf.parallel":
            op.attributes.pop("mapping", None)
            needs_host = op.results or any(inner.name.startswith(_HOST_ONLY) for inner in op.walk())
            if not in_kernel and not needs_host:
                op.attributes["mapping"] = _mapping(op)
                op.body.ops = list(map(_hide_loop, op.body.ops))
                in_kernel = True
        for block in op.blocks():
            for inner in block.ops:
                visit(inner, in_kernel or op.name in ("gpu.launch", "gpu.module"))

    visit(module.root, False)


def _hide_loop(op: Op) -> Op:
    """The conversion silently skips a loop that directly holds one with no mapping."""
    if op.name != "scf.parallel":
        return op
    results, op.results = op.results, [Value(value.type) for value in op.results]
    body = Block([], [op, Op("scf.yield", list(op.results))])
    return Op("scf.execute_region", [], results, regions=[[body]])


def _mapping(loop: Op) -> str:
    """The first three loops get the grid. The first that may be too long for y and z takes x."""
    rank = len(loop.body.arguments)
    mapped = range(min(rank, 3))
    long = [n for n in mapped if not _is_short(loop.operands[n], loop.operands[rank + n])]
    order = long[:1] + [n for n in mapped if n not in long]
    axes = dict(zip(order, ("block_x", "block_y", "block_z"), strict=False))
    maps = (
        f"#gpu.loop_dim_map<processor = {axes.get(n, 'sequential')},"
        " map = (d0) -> (d0), bound = (d0) -> (d0)>"
        for n in range(rank)
    )
    return f"[{', '.join(maps)}]"


def _is_short(*bounds: Value) -> bool:
    numbers = [n for n in map(attributes.constant_integer, bounds) if n is not None]
    return len(numbers) == 2 and numbers[1] - numbers[0] <= _LARGEST_Y_AND_Z


@rewrite(*_TRANSFERS, within=host_blocks)
def make_transfers_async(build: Builder, op: Op) -> list[Value] | None:
    """gpu-to-llvm skips their synchronous forms. gpu-async-region would spoil managed memory."""
    has_token = any(value.type == _TOKEN for value in op.values)
    if has_token or "hostShared" in op.properties:
        return None
    op.operands.insert(0, build.value(_TOKEN, "gpu.wait async"))
    op.results.append(Value(_TOKEN))
    if segments := attributes.segments(op):
        attributes.set_segments(op, 1, *segments[1:])
    build.op("gpu.wait [$0]", build.add(op).results[-1])
    return op.results


@rewrite("gpu.global_id", within=device_blocks)
def expand_global_ids(build: Builder, op: Op) -> Number:
    """convert-gpu-to-nvvm aborts on gpu.global_id: it makes ops of a dialect that is not loaded."""
    axis = attributes.case(op.properties["dimension"])
    queries = (f"gpu.{name} {axis}" for name in ("block_id", "block_dim", "thread_id"))
    block, size, thread = (build.number(build.value("index", query)) for query in queries)
    return block * size + thread


def refuse_gpu_ops(module: Module) -> None:
    for op in module.walk():
        if op.name.startswith("gpu."):
            raise UserError(
                f"the file has '{op.name}', which needs a GPU target. Build it with target=sm_80: "
                "`run` uses the emulator where there is no GPU."
            )
