"""What the scalars in a linalg op's body are computed from."""

from collections.abc import Collection

from scons_mlir.analysis.generic import Generic
from scons_mlir.ir import Op, Value, linalg


def sources_of(*values: Value, known: Collection[Value] = ()) -> set[Value]:
    """They, and all that they are computed from, up to tensors and the `known` values."""
    found, waiting = set(values), list(values)
    for value in waiting:  # it grows
        new = {*value.producer.operands} - found if value.producer and value not in known else set()
        found |= new
        waiting += (each for each in new if not each.is_shaped)
    return found


def ops_for(generic: Generic, *values: Value) -> list[Op]:
    """Those of its body that compute these values."""
    needed = sources_of(*values)
    return [op for op in generic.op.body.ops if needed.intersection(op.results)]


def loops_of(generic: Generic, *values: Value) -> set[int]:
    """Those along which these values of its body vary."""
    reads, loops = dict(zip(generic.op.body.arguments, generic.accesses, strict=True)), set[int]()
    for value in sources_of(*values):
        loop = linalg.index_loop(value.producer) if value.producer else None
        loops |= reads[value].loops if value in reads else set() if loop is None else {loop}
    return loops
