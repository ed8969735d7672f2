"""Making and reshaping linalg.generic ops."""

from collections.abc import Sequence

from scons_mlir.ir import affine, linalg
from scons_mlir.ir.builder import Builder
from scons_mlir.ir.linalg import Access
from scons_mlir.ir.model import Block, Op, Value
from scons_mlir.ir.types import Shaped, is_tensor


def identity(rank: int) -> Access:
    return Access.of_loops(range(rank))


def elementwise(inputs: Sequence[Value], destination: Value, body: Block) -> Op:
    rank = Shaped.of(destination.type).rank
    results = [Value(destination.type)] if is_tensor(destination.type) else []
    op = Op(linalg.GENERIC, [*inputs, destination], results, regions=[[body]])
    op.properties["operandSegmentSizes"] = f"array<i32: {len(inputs)}, 1>"
    set_iterators(op, ["parallel"] * rank)
    set_accesses(op, [identity(rank)] * len(op.operands))
    return op


def reduction(source: Value, read: Access, destination: Value, loops: int, body: Block) -> Op:
    """Its first loops are the destination's axes. This many reduction loops follow."""
    op, rank = elementwise([source], destination, body), Shaped.of(destination.type).rank
    set_iterators(op, ["parallel"] * rank + ["reduction"] * loops)
    set_accesses(op, [read, identity(rank)])
    return op


def fill(scalar: Value, destination: Value) -> Op:
    return elementwise([], destination, Block([Value(scalar.type)], [Op("linalg.yield", [scalar])]))


def copy(source: Value, destination: Value) -> Op:
    new, old = (Value(Shaped.of(source.type).element) for _ in range(2))
    return elementwise([source], destination, Block([new, old], [Op("linalg.yield", [new])]))


def extents(build: Builder, op: Op) -> dict[int, Value | int]:
    """Each loop's size, from the last operand that follows it."""
    return {
        loop: size
        for value, access in zip(op.operands, linalg.accesses(op), strict=True)
        if linalg.is_shaped(value)
        for loop, size in zip(access.plain_loops, build.sizes(value), strict=True)
        if loop is not None
    }


def is_copy(op: Op) -> bool:
    return (
        op.name == linalg.GENERIC
        and len(op.operands) == 2
        and linalg.is_map(op)
        and len(set(linalg.accesses(op))) == 1
        and linalg.is_shaped(op.operands[0])
        and [inner.operands for inner in op.body.ops] == [op.body.arguments[:1]]
    )


def set_accesses(op: Op, accesses: Sequence[Access]) -> None:
    maps = (affine.write_map(range(linalg.loop_count(op)), access.axes) for access in accesses)
    op.properties["indexing_maps"] = f"[{', '.join(maps)}]"


def remove_input(op: Op, position: int, read_instead: Value) -> None:
    accesses = list(linalg.accesses(op))
    counts = f"{len(linalg.inputs(op)) - 1}, {len(linalg.outputs(op))}"
    op.properties["operandSegmentSizes"] = f"array<i32: {counts}>"
    del accesses[position], op.operands[position]
    op.substitute({op.body.arguments.pop(position): read_instead})
    set_accesses(op, accesses)


def reorder_loops(op: Op, order: Sequence[int]) -> None:
    """The loop that was order[i] becomes loop i. A loop that nothing uses may be left out."""
    reductions = linalg.reduction_loops(op)
    accesses = [
        Access(tuple(axis.substitute(lambda n: affine.loop(order.index(n))) for axis in old.axes))
        for old in linalg.accesses(op)
    ]
    set_iterators(op, ["reduction" if loop in reductions else "parallel" for loop in order])
    set_accesses(op, accesses)
    for inner in op.walk():
        if inner.name == "linalg.index":
            inner.properties["dim"] = f"{order.index(linalg.index_loop(inner))} : i64"


def set_iterators(op: Op, kinds: Sequence[str]) -> None:
    spelled = (f"#linalg.iterator_type<{kind}>" for kind in kinds)
    op.properties["iterator_types"] = f"[{', '.join(spelled)}]"
