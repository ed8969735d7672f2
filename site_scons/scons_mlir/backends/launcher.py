"""Divides a kernel that a script has left as several pieces of work.

Each piece becomes a kernel, and what is left runs on the host: it allocates what the pieces share,
and launches them in order.
"""

from scons_mlir.analysis.host import VIEWING, described_arguments
from scons_mlir.analysis.parallel import LOOPS, Parallel, for_gpu, is_mapped, run_in_order
from scons_mlir.analysis.scheduled import SCRIPTED, needs_one_kernel
from scons_mlir.backends.grid import kernels_and_helpers
from scons_mlir.ir import Block, Body, Builder, Module, Op, Value, users_in
from scons_mlir.ir.builder import declaration
from scons_mlir.ir.rewriting import all_blocks, replace_ops, rewrite_ops
from scons_mlir.kernels.short_tiles import LARGEST_PRIVATE, most_bytes
from scons_mlir.passes.pieces import ALLOCATIONS, gather_pieces, touches_data
from scons_mlir.passes.pointers import buffer_at, contiguous_view, first_address

_RUNTIME = {
    "sconsMlirAllocate": (["index"], ["index"]),
    "sconsMlirRelease": (["index"], []),
    "sconsMlirDownload": (["index"] * 3, []),
}
_LAUNCHED = (*LOOPS, "gpu.launch")


def divide_kernels(module: Module, *, keep_rows: bool = False) -> list[Op]:
    """Takes the launchers out of the module, and returns them.

    `keep_rows`: for work that the script did not share out, one thread takes each innermost loop.
    """
    launchers = []
    for kernel in kernels_and_helpers(module)[0]:
        if SCRIPTED not in kernel.attributes:
            continue
        rewrite_ops(kernel, _as_loops, "memref.copy", "memref.dealloc")
        pieces = [kernel] if _is_one_piece(kernel) else _divide(kernel)
        for piece in pieces:
            _leave_one_loop(piece, keep_rows)
        if kernel not in pieces:
            module.ops = [*(op for op in module.ops if op is not kernel), *pieces]
            launchers.append(kernel)
    return launchers


def on_host(launchers: list[Op]) -> list[Op]:
    """With calls to the runtime for their memory, and the declarations of those."""
    for launcher in launchers:
        launcher.properties.pop("sym_visibility", None)
        launcher.properties.pop("arg_attrs", None)
        launcher.attributes.clear()
        _use_runtime(launcher)
    called = {call.callee for launcher in launchers for call in launcher.named("func.call")}
    return [*(declaration(n, *types) for n, types in _RUNTIME.items() if n in called), *launchers]


def _as_loops(build: Builder, op: Op) -> list[Value]:
    if op.name == "memref.copy":
        source, destination = op.operands
        with build.every(*build.sizes(source) or [1]) as point:
            indices = point[: source.shaped.rank]
            build.store(build.load(source, *indices), destination, *indices)
    return []


def _is_one_piece(kernel: Op) -> bool:
    ops = kernel.body.ops[:-1]
    work = [op for op in ops if touches_data(op)]
    if not all(map(_may_be_private, (op for op in ops if op.name in ALLOCATIONS))):
        return False
    if len(work) == 1 and work[0].name in _LAUNCHED:
        return not _is_host_loop(work[0])
    # Beside the script's own loops, the small loops of a tile are not worth launches.
    return not any(map(_is_scripts_loop, kernel.walk())) and not any(map(Parallel.of, work))


def _is_scripts_loop(op: Op) -> bool:
    """Any other scf.parallel was a linalg op."""
    return op.name in ("scf.forall", "gpu.launch") or is_mapped(op)


def _may_be_private(allocation: Op) -> bool:
    size = most_bytes(allocation)
    return bool(allocation.result.shaped.space) or (size is not None and size <= LARGEST_PRIVATE)


def _is_host_loop(op: Op) -> bool:
    """Whether it holds work that is for a whole device."""
    inner = [each for each in op.walk() if each is not op]
    if op.name == "gpu.launch" or is_mapped(op):
        return False
    if op.name in LOOPS:
        loops = (Parallel(each) for each in inner if is_mapped(each))
        has_blocks = any(mapped.unit == "block" for loop in loops for mapped in loop.mapping)
        return has_blocks or bool(op.named("gpu.launch"))
    return any(map(_is_scripts_loop, inner))


def _divide(kernel: Op) -> list[Op]:
    loops = kernel.named(*LOOPS)
    run_in_order(kernel, keeping=[op for op in loops if not _is_host_loop(op)])

    def is_work(op: Op) -> bool:
        if op.regions:
            return not _is_host_loop(op)
        is_scalar_load = op.name == "memref.load" and not needs_one_kernel(op)
        return (touches_data(op) and not is_scalar_load) or needs_one_kernel(op)

    pieces: list[Op] = []

    def gather(block: Block) -> None:
        pieces.extend(gather_pieces(kernel, block, is_work))
        for op in block.ops:
            for inner in op.blocks() if op not in pieces else ():
                gather(inner)

    gather(kernel.body)
    _give_bases(kernel, pieces)
    made, calls = [], {}
    for number, piece in enumerate(pieces):
        function, operands = _outline(kernel, piece, f"{kernel.symbol}_{number}")
        made.append(function)
        calls[piece] = [Builder().call(function.symbol, *operands)]
    replace_ops(kernel, calls)
    return made


def _give_bases(kernel: Op, pieces: list[Op]) -> None:
    """A buffer that pieces share becomes a view of a bare pointer. Each copies any other."""
    inside = {op for piece in pieces for op in piece.walk()}

    def share(build: Builder, op: Op) -> Value | None:
        shaped = op.result.shaped
        if op in inside or (shaped.space and len(_holders(kernel, pieces, op.result)) == 1):
            return None
        size = build.total([shaped.static_bytes, *op.operands])
        base = build.make("memref.alloc", f"memref<{shaped.element}>", size)
        view = contiguous_view(build, base, shaped.memref, op.operands)
        return build.cast("memref.memory_space_cast", view, op.result.type)

    rewrite_ops(kernel, share, *ALLOCATIONS)


def _holders(kernel: Op, pieces: list[Op], buffer: Value) -> list[Op]:
    users, views = users_in(kernel), [buffer]
    for view in views:  # it grows
        views += (v for user in users[view] if user.name in VIEWING for v in user.results)
    return [piece for piece in pieces if not {*views}.isdisjoint(piece.captures())]


def _outline(kernel: Op, piece: Op, name: str) -> tuple[Op, list[Value]]:
    """It computes its views and sizes again, from what only the launcher can give it."""
    body, given, passed = Body(), described_arguments(kernel), []
    copies: dict[Value, Value] = {}

    def copy(value: Value) -> None:
        op = value.producer
        if value in copies:
            return
        if op and not touches_data(op) and (op.name not in ALLOCATIONS or value.shaped.space):
            for operand in op.operands:
                copy(operand)
            body.add(op.clone(copies))
        else:
            copies[value] = body.parameter(value.type, given.get(value))
            passed.append(value)

    for value in piece.captures():
        copy(value)
    body.ops += piece.clone(copies).body.ops[:-1]
    made = body.function(name)
    made.attributes = dict(kernel.attributes)
    return made, passed


def _leave_one_loop(piece: Op, keep_rows: bool) -> None:
    """Its one scf.forall then counts from 0 in steps of 1, as a Grid needs."""
    if for_gpu(piece):
        return
    work = [op for op in piece.body.ops[:-1] if touches_data(op)]
    if len(work) == 1 and (loop := Parallel.of(work[0])):
        build, is_leftover = Builder(), loop.op.name == "scf.parallel"
        counts = loop.counts(build)
        shared = len(counts) - (keep_rows and is_leftover and len(counts) > 1)
        with build.every(*counts[:shared]) as turns:
            if counts[shared:]:
                with build.each(0, counts[-1]) as turn:
                    body = loop.at(build, [*turns, turn])
                    build.ops += body
            else:
                body = loop.at(build, turns)
                build.ops += body
        replace_ops(piece, {loop.op: build.ops})
        run_in_order(piece, keeping=build.ops[-1:])
    else:
        run_in_order(piece)


def _use_runtime(launcher: Op) -> None:
    cells, addresses = Builder(), {}

    def lower(build: Builder, op: Op) -> Value | None:
        if op.name == "memref.load":
            buffer, *indices = op.operands
            cell = cells.allocate(f"memref<{buffer.element}>", "memref.alloca")
            places = first_address(build, buffer, indices), first_address(build, cell)
            build.call("sconsMlirDownload", *places, build.constant(buffer.shaped.width))
            return build.load(cell)
        if op.result.shaped.space:  # the kernel that uses it has its own, and this one is dead
            return None
        call = build.call("sconsMlirAllocate", *op.operands, types=["index"])
        addresses[call] = call.result
        return buffer_at(build, call.result, op.result.type)

    rewrite_ops(launcher, lower, "memref.load", "memref.alloc")
    for block in all_blocks(launcher):
        taken = [addresses[op] for op in block.ops if op in addresses]
        block.ops[-1:-1] = [Builder().call("sconsMlirRelease", address) for address in taken]
    launcher.body.ops[:0] = cells.ops
