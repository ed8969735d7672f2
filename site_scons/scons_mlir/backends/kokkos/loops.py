"""Rewrites of scheduled kernels, on the way to scf.parallel."""

from scons_mlir.backends.kokkos.emitter.statements import SIMD
from scons_mlir.backends.kokkos.emitter.threads import can_reduce
from scons_mlir.errors import UserError
from scons_mlir.ir import Block, Builder, Module, Op, Shaped, Value, affine, linalg
from scons_mlir.ir.syntax import Attributes
from scons_mlir.ir.types import bit_width, is_float
from scons_mlir.program.host import rewrite_ops
from scons_mlir.program.kernel import NEUTRAL, ROLE

#: On a reduction to one element: the threads of a team, or of the whole device, share its terms.
SHARED = "scons_mlir.shared"


def separate_whole_tiles(module: Module) -> None:
    """Where the last tile may be smaller, the others get their own copy with constant sizes.

    Only then can a compiler keep them in registers. Each takes the room of a whole one.
    """
    for grid in [op for op in module.walk() if op.name == "scf.forall"]:
        *ops, end = grid.body.ops
        limits = {op: size for op in ops if (size := _whole_size(op.results))}
        if not limits or not any(op.name == "memref.alloc" and op.operands for op in ops):
            continue
        rewrite_ops(grid, _at_whole_size)
        outer = set(grid.captures()) | set(grid.body.arguments)
        limits = {op: size for op, size in limits.items() if outer.issuperset(op.operands)}
        work = Op("scf.execute_region", regions=[[Block([], grid.body.ops[:-1])]])
        work.body.ops = [*(op for op in work.body.ops if op not in limits), Op("scf.yield")]
        build = Builder(list(limits))
        sizes = {op.result: build.constant(size) for op, size in limits.items()}
        is_whole = build.constant("true", "i1")
        for actual, whole in sizes.items():
            is_whole = build.binary("andi", is_whole, build.compare("eq", actual, whole))
        build.add(Op("scf.if", [is_whole], regions=[*work.clone(sizes).regions, *work.regions]))
        grid.body.ops = [*build.ops, end]


def _whole_size(values: list[Value]) -> int | None:
    if len(values) != 1 or not (least := values[0].made_by("affine.min")):
        return None
    return min(affine.constant_results(least.properties["map"]), default=None)


def _at_whole_size(build: Builder, op: Op) -> Value | None:
    largest = [_whole_size([size]) for size in op.operands]
    if op.name != "memref.alloc" or not largest or None in largest:
        build.add(op)
        return None
    shaped, given = Shaped.of(op.result.type), iter(op.operands)
    count = shaped.static_bytes // shaped.width
    for size in filter(None, largest):
        count *= size
    type = Shaped((count,), shaped.element).memref
    room = build.value(type, f"memref.alloc() : {type}")
    sizes = [next(given) if size is None else size for size in shaped.sizes]
    strides = [build.product(sizes[n + 1 :]) for n, s in enumerate(shaped.strides) if s is None]
    return build.reinterpret(room, shaped, [*op.operands, *strides])


def mark_simd_loops(module: Module) -> None:
    """In a kernel whose points write different elements: the innermost loops over such points."""
    for function in module.functions():
        if SIMD in function.attributes:
            for loop in (op for op in function.walk() if op.name == "scf.for"):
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


def spell_tile_counts(module: Module) -> None:
    """lower-affine would make seven ops of each."""

    def rewrite(build: Builder, op: Op) -> Value | None:
        if op.name == "affine.apply" and len(op.operands) == 1:
            (count,) = affine.results_of(op.properties["map"] or "")
            if count.kind == "ceildiv" and not count.operands[0].operands:
                return build.binary("ceildivsi", op.operands[0], count.operands[1].number)
        build.add(op)
        return None

    for function in module.functions():
        rewrite_ops(function, rewrite)


def share_reductions(module: Module) -> None:
    for function in module.functions():
        for block in [block for op in function.walk() for block in op.blocks()]:
            for reduction in [op for op in block.ops if SHARED in op.attributes]:
                _share(function, block, reduction)


def _share(function: Op, block: Block, reduction: Op) -> None:
    """The terms are reduced before the start runs, so that start and finish stay side by side."""
    combiner, sizes = linalg.combiner(reduction), linalg.loop_sizes(reduction)
    if (
        not combiner
        or not can_reduce(combiner)
        or any(sizes[n] != 1 for n in linalg.parallel_loops(reduction))
    ):
        raise UserError(
            f"the schedule of {function.symbol} marks a reduction with {SHARED}, which must be one "
            "sum, product, maximum or minimum to a single element"
        )
    name = combiner.name.removeprefix("arith.")
    accumulator, type = reduction.operands[-1], combiner.result.type
    build = Builder()
    zero, one = build.constant(0), build.constant(1)
    extents: dict[int, Value | int] = {}
    for value, access in zip(linalg.inputs(reduction), linalg.accesses(reduction), strict=False):
        if linalg.is_shaped(value):
            found = zip(access.plain_loops, build.sizes(value), strict=True)
            extents |= {loop: size for loop, size in found if loop is not None}
    loops = linalg.reduction_loops(reduction)
    body = Block([Value("index") for _ in loops])
    point = [zero] * (len(sizes) - len(loops)) + body.arguments
    term = _evaluate(Builder(body.ops), reduction, combiner, point)

    def combined(build: Builder, *pair: Value) -> Value:
        return build.add(
            Op(combiner.name, list(pair), [Value(type)], dict(combiner.properties))
        ).result

    joining = Block([Value(type), Value(type)])
    joined = combined(Builder(joining.ops), *joining.arguments)
    joining.ops.append(Op("scf.reduce.return", [joined]))
    body.ops.append(Op("scf.reduce", [term], regions=[[joining]]))
    ends = [build.index(extents[loop]) for loop in loops]
    bounds = [
        *[zero] * len(loops),
        *ends,
        *[one] * len(loops),
        build.constant(_neutral(name, type), type),
    ]
    counts: Attributes = {"operandSegmentSizes": f"array<i32: {f'{len(loops)}, ' * 3}1>"}
    total = build.add(Op("scf.parallel", bounds, [Value(type)], counts, regions=[[body]])).result

    starting = [op for op in block.ops[: block.ops.index(reduction)] if ROLE in op.attributes]
    build.ops += starting
    at = [zero] * Shaped.of(accumulator.type).rank
    started = build.add(Op("memref.load", [accumulator, *at], [Value(type)])).result
    build.add(Op("memref.store", [combined(build, started, total), accumulator, *at]))
    block.ops = [
        new
        for op in block.ops
        if op not in starting
        for new in (build.ops if op is reduction else [op])
    ]


def _evaluate(build: Builder, reduction: Op, combiner: Op, point: list[Value]) -> Value:
    """The term that the combiner takes at this point of the loops."""
    values: dict[Value, Value] = {}
    for element, value, access in zip(
        reduction.body.arguments, linalg.inputs(reduction), linalg.accesses(reduction), strict=False
    ):
        at = [build.affine(axis, dict(enumerate(point))) for axis in access.axes]
        is_shaped = linalg.is_shaped(value)
        load = Op("memref.load", [value, *at], [Value(element.type)])
        values[element] = build.add(load).result if is_shaped else value
    for op in reduction.body.ops[:-1]:
        if op is not combiner:
            build.add(op.clone(values))
    around = Op("scf.execute_region", regions=[[Block([], build.ops)]])
    (term,) = (v for v in combiner.operands if v is not reduction.body.arguments[-1])
    build.ops.append(Op("scf.yield", [values.get(term, term)]))
    rewrite_ops(around, lambda inner, op: _at_point(inner, op, point))
    build.ops[:] = around.body.ops
    return build.ops.pop().operands[0]


def _at_point(build: Builder, op: Op, point: list[Value]) -> Value | None:
    if op.name == "linalg.index":
        return point[linalg.index_loop(op)]
    build.add(op)
    return None


def _neutral(combiner: str, type: str) -> str:
    if combiner in NEUTRAL:
        return NEUTRAL[combiner]
    bits, is_largest = bit_width(type), combiner.startswith("max")
    if not is_float(type):
        return str(-(2 ** (bits - 1)) if is_largest else 2 ** (bits - 1) - 1)
    infinity = 0x7F800000 if bits == 32 else 0x7FF << 52
    return hex(infinity | is_largest << bits - 1)
