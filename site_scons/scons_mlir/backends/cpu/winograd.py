"""Computes convolutions of width 3 with fewer multiplications, by Winograd's method along rows.

Four results take six products instead of twelve, and two take four instead of six. Each step is an
ordinary contraction: one transforms the weights, one the image, and one turns the products into
results. Transforming columns too would save more products, but move twice the data.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

from scons_mlir.analysis.contraction import Contraction
from scons_mlir.analysis.generic import Generic
from scons_mlir.analysis.scheduled import open_blocks
from scons_mlir.ir import Body, Builder, Module, Op, Value, affine, linalg, tensors
from scons_mlir.ir.affine import Affine
from scons_mlir.ir.linalg import Access
from scons_mlir.ir.rewriting import rewrite_ops
from scons_mlir.kernels.splitting import Splitter
from scons_mlir.passes.hoist import Fixed

_TAPS = 3
#: With fewer channels, transforming costs more than it saves.
_FEWEST_CHANNELS = 32
#: With fewer pixels, reading the larger weights does.
_FEWEST_PIXELS = 100

_Matrix = Sequence[Sequence[float]]


class _Method(NamedTuple):
    weights: _Matrix
    image: _Matrix
    results: _Matrix


# By the number of results. They interpolate at 0, ±1, (±2) and infinity (Lavin and Gray, 2015).
_METHODS = {
    4: _Method(
        [
            [1 / 4, 0, 0],
            [-1 / 6, -1 / 6, -1 / 6],
            [-1 / 6, 1 / 6, -1 / 6],
            [1 / 24, 1 / 12, 1 / 6],
            [1 / 24, -1 / 12, 1 / 6],
            [0, 0, 1],
        ],
        [
            [4, 0, -5, 0, 1, 0],
            [0, -4, -4, 1, 1, 0],
            [0, 4, -4, -1, 1, 0],
            [0, -2, -1, 2, 1, 0],
            [0, 2, -1, -2, 1, 0],
            [0, 4, 0, -5, 0, 1],
        ],
        [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]],
    ),
    2: _Method(
        [[1, 0, 0], [1 / 2, 1 / 2, 1 / 2], [1 / 2, -1 / 2, 1 / 2], [0, 0, 1]],
        [[1, 0, -1, 0], [0, 1, 1, 0], [0, -1, 1, 0], [0, 1, 0, -1]],
        [[1, 1, 1, 0], [0, 1, -1, -1]],
    ),
}


def use_winograd(module: Module) -> None:
    for function in module.functions():
        pattern = functools.partial(_rewrite, Fixed(function), Splitter())
        rewrite_ops(function, pattern, within=open_blocks)


def _rewrite(fixed: Fixed, splitter: Splitter, build: Builder, op: Op) -> Value | None:
    if (generic := Generic.of(op)) and (found := _window(generic)) and op.operands[1] in fixed:
        return _convolve(build, splitter, generic, *found)
    return splitter.follow(build, op)


def _window(generic: Generic) -> tuple[int, int, int] | None:
    """Of a convolution with channels last: its column and tap loops, and the results per step."""
    found = Contraction.of(generic) if len(generic.op.operands) == 3 else None
    if not found or {found.left.element, found.right.element, found.add.result.type} != {"f32"}:
        return None
    image, weights, result = generic.accesses
    is_simple = generic.is_independent and len(result.axes) > 1 and weights.is_permutation
    if not is_simple or found.left.position == found.right.position:
        return None
    slide = image.axes[-2].linear if image.axes[1:] else None
    *pixels, column, filter = (loop or 0 for loop in result.plain_loops)
    if not slide or slide.constant or [*slide.coefficients.values()] != [1, 1]:
        return None
    if len(taps := slide.coefficients.keys() - {column}) != 1:
        return None
    tap, channel = taps.pop(), image.plain_loops[-1]
    if channel is None or len({tap, channel} & {*generic.reductions} & weights.loops) < 2:
        return None
    if {column, tap, filter} & Access(image.axes[:-2]).loops or column in weights.loops:
        return None
    sizes = [size or 0 for size in generic.sizes]
    if sizes[tap] != _TAPS or min(sizes[channel], sizes[filter]) < _FEWEST_CHANNELS:
        return None
    if sizes[column] * math.prod(sizes[loop] or 1 for loop in pixels) < _FEWEST_PIXELS:
        return None
    return next(((column, tap, step) for step in _METHODS if sizes[column] % step == 0), None)


def _convolve(
    build: Builder, splitter: Splitter, generic: Generic, column: int, tap: int, step: int
) -> Value:
    method, points = _METHODS[step], step + _TAPS - 1
    (image, weights, start), (seen, weighed, written) = generic.op.operands, generic.accesses
    steps = (generic.sizes[column] or 0) // step

    # In each of these three, the loops are the result's axes and then the one that is summed.
    axis, sizes = weighed.plain_loops.index(tap), build.sizes(weights)
    sizes[axis] = points
    read = [affine.loop(len(sizes) if n == axis else n) for n in range(len(sizes))]
    weights = _mix(build, method.weights, axis, weights, read, _zeros(build, sizes))

    *outer, _, channels = build.sizes(image)
    rank = len(outer) + 3
    read = list(map(affine.loop, range(1, rank)))
    read[-2] = read[-2] * step + affine.loop(rank)
    zeros = _zeros(build, [points, *outer, steps, channels])
    image = _mix(build, method.image, 0, image, read, zeros)

    # The taps have become the points, and the columns the steps.
    *outer, _, filters = build.sizes(start)
    seen = Access((affine.loop(tap), *seen.axes[:-2], affine.loop(column), seen.axes[-1]))
    products = generic.copy(
        [image, weights, _zeros(build, [points, *outer, steps, filters])],
        [seen, weighed, Access((affine.loop(tap), *written.axes))],
    )
    products.set_reductions(set(generic.reductions) - {tap})
    order = [loop for loop in products.accesses[-1].plain_loops if loop is not None]
    products.reorder_loops([*order, *products.reductions])
    build.add(products.op)

    axis = len(outer)
    read = list(map(affine.loop, [axis + 3, *range(axis + 1), axis + 2]))
    start = splitter.start(build, start, axis, step)
    results = _mix(build, method.results, axis + 1, products.op.result, read, start)
    return splitter.join(build, results, axis, generic.op.result)


def _zeros(build: Builder, sizes: Sequence[tensors.Index]) -> Value:
    return tensors.filled(build, build.constant("0.0", "f32"), sizes)


def _mix(
    build: Builder, matrix: _Matrix, axis: int, source: Value, read: list[Affine], start: Value
) -> Value:
    """Multiplies by a constant matrix whose rows follow this axis of the result."""
    rows = ", ".join(f"[{', '.join(f'{entry:.8e}' for entry in row)}]" for row in matrix)
    constant = build.constant(f"dense<[{rows}]>", f"tensor<{len(matrix)}x{len(matrix[0])}xf32>")
    body = Body("f32", "f32", "f32")
    factor, element, total = map(body.number, body.arguments)
    block = body.yielding(total + factor * element)
    reads = [Access.of_loops([axis, start.shaped.rank]), Access(tuple(read))]
    return build.add(linalg.generic([constant, source], start, block, reads, 1)).result
