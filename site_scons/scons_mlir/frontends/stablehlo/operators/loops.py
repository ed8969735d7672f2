"""Builds linalg ops from formulas."""

from collections.abc import Callable, Sequence

from scons_mlir.frontends.stablehlo import sizes
from scons_mlir.ir import Body, Builder, Number, Op, Shaped, Value, attributes, linalg, tensors
from scons_mlir.ir.linalg import GENERIC, Access, Reads
from scons_mlir.ir.tensors import Index

#: It takes the totals and the inputs' elements, and returns the new totals.
Reduction = Callable[[Builder, list[Number], list[Number]], Sequence[Number]]


def as_declared(build: Builder, shaped: Shaped, computed: Sequence[Index | Number]) -> list[Index]:
    """A result's sizes. Those that its type has are static, and no others."""
    pairs = zip(shaped.sizes, computed, strict=True)
    return [build.index(size) if known is None else known for known, size in pairs]


def each_element(build: Builder, formula: Callable[..., Number], *inputs: Value) -> Value:
    """The formula takes an element of each."""
    if not inputs[0].shaped.rank and all(map(sizes.is_on_host, inputs)):
        result = formula(*(build.number(sizes.scalar_of(build, x)) for x in inputs))
        return sizes.from_elements(build, [result.value], ())
    body = Body(*(x.element for x in inputs))
    result = formula(*map(body.number, body.arguments))
    body.parameter(result.type)
    output = tensors.empty(build, sizes.sizes_of(build, inputs[0]), result.type)
    return build.add(linalg.generic(inputs, output, body.yielding(result))).result


def generate(
    build: Builder, shape: Sequence[Index], formula: Callable[[Builder, list[Number]], Number]
) -> Value:
    """The formula takes an element's indices."""
    body = Body()
    result = formula(body, loop_indices(body, len(shape)))
    body.parameter(result.type)
    output = tensors.empty(build, shape, result.type)
    return build.add(linalg.generic([], output, body.yielding(result))).result


def loop_indices(build: Builder, count: int) -> list[Number]:
    return [build.number(build.loop_index(loop)) for loop in range(count)]


def load(build: Builder, tensor: Value, point: Sequence[Index | Number] = ()) -> Number:
    if not point:
        return build.number(sizes.scalar_of(build, tensor))
    return build.number(build.load(tensor, *point))


def filled(build: Builder, scalar: Value, shape: Sequence[Index]) -> Value:
    """With the element of a 0-d tensor."""
    if sizes.is_on_host(scalar):
        return tensors.filled(build, sizes.scalar_of(build, scalar), shape)
    output = tensors.empty(build, shape, scalar.element)
    return build.add(linalg.copy(scalar, output, Access(()))).result


def reduce(
    build: Builder,
    formula: Reduction,
    inputs: Sequence[Value],
    reads: Reads,
    starts: Sequence[Value],
    reductions: int,
) -> list[Value]:
    """The first loops are the results' axes."""
    body, rank = Body(*(x.element for x in (*inputs, *starts))), starts[0].shaped.rank
    given = list(map(body.number, body.arguments))
    block = body.yielding(*formula(body, given[len(inputs) :], given[: len(inputs)]))
    op = Op(GENERIC, [*inputs, *starts], [Value(x.type) for x in starts], regions=[[block]])
    attributes.set_segments(op, len(inputs), len(starts))
    accesses = [*reads, *[linalg.identity(rank)] * len(starts)]
    linalg.set_loops(op, accesses, rank + reductions, range(rank, rank + reductions))
    return build.add(op).results


def cast(build: Builder, tensor: Value, shape: Sequence[Index]) -> Value:
    return build.cast("tensor.cast", tensor, tensors.tensor_type(shape, tensor.element))
