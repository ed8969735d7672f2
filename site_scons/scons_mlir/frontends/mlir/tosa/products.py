"""Matrix products and convolutions. Upstream keeps those that are all in f32, or all in f64."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from scons_mlir.errors import UserError
from scons_mlir.frontends.mlir.tosa import loops, scalars
from scons_mlir.frontends.mlir.tosa.view import Operator
from scons_mlir.ir import Builder, Number, Shaped, Value, affine, tensors
from scons_mlir.ir.attributes import CONSTANTS
from scons_mlir.ir.linalg import Access, Reads
from scons_mlir.ir.tensors import Index
from scons_mlir.ir.types import is_float


def _is_plain(op: Operator) -> bool:
    types = {op.result.element, *(value.element for value in op.operands[:2])}
    has_whole_bias = op.name == "matmul" or op.operands[2].shaped.sizes == op.result.sizes[-1:]
    zero_points = op.operands[2 if op.name == "matmul" else 3 :]
    are_known = all(value.made_by(*CONSTANTS) for value in zero_points)
    return types in ({"f32"}, {"f64"}) and has_whole_bias and are_known


class _Factor(NamedTuple):
    """It stays as narrow as it is stored. The product subtracts the zero point."""

    tensor: Value
    #: In the sums' type.
    zero_point: Number | None

    def padded(self, build: Builder, pads: Sequence[int]) -> "_Factor":
        zero = (
            0 if self.zero_point is None else scalars.resized(self.zero_point, self.tensor.element)
        )
        return self._replace(tensor=loops.padded(build, self.tensor, pads, zero))


def _factors(build: Builder, op: Operator) -> list[_Factor]:
    first, names = (2, ("a_zp", "b_zp")) if op.name == "matmul" else (3, ("input_zp", "weight_zp"))
    factors = []
    for position, (tensor, name) in enumerate(zip(op.operands, names, strict=False), first):
        given, zero = op.parameter(position, name), None
        if given != 0 and not is_float(tensor.element):
            low, high = scalars.limits(tensor.element)
            if isinstance(given, int) and not low <= given <= high:
                raise UserError(
                    f"the {name} of 'tosa.{op.name}' is {given}, which is no {tensor.element}. "
                    "Export the model again."
                )
            zero = scalars.element(build, given, op.result.element, tensor.element)
        factors.append(_Factor(tensor, zero))
    return factors


def _start(build: Builder, op: Operator, shaped: Shaped, sizes: Sequence[Index]) -> Value:
    """The sums before their first term: the bias, along the last axis."""
    wide = scalars.accumulator(op.result.element)
    output = loops.empty(build, shaped, sizes, wide)
    if op.name == "matmul":
        return loops.filled(build, 0, output)
    bias = op.operands[2]
    channel = affine.constant(0) if bias.shaped.sizes == (1,) else affine.loop(shaped.rank - 1)
    reads = [Access((channel,))]
    return loops.compute(build, lambda _, x: scalars.resized(x, wide), [bias], output, reads)


def _contract(build: Builder, factors: Sequence[_Factor], sums: Value, reads: Reads) -> Value:
    def centred(x: Number, factor: _Factor) -> Number:
        x = scalars.resized(x, sums.element, factor.tensor.element)
        return x if factor.zero_point is None else x - factor.zero_point

    def formula(_: Builder, x: Number, y: Number, total: Number) -> Number:
        x, y = map(centred, (x, y), factors)
        return total + x * y

    count = 1 + max(loop for read in reads for loop in read.loops)
    inputs = [factor.tensor for factor in factors]
    return loops.compute(build, formula, inputs, sums, reads, count - sums.shaped.rank)


def _matmul(build: Builder, op: Operator) -> Value | None:
    if _is_plain(op):
        return None
    left, right = _factors(build, op)
    sums = _start(
        build, op, op.result, [*build.sizes(left.tensor)[:2], build.sizes(right.tensor)[2]]
    )
    reads = [Access.of_loops([0, 1, 3]), Access.of_loops([0, 3, 2])]
    return loops.converted(build, _contract(build, [left, right], sums, reads), op.result.element)


def _convolve(
    build: Builder, op: Operator, factors: Sequence[_Factor], shaped: Shaped, steps: loops.Steps
) -> Value:
    """Of a padded image. With no axes between the first and the last, it is a dense layer."""
    (batch, *extents, _), (channels, *kernel, _) = (build.sizes(x.tensor) for x in factors)
    rank = shaped.rank
    counts, places = loops.windows(build, extents, kernel, steps, rank)
    taps, depth = range(rank, 2 * rank - 2), 2 * rank - 2
    seen = Access((affine.loop(0), *places, affine.loop(depth)))
    reads = [seen, Access.of_loops([rank - 1, *taps, depth])]
    sums = _contract(build, factors, _start(build, op, shaped, [batch, *counts, channels]), reads)
    return loops.converted(build, sums, shaped.element)


def _steps(op: Operator) -> loops.Steps:
    return list(zip(op.integers("stride"), op.integers("dilation"), strict=True))


def _convolution(build: Builder, op: Operator) -> Value | None:
    if _is_plain(op):
        return None
    image, weights = _factors(build, op)
    factors = [image.padded(build, op.integers("pad")), weights]
    return _convolve(build, op, factors, op.result, _steps(op))


def _depthwise(build: Builder, op: Operator) -> Value | None:
    if _is_plain(op):
        return None
    image, weights = _factors(build, op)
    image = image.padded(build, op.integers("pad"))
    batch, *extents, _ = build.sizes(image.tensor)
    *kernel, depth, multiples = build.sizes(weights.tensor)
    counts, places = loops.windows(build, extents, kernel, _steps(op), 5)
    sizes, wide = [batch, *counts, depth, multiples], scalars.accumulator(op.result.element)
    n, c, m, i, j = map(affine.loop, (0, 3, 4, 5, 6))
    reads = [Access((n, *places, c)), Access((i, j, c, m))]
    split = Shaped((*op.result.sizes[:3], *weights.tensor.shaped.sizes[2:]), wide)
    zeros = loops.filled(build, 0, loops.empty(build, split, sizes))
    sums = _contract(build, [image, weights], zeros, reads)
    channels = build.total([depth, multiples]).known
    joined = Shaped((*split.sizes[:3], channels), wide).tensor
    sums = tensors.collapse(build, sums, [[0], [1], [2], [3, 4]], joined)

    def add_bias(_: Builder, total: Number, bias: Number) -> Number:
        return scalars.resized(total + scalars.resized(bias, wide), op.result.element)

    return loops.each_element(build, add_bias, [sums, op.operands[2]], op.result)


class _Phase(NamedTuple):
    """Along one axis of a transposed convolution, the results that are a stride apart."""

    #: An offset, a size and a step.
    results: tuple[int, Index, int]
    #: The weights that reach them, which are a stride apart too: the last one, and how many.
    last_tap: int
    taps: int
    #: Where in the image the first result's window starts. It may be in front of it.
    first_pixel: int


def _phases(build: Builder, size: Index, kernel: int, stride: int, before: int) -> list[_Phase]:
    phases = []
    for first in range(min(stride, size) if isinstance(size, int) else stride):
        pixel, tap = divmod(first - before, stride)
        count = (build.number(size) + (stride - 1 - first)) // stride
        if taps := range(tap, kernel, stride):
            results = first, count.held, stride
            phases.append(_Phase(results, taps[-1], len(taps), pixel - len(taps) + 1))
    return phases


def _has_equal_phases(op: Operator) -> bool:
    image, weights = (value.shaped for value in op.operands[:2])
    if not (image.is_static and weights.is_static and op.result.is_static):
        return False
    axes = zip(weights.sizes[1:3], op.integers("stride"), strict=True)
    return all(taps and taps % stride == 0 for taps, stride in axes)


def _out_pads(op: Operator) -> list[int]:
    """Until 2025, TFLite's converter gave what is cut off the result as a positive number."""
    pads, shapes = op.integers("out_pad"), (op.input, op.operands[1].shaped, op.result)
    for axis, stride in enumerate(op.integers("stride")):
        extent, taps, size = (shaped.sizes[axis + 1] for shaped in shapes)
        both = pads[2 * axis : 2 * axis + 2]
        if extent and taps and sum(both) > 0 and size == (extent - 1) * stride + taps - sum(both):
            pads[2 * axis : 2 * axis + 2] = (-pad for pad in both)
    return pads


def _transposed(build: Builder, op: Operator) -> Value | None:
    """Each pair of phases is a plain convolution.

    Upstream computes all in one. Where they differ in size it pads the weights with zeros, which
    turn an infinite pixel into NaNs.
    """
    strides, pads = op.integers("stride"), _out_pads(op)
    if _is_plain(op) and _has_equal_phases(op) and pads == op.integers("out_pad"):
        return None
    image, weights = _factors(build, op)
    batch, *extents, depth = build.sizes(image.tensor)
    channels, *kernel, _ = build.sizes(weights.tensor)
    sizes, phases, margins = [], [], []
    for axis, (extent, taps, stride) in enumerate(zip(extents, kernel, strides, strict=True)):
        if not isinstance(taps, int):
            raise UserError("the weights of 'tosa.transpose_conv2d' need a fixed height and width")
        before, after = pads[2 * axis : 2 * axis + 2]
        size = op.result.sizes[axis + 1]
        if size and isinstance(extent, int):  # older exporters leave the last pad to the type
            after = size - (extent - 1) * stride - before - taps
        sizes.append(size or ((build.number(extent) - 1) * stride + (before + after + taps)).held)
        phases.append(_phases(build, sizes[-1], taps, stride, before))
        margins += [max(pad + taps - 1, 0) // stride + 1 for pad in (before, after)]
    image = image.padded(build, margins)
    result = _start(build, op, op.result, [batch, *sizes, channels])
    result = loops.converted(build, result, op.result.element)
    for pair in itertools.product(*phases):
        windows = [
            (margin + each.first_pixel, (build.number(each.results[1]) + (each.taps - 1)).held, 1)
            for each, margin in zip(pair, margins[::2], strict=True)
        ]
        seen = tensors.extract_slice(build, image.tensor, [(0, batch, 1), *windows, (0, depth, 1)])
        flipped = _flipped(build, weights.tensor, pair, strides)
        factors = [image._replace(tensor=seen), weights._replace(tensor=flipped)]
        places = [(0, batch, 1), *(phase.results for phase in pair), (0, channels, 1)]
        shaped = Shaped.of(tensors.tensor_type([n for _, n, _ in places], op.result.element))
        part = _convolve(build, op, factors, shaped, [(1, 1), (1, 1)])
        result = tensors.insert_slice(build, part, result, places)
    return result


def _flipped(
    build: Builder, weights: Value, phases: Sequence[_Phase], strides: Sequence[int]
) -> Value:
    """The weights of these phases, last first."""
    channels, _, _, depth = build.sizes(weights)
    sizes = [channels, *(phase.taps for phase in phases), depth]

    def read(inner: Builder) -> Number:
        channel, *taps, layer = (inner.number(inner.loop_index(loop)) for loop in range(4))
        taps = [phases[n].last_tap - tap * strides[n] for n, tap in enumerate(taps)]
        return inner.number(inner.load(weights, channel, *taps, layer))

    return loops.compute(build, read, [], tensors.empty(build, sizes, weights.element))


PATTERNS = {
    "conv2d": _convolution,
    "conv3d": _convolution,
    "depthwise_conv2d": _depthwise,
    "fully_connected": _convolution,
    "matmul": _matmul,
    "transpose_conv2d": _transposed,
}
