"""Steers upstream's fusion, which merges every producer that has one user and no other.

An op that reads each element of an input many times, as a matrix product does, would redo the
producer's work each time, so a fence goes between them. A producer that only moves or widens
elements is the opposite case: it should never be a kernel, so each user gets a copy to fuse.
Fences also cut a long chain of ops: each step of fusion copies all that it has fused so far.
"""

from collections import Counter, defaultdict

from scons_mlir.analysis.generic import Generic, as_map
from scons_mlir.analysis.scheduled import open_blocks
from scons_mlir.ir import Block, Builder, Module, Op, Value, rewrite
from scons_mlir.ir.rewriting import replace_ops
from scons_mlir.ir.tensors import RESHAPES

_FENCE = "scons_mlir.fence"
_FREE = {"arith.extf", "arith.extsi", "arith.extui", "linalg.yield"}
_MOST_COPIED = 16  # ops, for one input
#: In operands and ops of the body. That is 128 additions.
_LARGEST_KERNEL = 640


@rewrite(Generic, within=open_blocks)
def fence_contractions(build: Builder, generic: Generic) -> None:
    for position, (value, read) in enumerate(generic.reads if generic.reductions else ()):
        is_reread = len(read.loops) < generic.loop_count
        generic.op.operands[position] = _own_copy(build, value, fenced=is_reread)


def fence_long_chains(module: Module) -> None:
    for function in module.functions():
        if not (ends := _Kernels().ends_in(list(open_blocks(function)))):
            continue
        fences = {op: Builder() for op in ends}
        function.substitute({v: _fence(fences[op], v) for op in ends for v in op.results})
        replace_ops(function, {op: [op, *build.ops] for op, build in fences.items()})


@rewrite("bufferization.alloc_tensor", within=open_blocks)
def remove_fences(_: Builder, op: Op) -> Value | None:
    return op.operands[0] if _FENCE in op.attributes else None


class _Kernels:
    """Foresees the most that fusion may merge. A kernel goes by its last op."""

    def __init__(self) -> None:
        self.sizes = Counter[Op]()
        #: The kernels that read each value. None stands for an op that cannot fuse.
        self.readers = defaultdict[Value, set[Op | None]](set)

    def ends_in(self, blocks: list[Block]) -> list[Op]:
        """The ops that would make their reader's kernel too large."""
        return [op for block in blocks[::-1] for op in block.ops[::-1] if not self._fits(op)]

    def _fits(self, op: Op) -> bool:
        readers = {reader for result in op.results for reader in self.readers[result]}
        if op.name in RESHAPES:
            self.readers[op.operands[0]] |= readers
        elif op.name != Generic.NAME:
            for value in op.operands if op.name != "tensor.dim" else ():
                self.readers[value].add(None)
        elif readers:
            generic, size = Generic(op), len(op.operands) + len(op.body.ops)
            kernel = (readers.pop() if len(readers) == 1 and not generic.reductions else None) or op
            fits = kernel is op or self.sizes[kernel] + size <= _LARGEST_KERNEL
            kernel = kernel if fits else op
            self.sizes[kernel] += size
            for position, value in enumerate(op.operands):
                if position < len(generic.inputs):
                    self.readers[value].add(kernel)
                elif generic.uses(position):
                    self.readers[value].add(None)
            return fits
        return True


def _own_copy(build: Builder, value: Value, fenced: bool, depth: int = 0) -> Value:
    producer = value.producer
    if producer and depth < _MOST_COPIED and _only_moves(producer):
        moved = producer.clone()
        moved.operands[0] = _own_copy(build, moved.operands[0], fenced, depth + 1)
        return build.add(moved).result
    return _fence(build, value) if fenced and Generic.of(producer) else value


def _fence(build: Builder, value: Value) -> Value:
    syntax = f"bufferization.alloc_tensor() copy($0) {{{_FENCE}}} : {value.type}"
    return build.value(value.type, syntax, value)


def _only_moves(op: Op) -> bool:
    is_unary = as_map(op) is not None and len(op.operands) == 2
    return op.name in RESHAPES or (is_unary and all(each.name in _FREE for each in op.body.ops))
