"""Takes work out of a block, to become the body of a kernel."""

from collections.abc import Callable, Iterator

from scons_mlir.analysis.host import VIEWING
from scons_mlir.analysis.parallel import LOOPS
from scons_mlir.errors import UserError
from scons_mlir.ir import Block, Builder, Op, Value
from scons_mlir.ir.types import is_vector

PIECE = "scf.execute_region"
ALLOCATIONS = ("memref.alloc", "memref.alloca")


def touches_data(op: Op) -> bool:
    if op.name in (*VIEWING, "memref.extract_aligned_pointer_as_index", "arith.select"):
        return False
    is_cast = op.name in ("memref.memory_space_cast", "builtin.unrealized_conversion_cast")
    return bool(op.regions) or (not is_cast and any(value.is_memref for value in op.operands))


def gather_pieces(function: Op, block: Block, is_work: Callable[[Op], bool]) -> list[Op]:
    """Wraps each op that is work, or each run of ops that pass vectors, in one without results."""
    if not any(map(is_work, block.ops[:-1])):
        return []
    build, pieces = Builder(), []
    for run in list(_runs(block.ops[:-1], is_work)):
        if len(run) == 1 and not is_work(run[0]):
            build.ops += run
            continue
        inside = Builder()
        own: set[Value] = set()
        for op in run:
            stays = is_work(op) or touches_data(op) or not own.isdisjoint(op.operands)
            (inside if stays else build).add(op)
            own.update(op.results if stays else ())
        after, loaded = Builder(), {}
        within = {inner for op in inside.ops for inner in op.walk()}
        later = [op for op in function.walk() if op not in within] if own else []
        for value in dict.fromkeys(v for op in later for v in op.operands if v in own):
            if value.is_memref:
                raise UserError(
                    f"a scheduled loop of {function.symbol} returns a buffer of its own. "
                    "Have it write into the one that it is given."
                )
            cell = build.allocate(f"memref<{value.type}>")
            inside.store(value, cell)
            loaded[value] = after.load(cell)
        for op in later if loaded else ():
            op.operands = [loaded.get(value, value) for value in op.operands]
        inside.add(Op("scf.yield"))
        pieces.append(build.add(Op(PIECE, regions=[[Block([], inside.ops)]])))
        build.ops += after.ops
    block.ops = [*build.ops, *block.ops[-1:]]
    return pieces


def _runs(ops: list[Op], is_work: Callable[[Op], bool]) -> Iterator[list[Op]]:
    last_use = {value: number for number, op in enumerate(ops) for value in op.captures()}
    read: set[Value] = set()
    start = end = 0
    for number, op in enumerate(ops):
        if touches_data(op) or not read.isdisjoint(op.operands):
            read.update(value for value in op.results if is_vector(value.type))
        end = max([end, number, *(last_use.get(value, 0) for value in op.results if value in read)])
        if end == number and _is_serial(op) and is_work(op):  # one thread can do the next too
            later = (n for n in range(number + 1, len(ops)) if touches_data(ops[n]))
            if (n := next(later, None)) and _is_serial(ops[n]) and is_work(ops[n]):
                end = n
        if end == number:
            yield ops[start : end + 1]
            start = end + 1


def _is_serial(op: Op) -> bool:
    return not op.named(*LOOPS, "gpu.launch")
