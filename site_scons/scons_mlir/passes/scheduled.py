"""Makes a kernel of each loop nest that a script over the whole model has scheduled."""

from scons_mlir.analysis.host import VIEWING, alignment
from scons_mlir.analysis.kernel import ALIGNMENT, WIDEST_LOAD
from scons_mlir.analysis.parallel import LOOPS, run_in_order
from scons_mlir.analysis.scheduled import (
    SCRIPTED,
    is_scheduled,
    needs_one_kernel,
    unscheduled_blocks,
)
from scons_mlir.analysis.whole import KIND
from scons_mlir.errors import UserError
from scons_mlir.ir import Body, Builder, Module, Op, Value
from scons_mlir.ir.rewriting import replace_ops, rewrite_ops
from scons_mlir.ir.syntax import quote
from scons_mlir.ir.types import is_vector
from scons_mlir.passes.fine_loops import as_kernel_loop, is_fine_grained
from scons_mlir.passes.host_checks import UNCHECKABLE, checks_on_host
from scons_mlir.passes.pieces import gather_pieces, touches_data

_DEEPEST = 8  # ops between a thread's number and an index


def unschedule_loops(module: Module) -> None:
    """Any other parallel loop launches its body's kernels, unless those are small."""
    for function in module.functions():
        while loose := [op for op in _loops(function) if not _stays_whole(op, function)]:
            if fine := {op: _kept_whole(op) for op in loose if _gains_whole(op)}:
                replace_ops(function, fine)
            else:
                kept = [op for op in function.named(*LOOPS) if op not in loose]
                run_in_order(function, keeping=kept)


def _gains_whole(loop: Op) -> bool:
    return is_fine_grained(loop) and checks_on_host(loop) is not None


def _kept_whole(loop: Op) -> list[Op]:
    build = Builder()
    as_kernel_loop(build, loop).attributes[KIND] = quote("forall")
    return build.ops


def _loops(function: Op) -> list[Op]:
    return [op for block in unscheduled_blocks(function) for op in block.ops if op.name in LOOPS]


def _stays_whole(loop: Op, function: Op) -> bool:
    if loop.results or not is_scheduled(loop, function):
        return bool(loop.results)
    return needs_one_kernel(loop) or checks_on_host(loop) is not None


def lift_scheduled(function: Op) -> list[tuple[Op, Op, list[Value]]]:
    """For each: the op that marks its place, its kernel, and what a call of that passes."""
    lifted = []
    for block in list(unscheduled_blocks(function)):
        for piece in gather_pieces(function, block, lambda op: is_scheduled(op, function)):
            _take_in(piece)
            if (checks := checks_on_host(piece)) is None:
                raise UserError(UNCHECKABLE)
            rewrite_ops(piece, lambda _, __: [], "cf.assert")
            constants = piece.named("memref.get_global")
            replace_ops(piece, {op: [] for op in constants})
            replace_ops(function, {piece: [*checks, *constants, piece]})
            lifted.append((piece, *_kernel_of(piece)))
            piece.regions = []
    return lifted


def _take_in(piece: Op) -> None:
    """Gives it copies of the ops whose results the kernel ABI cannot pass."""
    build, copies = Builder(), dict[Value, Value]()

    def take(value: Value) -> None:
        if value not in copies and (op := value.producer) and _cannot_pass(value):
            if touches_data(op):
                raise UserError(f"a scheduled loop cannot be given a {value.type} of '{op.name}'")
            for operand in op.operands:
                take(operand)
            build.add(op.clone(copies))

    for value in piece.captures():
        take(value)
    piece.substitute(copies)
    piece.body.ops[:0] = build.ops


def _cannot_pass(value: Value, depth: int = 0) -> bool:
    if not (op := value.producer) or depth > _DEEPEST:
        return False
    if value.is_memref:  # a kernel's buffers start at their pointers
        return bool(value.shaped.space) or (value.shaped.offset != 0 and op.name in VIEWING)
    is_own = op.name.startswith("gpu.") or is_vector(value.type)
    return is_own or any(not v.is_memref and _cannot_pass(v, depth + 1) for v in op.operands)


def _kernel_of(piece: Op) -> tuple[Op, list[Value]]:
    body, passed = Body(), []
    copies: dict[Value, Value] = {}
    for value in piece.captures():
        if constant := value.made_by("arith.constant"):
            body.add(constant.clone(copies))
            continue
        passed.append(value)
        if not value.is_memref:
            copies[value] = body.parameter(value.type)
            continue
        buffer = body.buffer(value.shaped, {ALIGNMENT: str(alignment(value, WIDEST_LOAD))})
        copies[value] = body.cast("memref.cast", buffer, value.type)
    body.ops += piece.clone(copies).body.ops[:-1]
    made = body.function("kernel")
    kinds = [op.attributes.pop(KIND) for op in made.body.ops if KIND in op.attributes]
    made.attributes = {KIND: kinds[0]} if kinds else {SCRIPTED: None}
    return made, passed
