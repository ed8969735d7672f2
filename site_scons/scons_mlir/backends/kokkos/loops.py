"""Rewrites of scheduled kernels, on the way to scf.parallel."""

import math

from scons_mlir.analysis.generic import NEUTRAL, Generic
from scons_mlir.analysis.kernel import ROLE
from scons_mlir.backends.kokkos.emitter.statements import SIMD
from scons_mlir.backends.kokkos.emitter.threads import can_reduce
from scons_mlir.errors import UserError
from scons_mlir.ir import Block, Body, Builder, Module, Op, Shaped, Value, attributes, rewrite
from scons_mlir.ir.affine import results_of
from scons_mlir.ir.rewriting import all_blocks, host_blocks, replace_ops, rewrite_ops
from scons_mlir.ir.types import bit_width, is_float
from scons_mlir.passes.pointers import contiguous_view

#: On a reduction to one element: the threads of a team, or of the whole device, share its terms.
SHARED = "scons_mlir.shared"


def separate_whole_tiles(module: Module) -> None:
    """Where the last tile may be smaller, the others get their own copy with constant sizes.

    Only then can a compiler keep them in registers. Each takes the room of a whole one.
    """
    for grid in module.root.named("scf.forall"):
        *ops, end = grid.body.ops
        minima = (op for op in ops if op.name == "affine.min")
        limits = {op: size for op in minima if (size := _whole_size(op.result))}
        if not limits or not any(op.name == "memref.alloc" and op.operands for op in ops):
            continue
        rewrite_ops(grid, _at_whole_size, "memref.alloc", within=host_blocks)
        outer = set(grid.captures()) | set(grid.body.arguments)
        limits = {op: size for op, size in limits.items() if outer.issuperset(op.operands)}
        rest = [op for op in grid.body.ops[:-1] if op not in limits]
        work = Op("scf.execute_region", regions=[[Block([], [*rest, Op("scf.yield")])]])
        build = Builder(list(limits))
        sizes = {op.result: build.constant(size) for op, size in limits.items()}
        is_whole = build.constant("true", "i1")
        for actual, whole in sizes.items():
            is_whole = build.binary("andi", is_whole, build.compare("eq", actual, whole))
        build.add(Op("scf.if", [is_whole], regions=[*work.clone(sizes).regions, *work.regions]))
        grid.body.ops = [*build.ops, end]


def _whole_size(size: Value) -> int | None:
    return min(attributes.constant_limits(size), default=None)


def _at_whole_size(build: Builder, op: Op) -> Value | None:
    largest = list(map(_whole_size, op.operands))
    if not largest or None in largest:
        return None
    count = op.result.shaped.static_elements * math.prod(filter(None, largest))
    room = build.allocate(Shaped((count,), op.result.element).memref)
    return contiguous_view(build, room, op.result.type, op.operands)


def mark_simd_loops(module: Module) -> None:
    """In a kernel whose points write different elements: the innermost loops over such points."""
    for function in module.functions():
        for loop in function.named("scf.for") if SIMD in function.attributes else ():
            if _stores_by_position(loop):
                loop.attributes[SIMD] = None


def _stores_by_position(loop: Op) -> bool:
    varying = set(loop.body.arguments)
    for op in loop.body.ops:
        if op.regions or (op.name == "memref.store" and varying.isdisjoint(op.operands[2:])):
            return False
        if not varying.isdisjoint(op.operands):
            varying.update(op.results)
    return not loop.results


@rewrite("affine.apply", within=host_blocks)
def spell_tile_counts(build: Builder, op: Op) -> Value | None:
    """lower-affine would make seven ops of each."""
    (count,) = results_of(op.properties["map"] or "")
    if len(op.operands) == 1 and count.kind == "ceildiv" and not count.operands[0].operands:
        return build.binary("ceildivsi", op.operands[0], count.operands[1].number)
    return None


def share_reductions(module: Module) -> None:
    for function in module.functions():
        for block in all_blocks(function):
            for op in [op for op in block.ops if SHARED in op.attributes]:
                _share(function, block, Generic(op))


def _share(function: Op, block: Block, reduction: Generic) -> None:
    """The terms are reduced before the start runs, so that start and finish stay side by side."""
    combiner, sizes = reduction.combiner, reduction.sizes
    if not combiner or not can_reduce(combiner) or any(sizes[n] != 1 for n in reduction.parallel):
        raise UserError(
            f"the schedule of {function.symbol} marks a reduction with {SHARED}, which must be one "
            "sum, product, maximum or minimum to a single element"
        )
    name = combiner.name.removeprefix("arith.")
    accumulator, type = reduction.outputs[0], combiner.result.type
    build = Builder()
    zero, one = build.constant(0), build.constant(1)
    extents, loops = reduction.extents(build), reduction.reductions
    body, joining = Body(*["index"] * len(loops)), Body(type, type)
    term = _evaluate(body, reduction, combiner, [zero] * len(reduction.parallel) + body.arguments)
    joined = joining.yielding(joining.repeat(combiner, *joining.arguments), by="scf.reduce.return")
    body.add(Op("scf.reduce", [term], regions=[[joined]]))
    ends = [build.index(extents[loop]) for loop in loops]
    bounds = [*[zero] * len(loops), *ends, *[one] * len(loops)]
    operands = [*bounds, build.constant(_neutral(name, type), type)]
    loop = build.add(Op("scf.parallel", operands, [Value(type)], regions=[[body.block]]))
    attributes.set_segments(loop, *[len(loops)] * 3, 1)

    starting = [op for op in block.ops[: block.ops.index(reduction.op)] if ROLE in op.attributes]
    build.ops += starting
    at = [zero] * accumulator.shaped.rank
    build.store(build.repeat(combiner, build.load(accumulator, *at), loop.result), accumulator, *at)
    block.ops = [op for op in block.ops if op not in starting]
    replace_ops(function, {reduction.op: build.ops})


def _evaluate(build: Builder, reduction: Generic, combiner: Op, point: list[Value]) -> Value:
    """The term that the combiner takes at this point of the loops."""
    *elements, accumulator = reduction.op.body.arguments
    values: dict[Value, Value] = {}
    for element, (value, access) in zip(elements, reduction.reads, strict=True):
        at = [build.affine(axis, dict(enumerate(point))) for axis in access.axes]
        values[element] = build.load(value, *at) if value.is_shaped else value
    reduction.inline(build, point, values, combiner)
    (term,) = (value for value in combiner.operands if value is not accumulator)
    return values.get(term, term)


def _neutral(combiner: str, type: str) -> str | float:
    limit = math.inf if is_float(type) else 2 ** (bit_width(type) - 1)
    return NEUTRAL.get(combiner, -limit if combiner.startswith("max") else limit - 1)
