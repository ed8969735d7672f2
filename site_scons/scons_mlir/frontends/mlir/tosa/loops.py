"""Builds linalg ops from formulas, in the syntax that every release reads."""

from collections.abc import Callable, Sequence

from scons_mlir.frontends.mlir.tosa import scalars
from scons_mlir.ir import Body, Builder, Number, Op, Shaped, Value, affine, attributes, tensors
from scons_mlir.ir.linalg import Access, Reads, fill, generic
from scons_mlir.ir.tensors import Index
from scons_mlir.ir.types import signless

#: It gets a builder and the operands' elements, whose integer types have lost their signs.
Formula = Callable[..., Number]
#: A stride and a dilation for each axis of a window.
Steps = Sequence[tuple[int, int]]


def empty(build: Builder, shaped: Shaped, sizes: Sequence[Index], element: str = "") -> Value:
    """The sizes are needed only where the type leaves them open."""
    pairs = zip(shaped.sizes, sizes, strict=True)
    type = Shaped(shaped.sizes, element or shaped.element).tensor
    return build.empty(type, [build.index(size) for known, size in pairs if known is None])


def filled(build: Builder, number: float, output: Value) -> Value:
    type = output.element
    scalar = scalars.with_type(scalars.constant(build, number, type), type)
    return build.add(fill(scalar.value, output)).result


def compute(
    build: Builder,
    formula: Formula,
    inputs: Sequence[Value],
    output: Value,
    reads: Reads = (),
    reductions: int = 0,
) -> Value:
    """As linalg.generic. With reductions, the formula also gets the output's element."""
    body = Body(*(value.element for value in (*inputs, output)))
    given = body.arguments if reductions else body.arguments[:-1]
    elements = (scalars.with_type(body.number(each), signless(each.type)) for each in given)
    block = body.yielding(scalars.with_type(formula(body, *elements), output.element))
    return build.add(generic(inputs, output, block, reads, reductions)).result


def each_element(
    build: Builder, formula: Formula, inputs: Sequence[Value], result: Shaped
) -> Value:
    """The inputs are broadcast: each may lack leading axes, or have axes of size 1."""
    sizes = [[1] * (result.rank - x.shaped.rank) + build.sizes(x) for x in inputs]
    rivals = [[size for size in axis if size != 1] for axis in zip(*sizes, strict=True)]
    whole = [_broadcast_size(build, axis) for axis in rivals]
    reads, operands = [], []
    for tensor, own in zip(inputs, sizes, strict=True):
        axes = range(result.rank - tensor.shaped.rank, result.rank)
        if any(isinstance(own[axis], Value) and len(rivals[axis]) > 1 for axis in axes):
            target = [1 if own[axis] == 1 else whole[axis] for axis in axes]
            tensor = _stretched(build, tensor, target)
        repeats = (own[axis] == 1 and result.sizes[axis] != 1 for axis in axes)
        pairs = zip(axes, repeats, strict=True)
        reads.append(Access(tuple(affine.constant(0) if r else affine.loop(n) for n, r in pairs)))
        operands.append(tensor)
    return compute(build, formula, operands, empty(build, result, whole), reads)


def converted(build: Builder, tensor: Value, element: str) -> Value:
    """In another width."""
    if tensor.element == element:
        return tensor
    result = Shaped(tensor.shaped.sizes, element)
    return each_element(build, lambda _, x: scalars.resized(x, element), [tensor], result)


def padded(build: Builder, tensor: Value, pads: Sequence[int], number: float | Number) -> Value:
    """`pads` has what goes before and after each axis between the first and the last."""
    if not any(pads):
        return tensor
    shaped = tensor.shaped
    low, high = [0, *pads[::2], 0], [0, *pads[1::2], 0]
    grown = zip(shaped.sizes, low, high, strict=True)
    sizes = tuple(None if size is None else size + a + b for size, a, b in grown)
    if not isinstance(number, Number):
        number = scalars.constant(build, number, shaped.element)
    scalar = scalars.with_type(number, shaped.element)
    body = Body(*["index"] * shaped.rank).yielding(scalar, by="tensor.yield")
    op = Op("tensor.pad", [tensor], [Value(Shaped(sizes, shaped.element).tensor)], regions=[[body]])
    op.properties = {"static_low": attributes.array(low), "static_high": attributes.array(high)}
    attributes.set_segments(op, 1, 0, 0)
    return build.add(op).result


def windows(
    build: Builder, extents: Sequence[Index], kernel: Sequence[Index], steps: Steps, first_tap: int
) -> tuple[list[Index], list[affine.Affine]]:
    """How many fit along each axis, and where they read. The loops over them start at 1."""
    counts, places = [], []
    for axis, (stride, dilation) in enumerate(steps):
        span = (build.number(kernel[axis]) - 1) * dilation + 1
        counts.append(((build.number(extents[axis]) - span) // stride + 1).held)
        places.append(affine.loop(axis + 1) * stride + affine.loop(first_tap + axis) * dilation)
    return counts, places


def _broadcast_size(build: Builder, sizes: Sequence[Index]) -> Index:
    size = next((each for each in sizes if isinstance(each, int)), sizes[0] if sizes else 1)
    for other in sizes[1:] if isinstance(size, Value) else ():
        size = build.number(size).equals(1).choose(other, build.number(size)).held
    return size


def _stretched(build: Builder, tensor: Value, sizes: Sequence[Index]) -> Value:
    """Only run time knows which of its open sizes are 1."""
    own = [build.number(size) for size in build.sizes(tensor)]
    for size, wanted in zip(own, sizes, strict=True):
        fits = size.equals(1) | size.equals(wanted)
        build.require(fits.value, "sizes that the model needs to be equal or 1 differ")

    def read(inner: Builder) -> Number:
        last = (inner.number(size) - 1 for size in own)
        at = (size.at_most(inner.loop_index(axis)).value for axis, size in enumerate(last))
        return inner.number(inner.load(tensor, *at))

    return compute(build, read, [], tensors.empty(build, sizes, tensor.element))
