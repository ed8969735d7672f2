"""What one call of a kernel has to do, whatever its schedule."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from scons_mlir.ir import Op, Value, linalg
from scons_mlir.ir.syntax import unquote
from scons_mlir.workbench.operands import Buffer, buffers_of, linalg_ops, loop_sizes

_ARITHMETIC = {
    f"arith.{name}f"
    for name in ("add", "sub", "mul", "div", "maximum", "minimum", "maxnum", "minnum")
}


@dataclass(frozen=True)
class Work:
    #: Each element that it reads or writes counts once, however often it is used.
    bytes: int = 0
    #: Of floats. A function such as exp counts as one.
    operations: int = 0
    #: Those of them in products of two 16-bit operands, for which a device may have other units.
    narrow_operations: int = 0

    def __add__(self, other: "Work") -> "Work":
        return Work(
            self.bytes + other.bytes,
            self.operations + other.operations,
            self.narrow_operations + other.narrow_operations,
        )


def work_of(name: str, indices: Sequence[int], kernels: Mapping[str, Op]) -> Work:
    """`indices` are the call's arguments of type index."""
    kernel = kernels[name]
    parameters = (value for value in kernel.body.arguments if value.type == "index")
    given = dict(zip(parameters, indices, strict=True))
    if calls := [op for op in kernel.body.ops if op.name == "func.call"]:
        # It joins several. What they do up to an index that only the device knows is not counted.
        members = (
            (
                unquote(op.properties["callee"]),
                [given.get(v, 0) for v in op.operands if v.type == "index"],
            )
            for op in calls
        )
        return sum((work_of(*member, kernels) for member in members), Work())
    buffers, ops = buffers_of(kernel), linalg_ops(kernel)
    of_result = dict(enumerate(loop_sizes(ops[-1], buffers, given)))
    reads: Counter[Value] = Counter()
    work = Work()
    for op in ops:
        sizes = enumerate(loop_sizes(op, buffers, given))
        points = math.prod((of_result.get(loop) or 0) if n is None else n for loop, n in sizes)
        for value in _read_by(op):
            reads[value] += points
        operations = points * sum(map(_operations, op.walk()))
        work += Work(0, operations, operations if _multiplies_halves(op) else 0)
    for tensor, buffer in buffers.items():
        count = _elements(buffer, given)
        work += Work((min(reads[tensor], count) + count * buffer.is_written) * buffer.shaped.width)
    return work


def _elements(buffer: Buffer, given: dict[Value, int]) -> int:
    return math.prod(size if isinstance(size, int) else given[size] for size in buffer.sizes)


def _read_by(op: Op) -> list[Value]:
    """A value for each element that one point reads."""
    direct = [value for position, value in enumerate(op.operands) if linalg.reads(op, position)]
    return direct + [inner.operands[0] for inner in op.walk() if inner.name == "tensor.extract"]


def _operations(op: Op) -> int:
    return 2 if op.name == "math.fma" else op.name in _ARITHMETIC or op.name.startswith("math.")


def _multiplies_halves(op: Op) -> bool:
    halves = [value for value in op.body.arguments[:-1] if value.type in ("f16", "bf16")]
    return len(halves) >= 2 and bool(linalg.reduction_loops(op))
