"""Takes open sizes from where they begin, far down a chain of linalg ops.

Upstream traces each size back one op at a time, and remembers nothing for the next.
"""

from typing import NamedTuple

from scons_mlir.analysis.generic import Generic
from scons_mlir.analysis.scheduled import open_blocks
from scons_mlir.ir import Builder, Module, Op, Value, attributes
from scons_mlir.ir.rewriting import rewrite_ops

_FAR = 32  # ops


class _Source(NamedTuple):
    tensor: Value
    axis: int
    distance: int = 0

    def size(self, build: Builder) -> Value:
        return build.make("tensor.dim", "index", self.tensor, build.constant(self.axis))


def trace_open_sizes(module: Module) -> None:
    sources: dict[tuple[Value, int], _Source] = {}

    def source_of(tensor: Value, axis: int) -> _Source:
        return sources.get((tensor, axis)) or _Source(tensor, axis)

    def trace(build: Builder, op: Op) -> Value | None:
        if op.name == "tensor.dim":
            axis = attributes.constant_integer(op.operands[1])
            source = source_of(op.operands[0], -1 if axis is None else axis)
            return source.size(build) if source.distance > _FAR else None
        generic = Generic(op)
        for position, result in enumerate(op.results, len(op.operands) - len(op.results)):
            if result.shaped.is_static:
                continue
            first = {loop: (value, axis) for loop, value, axis in generic.followers[::-1]}
            for axis, loop in enumerate(generic.accesses[position].plain_loops):
                if loop is not None:
                    source = source_of(*first[loop])
                    sources[result, axis] = source._replace(distance=source.distance + 1)
            axes = (axis for axis, size in enumerate(result.shaped.sizes) if size is None)
            given = [source_of(op.operands[position], axis) for axis in axes]
            is_far = any(source.distance > _FAR for source in given)
            if is_far and not generic.uses(position):  # fusion would ask for its sizes
                op.operands[position] = build.empty(result.type, [s.size(build) for s in given])
        return None

    rewrite_ops(module.root, trace, Generic.NAME, "tensor.dim", within=open_blocks)
