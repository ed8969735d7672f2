"""Ops that move elements, where sizes may be open or may themselves be the elements."""

from collections.abc import Sequence

from scons_mlir.frontends.stablehlo import sizes
from scons_mlir.frontends.stablehlo.operators import loops
from scons_mlir.frontends.stablehlo.operators.elements import converted
from scons_mlir.frontends.stablehlo.sizes import indices_of, sizes_of
from scons_mlir.frontends.stablehlo.view import Operator, Pattern
from scons_mlir.ir import (
    Body,
    Builder,
    Number,
    Op,
    Shaped,
    Value,
    affine,
    attributes,
    linalg,
    tensors,
)
from scons_mlir.ir.linalg import Access
from scons_mlir.ir.tensors import Index
from scons_mlir.ir.types import is_float

#: What goes before an axis, after it and between its elements.
Padding = Sequence[Sequence[Index]]


def reshape(build: Builder, x: Value, shape: Sequence[Index]) -> Value:
    """Only the axes that must be are merged, as fusion cannot see through the others."""
    old = sizes_of(build, x)
    if 0 in old or 0 in shape:
        return tensors.empty(build, shape, x.element)
    if not old or not shape:
        x = loops.cast(build, x, [1] * len(old))
        if shape:
            return tensors.expand(build, x, [], [1] * len(shape))
        return tensors.collapse(build, x, []) if old else x
    cuts = [(0, 0)]
    for i in range(1, len(old)):
        for j in range(cuts[-1][1] + 1, len(shape)):
            sides = (old[:i], shape[:j]), (old[i:], shape[j:])
            if any(sizes.have_equal_products(*side) for side in sides):
                cuts.append((i, j))
                break
    ends = [*cuts[1:], (len(old), len(shape))]
    merged, split = (
        [[*range(a[n], b[n])] for a, b in zip(cuts, ends, strict=True)] for n in (0, 1)
    )
    x = tensors.collapse(build, x, merged) if len(merged) < len(old) else x
    result = Shaped.of(tensors.tensor_type(shape, x.element))
    x = build.cast("tensor.cast", x, result.collapsed(split).tensor)
    return tensors.expand(build, x, split, shape) if len(split) < len(shape) else x


def pad(build: Builder, x: Value, value: Value, padding: Padding) -> Value:
    """`value` is a 0-d tensor. What goes before and after may be negative."""
    if all(amount == 0 for axis in padding for amount in axis):
        return x
    old, shape = list(map(build.number, sizes_of(build, x))), []
    for size, (low, high, gap) in zip(old, padding, strict=True):
        shape.append((size + (size.at_least(1) - 1) * gap + low + high).held)
    if 0 in x.shaped.sizes:
        return loops.filled(build, value, shape)
    edges = [n for low, high, _ in padding for n in (low, high) if isinstance(n, int) and n >= 0]
    is_plain = len(edges) == 2 * len(old) and all(gap == 0 for *_, gap in padding)
    if is_plain and value.made_by("arith.constant", "tensor.from_elements"):
        body = Body(*["index"] * len(old)).yielding(
            sizes.scalar_of(build, value), by="tensor.yield"
        )
        result = Value(tensors.tensor_type(shape, x.element))
        op = build.add(Op("tensor.pad", [x], [result], regions=[[body]]))
        op.properties["static_low"] = attributes.array(edges[::2])
        op.properties["static_high"] = attributes.array(edges[1::2])
        attributes.set_segments(op, 1, 0, 0)
        return result

    def formula(inner: Builder, point: list[Number]) -> Number:
        inside, place = inner.number(inner.constant("true", "i1")), []
        for at, size, (low, high, gap) in zip(point, old, padding, strict=True):
            if (low, high, gap) != (0, 0, 0):
                step, count = inner.number(gap) + 1, inner.number(size)
                inside &= ((at - low) % step).equals(0) & ((at - low) // step).below(count)
                at = ((at - low) // step).at_most(count - 1)
            place.append(at)
        return inside.choose(loops.load(inner, x, place), loops.load(inner, value))

    return loops.generate(build, shape, formula)


def reverse(build: Builder, x: Value, axes: Sequence[int]) -> Value:
    shape = sizes_of(build, x)

    def formula(inner: Builder, point: list[Number]) -> Number:
        place = [inner.number(shape[n]) - 1 - at if n in axes else at for n, at in enumerate(point)]
        return loops.load(inner, x, place)

    return loops.generate(build, shape, formula) if axes else x


def _given_shape(build: Builder, op: Operator) -> list[Index]:
    """Of an op whose last operand is its result's shape."""
    return loops.as_declared(build, op.results[0], indices_of(build, op.operands[-1]))


def _reshape(build: Builder, op: Operator) -> Value:
    x, result = op.operands[0], op.results[0]
    if sizes.is_on_host(x) and result.is_static and result.static_elements:
        return sizes.from_elements(build, sizes.elements_of(build, x), result.sizes)
    shape = _given_shape(build, op) if op.operands[1:] else [n or 0 for n in result.sizes]
    if not sizes.have_equal_products(old := sizes_of(build, x), shape):
        build.require(build.total(old).equals(build.total(shape)), "a reshape changes the size")
    return reshape(build, x, shape)


def _concatenate(build: Builder, op: Operator) -> Value:
    axis, result = op.integer("dimension"), op.results[0]
    parts = [x for x in op.operands if x.shaped.sizes[axis] != 0] or op.operands[:1]
    if len(parts) == 1:
        return parts[0]
    if axis == 0 and not is_float(result.element) and all(map(sizes.is_on_host, parts)):
        elements = [each for x in parts for each in sizes.elements_of(build, x)]
        return sizes.from_elements(build, elements, result.sizes)
    type = Shaped(result.sizes, parts[0].element).tensor
    return build.make("tensor.concat", type, *parts, dim=f"{axis} : i64")


def _size(build: Builder, op: Operator) -> Value:
    size = build.index(sizes_of(build, op.operands[0])[op.integer("dimension")])
    return sizes.from_elements(build, [build.cast("arith.index_cast", size, "i32")], ())


def _broadcast(build: Builder, op: Operator) -> Value:
    """An open size is taken not to be broadcast, which the program then checks."""
    x, shape = op.operands[0], _given_shape(build, op)
    if not x.shaped.rank:
        return loops.filled(build, x, shape)
    axes = zip(x.shaped.sizes, op.integers("broadcast_dimensions"), strict=True)
    read = (affine.constant(0) if size == 1 else affine.loop(axis) for size, axis in axes)
    output = tensors.empty(build, shape, x.element)
    return build.add(linalg.copy(x, output, Access(tuple(read)))).result


def _iota(build: Builder, op: Operator) -> Value:
    def formula(_: Builder, point: list[Number]) -> Number:
        position = point[op.integer("iota_dimension")].cast("index_cast", "i64")
        return converted(position, "i64", op.results[0].element)

    return loops.generate(build, _given_shape(build, op), formula)


def _pad(build: Builder, op: Operator) -> Value:
    x, value, *given = op.operands
    names = ("edge_padding_low", "edge_padding_high", "interior_padding")
    amounts: Padding = [indices_of(build, each) for each in given] or [*map(op.integers, names)]
    return pad(build, x, value, list(zip(*amounts, strict=True)))


def _slice(build: Builder, op: Operator) -> Value:
    starts, limits, steps = (indices_of(build, each) for each in op.operands[1:])
    spans = (build.number(limit) - start for start, limit in zip(starts, limits, strict=True))
    counts = [span.pieces_of(step) for span, step in zip(spans, steps, strict=True)]
    shape = loops.as_declared(build, op.results[0], counts)
    return tensors.extract_slice(
        build, op.operands[0], list(zip(starts, shape, steps, strict=True))
    )


PATTERNS: dict[str, Pattern] = {
    "stablehlo.concatenate": _concatenate,
    "stablehlo.dynamic_broadcast_in_dim": _broadcast,
    "stablehlo.dynamic_iota": _iota,
    "stablehlo.dynamic_pad": _pad,
    "stablehlo.dynamic_reshape": _reshape,
    "stablehlo.get_dimension_size": _size,
    "stablehlo.pad": _pad,
    "stablehlo.real_dynamic_slice": _slice,
    "stablehlo.reshape": _reshape,
    "stablehlo.reverse": lambda build, op: reverse(
        build, op.operands[0], op.integers("dimensions")
    ),
}
