"""Matrix products and convolutions. As in XLA, 16-bit floats are summed in f32."""

import re
from collections.abc import Sequence

from scons_mlir.frontends.mlir.tosa.scalars import accumulator
from scons_mlir.frontends.stablehlo import sizes
from scons_mlir.frontends.stablehlo.operators import loops
from scons_mlir.frontends.stablehlo.operators.elements import converted
from scons_mlir.frontends.stablehlo.operators.shapes import pad, reshape, reverse
from scons_mlir.frontends.stablehlo.operators.windows import windows_of
from scons_mlir.frontends.stablehlo.sizes import indices_of, sizes_of
from scons_mlir.frontends.stablehlo.view import Operator, Pattern
from scons_mlir.ir import Builder, Number, Value, affine, tensors
from scons_mlir.ir.linalg import Access, Reads
from scons_mlir.ir.tensors import Index
from scons_mlir.ir.types import bit_width, is_float, signless


def _contract(
    build: Builder, op: Operator, factors: Sequence[Value], reads: Reads, shape: Sequence[Index]
) -> Value:
    result, sources = op.results[0].element, [each.element for each in op.inputs[:2]]
    floats = [accumulator(type) for type in (result, *sources) if is_float(type)]
    wide = max(floats, key=bit_width, default=result)

    def add(_: Builder, totals: list[Number], elements: list[Number]) -> list[Number]:
        a, b = map(converted, elements, sources, [wide] * 2)
        return [totals[0] | a & b if wide == "i1" else totals[0] + a * b]

    total = tensors.filled(build, build.constant(0, signless(wide)), shape)
    if not any(0 in x.shaped.sizes for x in (*factors, total)):
        reductions = len({loop for read in reads for loop in read.loops if loop >= len(shape)})
        (total,) = loops.reduce(build, add, factors, reads, [total], reductions)
    if wide == result:
        return total
    return loops.each_element(build, lambda x: converted(x, wide, result), total)


def _dot(build: Builder, op: Operator) -> Value:
    rank, shape, reads = op.results[0].rank, list[Index](), []
    for side, x in zip(("lhs", "rhs"), op.operands, strict=True):
        batch, summed = (
            op.field("dot_dimension_numbers", f"{side}_{kind}_dimensions")
            for kind in ("batching", "contracting")
        )
        extents, follows = sizes_of(build, x), {axis: n for n, axis in enumerate(batch)}
        follows |= {axis: rank + n for n, axis in enumerate(summed)}
        shape += [extents[axis] for axis in batch if side == "lhs"]
        for axis in sorted(set(range(len(extents))) - follows.keys()):
            follows[axis] = len(shape)
            shape.append(extents[axis])
        reads.append(Access.of_loops(follows[axis] for axis in range(len(extents))))
    return _contract(build, op, op.operands, reads, loops.as_declared(build, op.results[0], shape))


def _convolution(build: Builder, op: Operator) -> Value:
    """Axes go by their labels in `dimension_numbers`. Groups get an axis of their own, g."""
    image, kernel = op.operands[:2]
    lists = re.findall(r"\[(.*?)\]", op.given["dimension_numbers"] or "")
    of_image, of_kernel, of_result = (labels.split(", ") for labels in lists)
    spatial = [str(n) for n in range(len(of_image) - 2)]
    taps = [sizes_of(build, kernel)[of_kernel.index(label)] for label in spatial]
    steps = map(op.integers, ("window_strides", "lhs_dilation", "rhs_dilation"))
    edges = indices_of(build, op.operands[2]) if op.operands[2:] else op.integers("padding")
    windows = dict(zip(spatial, windows_of(taps, *steps, edges), strict=True))
    zero = sizes.from_elements(build, [build.constant(0, image.element)], ())
    padding = [windows[x].padding(build) if x in windows else (0, 0, 0) for x in of_image]
    image = pad(build, image, zero, padding)
    flips = zip(spatial, op.integers("window_reversal"), strict=False)
    kernel = reverse(build, kernel, [of_kernel.index(label) for label, flip in flips if flip])

    features, batches = op.integer("feature_group_count"), op.integer("batch_group_count")
    extents = dict(zip(of_image, sizes_of(build, image), strict=True))
    counts = {label: window.positions(build, extents[label]) for label, window in windows.items()}
    counts["b"] = build.number(extents["b"]) // batches
    counts["f"] = build.number(sizes_of(build, kernel)[of_kernel.index("o")])
    whole = shape = loops.as_declared(build, op.results[0], [counts[x] for x in of_result])
    if (groups := features * batches) > 1:

        def grouped(shape: list[Index], labels: list[str], label: str) -> list[Index]:
            labels.insert(axis := labels.index(label), "g")
            each = (build.number(shape[axis]) // groups).held
            return [*shape[:axis], groups, each, *shape[axis + 1 :]]

        split = "f" if features > 1 else "b"
        image = reshape(build, image, grouped(sizes_of(build, image), of_image, split))
        kernel = reshape(build, kernel, grouped(sizes_of(build, kernel), of_kernel, "o"))
        shape = grouped(shape, of_result, "f")

    outer = {label: n for n, label in enumerate(of_result)}
    summed = (label for label in of_kernel if label not in ("g", "o"))
    inner = {label: len(outer) + n for n, label in enumerate(summed)}
    places = {label: affine.loop(n) for label, n in (outer | {"f": inner["i"]}).items()}
    places |= {label: window.place(outer[label], inner[label]) for label, window in windows.items()}
    reads = [
        Access(tuple(places[label] for label in of_image)),
        Access.of_loops((outer | inner | {"o": outer["f"]})[label] for label in of_kernel),
    ]
    return reshape(build, _contract(build, op, [image, kernel], reads, shape), whole)


PATTERNS: dict[str, Pattern] = {
    "stablehlo.convolution": _convolution,
    "stablehlo.dot_general": _dot,
    "stablehlo.dynamic_conv": _convolution,
}
