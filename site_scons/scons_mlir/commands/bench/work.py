"""What one call of a kernel has to do, whatever its schedule."""

import itertools
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from scons_mlir.analysis.attention import OnlineSoftmax
from scons_mlir.analysis.buffers import Buffer, buffers_of
from scons_mlir.analysis.contraction import Contraction
from scons_mlir.analysis.generic import Generic
from scons_mlir.analysis.kernel import roles_in
from scons_mlir.analysis.scheduled import SCRIPTED
from scons_mlir.analysis.whole import KIND
from scons_mlir.ir import Op, Value, attributes
from scons_mlir.ir.types import Extent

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
    #: False where a script over the model has made loops of the ops.
    is_counted: bool = True

    def __add__(self, other: "Work") -> "Work":
        return Work(
            self.bytes + other.bytes,
            self.operations + other.operations,
            self.narrow_operations + other.narrow_operations,
            self.is_counted and other.is_counted,
        )


def work_of(name: str, indices: Sequence[int], kernels: Mapping[str, Op]) -> Work:
    """`indices` are the call's arguments of type index."""
    kernel = kernels[name]
    if SCRIPTED in kernel.attributes:
        return Work(is_counted=False)
    parameters = (value for value in kernel.body.arguments if value.type == "index")
    given = dict(zip(parameters, indices, strict=True))
    if calls := kernel.named("func.call"):
        # It joins several. What they do up to an index that only the device knows is not counted.
        passed = ([given.get(v, 0) for v in op.operands if v.type == "index"] for op in calls)
        return sum(
            map(work_of, (op.callee for op in calls), passed, itertools.repeat(kernels)), Work()
        )
    if KIND in kernel.attributes:
        return Work(sum(_elements(b, given) * b.shaped.width for b in buffers_of(kernel).values()))
    buffers, generics = buffers_of(kernel), list(map(Generic, roles_in(kernel.body).values()))
    of_result = dict(enumerate(_loop_sizes(generics[-1], buffers, given)))
    reads: Counter[Value] = Counter()
    work = Work()
    for generic in generics:
        sizes = enumerate(_loop_sizes(generic, buffers, given))
        points = math.prod((of_result.get(loop) or 0) if n is None else n for loop, n in sizes)
        used = (value for n, value in enumerate(generic.op.operands) if generic.uses(n))
        operations = points * sum(map(_operations, generic.op.walk()))
        if softmax := OnlineSoftmax.of(generic.op):  # its two products, with masked keys too
            width = math.prod(of_result[loop] or 0 for loop in softmax.columns)
            length = softmax.keys.operands[1]
            points *= given.get(length) or attributes.constant_integer(length) or 0
            operations = 2 * points // width * (math.prod(softmax.depths) + width)
        for value in (*used, *generic.tables):
            reads[value] += points
        work += Work(0, operations, operations if _multiplies_halves(generic) else 0)
    for tensor, buffer in buffers.items():
        count = _elements(buffer, given)
        work += Work((min(reads[tensor], count) + count * buffer.is_written) * buffer.shaped.width)
    return work


def _elements(buffer: Buffer, given: dict[Value, int]) -> int:
    return math.prod(size if isinstance(size, int) else given[size] for size in buffer.sizes)


def _loop_sizes(
    generic: Generic, buffers: Mapping[Value, Buffer], given: Mapping[Value, int]
) -> list[Extent]:
    """None for a loop that only a temporary gives its size."""
    sizes = generic.sizes
    for value, access in generic.shaped:
        for size, loop in zip(
            buffers[value].sizes if value in buffers else (), access.plain_loops, strict=False
        ):
            if loop is not None and sizes[loop] is None and isinstance(size, Value):
                sizes[loop] = given.get(size)
    return sizes


def _operations(op: Op) -> int:
    return 2 if op.name == "math.fma" else op.name in _ARITHMETIC or op.name.startswith("math.")


def _multiplies_halves(generic: Generic) -> bool:
    found = Contraction.of(generic)
    return bool(found and {found.left.element, found.right.element} <= {"f16", "bf16"})
