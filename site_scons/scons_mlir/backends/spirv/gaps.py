"""Small rewrites around what upstream's conversions to SPIR-V, or drivers, lack or get wrong."""

from scons_mlir.backends.spirv.stored import from_stored, to_stored
from scons_mlir.ir import Builder, Op, Value, attributes, rewrite
from scons_mlir.ir.arith import as_arith
from scons_mlir.ir.rewriting import device_blocks
from scons_mlir.ir.types import complex_part


@rewrite("arith.select", within=device_blocks)
def split_complex_selects(build: Builder, op: Op) -> Value | None:
    """convert-complex-to-standard leaves these, and with them a type that SPIR-V lacks."""
    if not complex_part(op.result.type):
        return None
    condition, *choices = op.operands
    pairs = zip(*(to_stored(build, choice) for choice in choices), strict=True)
    return from_stored(build, [build.select(condition, *pair) for pair in pairs], op.result.type)


@rewrite(within=device_blocks)
def index_ops_to_arith(build: Builder, op: Op) -> Value | None:
    """convert-index-to-spirv leaves casts that convert-gpu-to-spirv refuses."""
    if op.name == "index.cmp":
        return build.compare(attributes.predicate(op), op.operands[0], op.operands[1])
    if op.name == "index.sizeof":
        return build.constant(64)
    op.name = as_arith(op.name)
    return None


@rewrite("scf.for", within=device_blocks)
def guard_empty_loops(build: Builder, op: Op) -> list[Value] | None:
    """A converted scf.for sets its results in its body, so with no round they are undefined."""
    if not op.results:
        return None
    lower, upper, _, *starts = op.operands
    results = [Value(value.type) for value in op.results]
    build.add(Op(op.name, op.operands, results, regions=op.regions))
    runs = build.compare("slt", lower, upper)
    return [build.select(runs, *pair) for pair in zip(results, starts, strict=True)]


@rewrite("arith.subi", "arith.addi", within=device_blocks)
def hide_saturating_differences(build: Builder, op: Op) -> None:
    """NVIDIA's driver 580 may leave the high half of a 64-bit max(a, b) - b unwritten.

    It finds that in any spelling, so each subtrahend meets a zero that it cannot know: a grid's z.
    """
    subtracts = op.name == "arith.subi" or (attributes.constant_integer(op.operands[1]) or 0) < 0
    if subtracts and (type := op.result.type) in ("i64", "index"):
        zero = build.cast("arith.index_cast", build.value("index", "gpu.block_id z"), type)
        op.operands[1] = build.binary("xori", op.operands[1], zero)
