"""Pools. Upstream pads a maximum with a finite value, and miscounts some padded windows."""

from scons_mlir.frontends.mlir.tosa import loops, scalars
from scons_mlir.frontends.mlir.tosa.view import Operator
from scons_mlir.ir import Builder, Number, Shaped, Value, affine, tensors
from scons_mlir.ir.linalg import Access
from scons_mlir.ir.types import is_float


def _pool(build: Builder, op: Operator, formula: loops.Formula, start: float, type: str) -> Value:
    """The image is padded with `start`."""
    kernel, steps = op.integers("kernel"), [(stride, 1) for stride in op.integers("stride")]
    image = loops.padded(build, op.operands[0], op.integers("pad"), start)
    batch, *extents, channels = build.sizes(image)
    counts, places = loops.windows(build, extents, kernel, steps, 4)
    output = loops.empty(build, op.result, [batch, *counts, channels], type)
    reads = [Access((affine.loop(0), *places, affine.loop(3))), Access.of_loops([4, 5])]
    window = tensors.empty(build, kernel, type)  # only its sizes count
    output = loops.filled(build, start, output)
    return loops.compute(build, formula, [image, window], output, reads, 2)


def _max_pool(build: Builder, op: Operator) -> Value:
    type = op.input.element

    def formula(_: Builder, x: Number, __: Number, best: Number) -> Number:
        return scalars.extreme("max", best, x, type, op.ignores_nan)

    return _pool(build, op, formula, scalars.start_of("max", type, op.ignores_nan), type)


def _average_pool(build: Builder, op: Operator) -> Value:
    source, type = op.input.element, op.result.element
    wide = scalars.accumulator(source) if is_float(source) else "i32"
    extents = build.sizes(op.operands[0])[1:3]

    def add(_: Builder, x: Number, __: Number, total: Number) -> Number:
        return total + scalars.resized(x, wide, source)

    def divide(inner: Builder, total: Number) -> Number:
        rows, columns = (_taps_inside(inner, op, axis, extents[axis]) for axis in range(2))
        count = (rows * columns).cast("index_cast", "i32")
        if total.is_float:
            return scalars.resized(total / count.cast("sitofp", wide), type)
        total -= count * scalars.element(inner, op.parameter(1, "input_zp"), wide, source)
        mean = scalars.scaled(total.resized("i64"), *_reciprocal(count))
        zero = scalars.element(inner, op.parameter(2, "output_zp"), "i64", type)
        return scalars.clipped(mean + zero, type)

    totals = _pool(build, op, add, 0, wide)
    return loops.each_element(build, divide, [totals], Shaped(op.result.sizes, type))


def _taps_inside(build: Builder, op: Operator, axis: int, extent: tensors.Index) -> Number:
    """How many of this window's rows or columns are not padding."""
    size, (before, after) = op.integers("kernel")[axis], op.integers("pad")[2 * axis :][:2]
    if not before and not after:
        return build.number(size)
    first = build.number(build.loop_index(axis + 1)) * op.integers("stride")[axis]
    return (first + size).at_most(build.number(extent) + before) - first.at_least(before)


def _reciprocal(count: Number) -> tuple[Number, Number]:
    """The multiplier and the shift by which the specification divides integers."""
    bits = (32 - (count - 1).apply("math.ctlz")).resized("i64")
    return (bits.like((1 << 30) + 1) << bits) // count.resized("i64"), bits + 30


PATTERNS = {"avg_pool2d": _average_pool, "max_pool2d": _max_pool}
