"""Moves the ops that widen a product's inputs, and subtract their zero points, into its body."""

from scons_mlir.analysis.dataflow import loops_of
from scons_mlir.analysis.generic import Generic, as_map
from scons_mlir.analysis.integer_product import Formula
from scons_mlir.ir import Builder, Value, linalg, tensors
from scons_mlir.kernels.integer_products.words import MapBody
from scons_mlir.passes.unpacking import fuse_producer


def with_prologues(build: Builder, product: Generic) -> Generic:
    """The new op is not yet added."""
    for position, (value, read) in reversed([*enumerate(product.reads)]):
        if not (value.is_tensor and value.element == "i32" and read.is_permutation):
            continue
        if centred := _subtracting_last(build, value):
            operands = [*product.op.operands]
            operands[position] = value = centred
            product = product.copy(operands, product.accesses)
        if (producer := as_map(value.producer)) and not producer.indexed_loops:
            product = fuse_producer(build, product, position)
    return product


def _subtracting_last(build: Builder, tensor: Value) -> Value | None:
    """The same tensor, if one zero point was subtracted from it before it was reshaped."""
    source = tensors.behind_reshapes(tensor)
    producer = as_map(source.producer) if source is not tensor else None
    ops = producer.op.body.ops if producer else []
    difference = ops[-1].operands[0].made_by("arith.subi") if ops else None
    if not producer or not difference or difference not in ops or any(op.regions for op in ops):
        return None
    stored, subtracted = difference.operands
    zero = Formula.of(producer, subtracted)
    if loops_of(producer, subtracted):
        return None
    copies: dict[Value, Value] = {}
    copy = build.add(producer.op.clone(copies))
    copy.body.ops[-1].operands = [copies.get(stored, stored)]

    def reshaped(value: Value) -> Value:
        if value.producer and value not in copies:
            reshaped(value.producer.operands[0])
            build.add(value.producer.clone(copies))
        return copies[value]

    body, whole = MapBody(), reshaped(tensor)
    element = body.number(body.read(whole, linalg.identity(whole.shaped.rank)))
    elements = {argument: body.read(*read) for argument, read in zero.reads.items()}
    return body.finish(build, build.sizes(whole), element - zero.compute(body, elements))
