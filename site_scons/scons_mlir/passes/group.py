"""Decides, on tensors, which ops form one kernel: a reduction, what starts it and what finishes it.

They become neighbours, and every op gets a destination of its own, so that bufferization finds
no conflict and has nothing to copy.
"""

import itertools

from scons_mlir.analysis.generic import Generic, as_map, filled_with
from scons_mlir.analysis.host import KERNEL
from scons_mlir.analysis.scheduled import open_blocks
from scons_mlir.analysis.whole import operands_of
from scons_mlir.ir import Block, Builder, Module, Op, Value, attributes, linalg, tensors, users_in
from scons_mlir.ir.rewriting import rewrite_ops
from scons_mlir.ir.tensors import behind_reshapes, empty_like
from scons_mlir.ir.types import is_signless


def group_kernels(module: Module) -> None:
    for function in module.functions():
        rewrite_ops(function, _splat_to_fill, "arith.constant", within=open_blocks)
        grouping = _Grouping(function)
        for block in open_blocks(function):
            grouping.arrange(block)


def _splat_to_fill(build: Builder, op: Op) -> Value | None:
    if not op.result.is_tensor or not (number := attributes.splat(op.result)):
        return None
    element = op.result.element
    if not is_signless(element) and element not in ("index", "f16", "bf16", "f32", "f64"):
        return None
    return _refill(build, build.constant(number, element), op.result).result


class _Grouping:
    def __init__(self, function: Op) -> None:
        self.users = users_in(function)
        self.numbers = itertools.count()
        #: For each op of the block so far: the ops that go just before it, and itself.
        self.runs: dict[Op, list[Op]] = {}

    def arrange(self, block: Block) -> None:
        self.runs = {}
        for op in block.ops:
            build = Builder()
            if generic := Generic.of(op):
                self._place_generic(build, generic)
            elif op.name == "tensor.insert_slice":
                self._place_insertion(build, op)
            elif op.name == "func.call":
                first = len(operands_of(op)[0])
                op.operands[first:] = [_own_blank(build, value) for value in op.operands[first:]]
            elif op.name == "scf.for":  # or two that start as one empty tensor would share a buffer
                op.operands = [
                    empty_like(build, v) if v.made_by("tensor.empty") else v for v in op.operands
                ]
            self.runs[op] = [*build.ops, op]
        block.ops = [op for run in self.runs.values() for op in run]

    def _place_generic(self, build: Builder, generic: Generic) -> None:
        op, everything = generic.op, range(generic.loop_count)
        op.attributes[KERNEL] = str(next(self.numbers))
        for position, destination in enumerate(generic.outputs, len(generic.inputs)):
            is_whole = generic.accesses[position].is_permutation_of(everything)
            if is_whole and not generic.uses(position):
                if not destination.made_by("tensor.extract_slice"):
                    op.operands[position] = empty_like(build, destination)
            elif start := self._own_start(build, destination):
                op.operands[position] = start.result
                if _is_simple_reduction(op):
                    start.attributes[KERNEL] = op.attributes[KERNEL]
        if reduction := self._finished_by(op):
            build.ops += self.runs.pop(reduction)
            op.attributes[KERNEL] = reduction.attributes[KERNEL]

    def _place_insertion(self, build: Builder, op: Op) -> None:
        """The destination comes first, so that the source's producer can write straight into it."""
        source, destination = op.operands[:2]
        op.operands[1] = _own_blank(build, destination)
        if producer := self._sole_producer(source):
            build.ops += self.runs.pop(producer)
        elif (collapse := source.made_by("tensor.collapse_shape")) in self.runs and collapse:
            self._write_through(build, collapse, op)

    def _write_through(self, build: Builder, collapse: Op, insertion: Op) -> None:
        """eliminate-empty-tensors stops at a reshape, so the producer gets its slice here."""
        (computed,) = collapse.operands
        producer, alone = self._sole_producer(computed), len(self.users[collapse.result]) == 1
        if not (producer and alone and computed.shaped.is_static and as_map(producer)):
            return
        part = Op("tensor.extract_slice", insertion.operands[1:], [Value(collapse.result.type)])
        part.properties = dict(insertion.properties)
        attributes.set_segments(part, *attributes.segments(insertion)[1:])
        groups, sizes = attributes.read(collapse.properties["reassociation"]), build.sizes(computed)
        producer.operands[-1] = tensors.expand(build, build.add(part).result, groups, sizes)
        build.ops += self.runs.pop(producer) + self.runs.pop(collapse)

    def _own_start(self, build: Builder, destination: Value) -> Op | None:
        """Puts the op that gives an accumulator its first values here, for this user alone."""
        if scalar := filled_with(destination):
            return _refill(build, scalar, destination)
        producer = self._sole_producer(destination)
        is_finish = producer and any(map(_is_simple_reduction, self.runs[producer]))
        if producer and as_map(producer) and not is_finish:
            build.ops += self.runs.pop(producer)
            return producer
        return None

    def _finished_by(self, op: Op) -> Op | None:
        if not (finish := as_map(op)):
            return None
        for value, access in finish.reads:
            producer, whole = self._sole_producer(value), access.is_permutation_of(finish.parallel)
            if producer and whole and _is_simple_reduction(producer):
                return producer
        return None

    def _sole_producer(self, value: Value) -> Op | None:
        producer = value.made_by(Generic.NAME)
        alone = producer and len(producer.results) == 1 and len(self.users[value]) == 1
        return producer if alone and producer in self.runs else None


def _is_simple_reduction(op: Op) -> bool:
    return len(op.results) == 1 and op.name == Generic.NAME and Generic(op).is_simple_reduction


def _own_blank(build: Builder, destination: Value) -> Value:
    """A new one in place of an empty or filled tensor, which other ops may share."""
    if behind_reshapes(destination).made_by("tensor.empty"):
        return empty_like(build, destination)
    scalar = filled_with(destination)
    return _refill(build, scalar, destination).result if scalar else destination


def _refill(build: Builder, scalar: Value, like: Value) -> Op:
    return build.add(linalg.fill(scalar, empty_like(build, like)))
