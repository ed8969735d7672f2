"""Makes a kernel of each loop nest that a script over the whole model has scheduled."""

from scons_mlir.analysis.host import VIEWING, alignment, underlying
from scons_mlir.analysis.kernel import ALIGNMENT, WIDEST_LOAD
from scons_mlir.analysis.parallel import LOOPS, run_in_order
from scons_mlir.analysis.scheduled import (
    SCRIPTED,
    is_scheduled,
    needs_one_kernel,
    unscheduled_blocks,
)
from scons_mlir.errors import UserError
from scons_mlir.ir import Body, Module, Op, Value
from scons_mlir.ir.rewriting import replace_ops, rewrite_ops
from scons_mlir.ir.types import is_vector
from scons_mlir.passes.host_checks import UNCHECKABLE, checks_on_host
from scons_mlir.passes.pieces import ALLOCATIONS, gather_pieces


def unschedule_loops(module: Module) -> None:
    """Any other parallel loop launches its body's kernels, which have the device to themselves."""
    for function in module.functions():
        while loose := [op for op in _loops(function) if not _stays_whole(op, function)]:
            run_in_order(function, keeping=[op for op in function.named(*LOOPS) if op not in loose])


def _loops(function: Op) -> list[Op]:
    return [op for block in unscheduled_blocks(function) for op in block.ops if op.name in LOOPS]


def _stays_whole(loop: Op, function: Op) -> bool:
    if loop.results or needs_one_kernel(loop):
        return True
    return is_scheduled(loop, function) and checks_on_host(loop) is not None


def lift_scheduled(function: Op) -> list[tuple[Op, Op, list[Value]]]:
    """For each: the op that marks its place, its kernel, and what a call of that passes."""
    lifted = []
    for block in list(unscheduled_blocks(function)):
        for piece in gather_pieces(function, block, lambda op: is_scheduled(op, function)):
            if (checks := checks_on_host(piece)) is None:
                raise UserError(UNCHECKABLE)
            rewrite_ops(piece, lambda _, __: [], "cf.assert")
            constants = piece.named("memref.get_global")
            replace_ops(piece, {op: [] for op in constants})
            replace_ops(function, {piece: [*checks, *constants, piece]})
            lifted.append((piece, *_kernel_of(piece)))
            piece.regions = []
    return lifted


def _kernel_of(piece: Op) -> tuple[Op, list[Value]]:
    body, passed = Body(), []
    copies: dict[Value, Value] = {}

    def capture(value: Value) -> None:
        op = value.producer
        if value in copies:
            return
        is_local = value.is_memref and value.shaped.space
        if is_local and not underlying(value).made_by(*ALLOCATIONS):
            raise UserError(f"a {value.type} must be allocated where a kernel can own it")
        is_constant = value.made_by("arith.constant") or is_vector(value.type)
        has_offset = value.is_memref and value.shaped.offset != 0
        if op and (is_local or is_constant or (has_offset and op.name in VIEWING)):
            for operand in op.operands:
                capture(operand)
            body.add(op.clone(copies))
            return
        passed.append(value)
        if not value.is_memref:
            copies[value] = body.parameter(value.type)
            return
        shaped = value.shaped.at_offset(0)
        bare = f"memref<{shaped.element}>" if shaped.open_extents else shaped.memref
        buffer = body.parameter(bare, {ALIGNMENT: str(alignment(value, WIDEST_LOAD))})
        if extents := [body.parameter("index") for _ in range(shaped.open_extents)]:
            buffer = body.reinterpret(buffer, shaped, extents)
        copies[value] = body.cast("memref.cast", buffer, value.type)

    for value in piece.captures():
        capture(value)
    body.ops += piece.clone(copies).body.ops[:-1]
    made = body.function("kernel")
    made.attributes[SCRIPTED] = None
    return made, passed
