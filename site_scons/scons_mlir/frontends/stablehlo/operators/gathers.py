"""Gathers and dynamic slices. Each start is clamped, so that its whole slice is inside."""

from dataclasses import dataclass

from scons_mlir.frontends.mlir.tosa.scalars import has_no_sign
from scons_mlir.frontends.stablehlo import sizes
from scons_mlir.frontends.stablehlo.operators import loops
from scons_mlir.frontends.stablehlo.sizes import indices_of, sizes_of
from scons_mlir.frontends.stablehlo.view import Operator, Pattern
from scons_mlir.ir import Builder, Number, Value, tensors
from scons_mlir.ir.tensors import Index


@dataclass(frozen=True)
class Addressing:
    """Where in the operand each element of a gather's result, or of a scatter's updates, lies."""

    indices: Value
    is_unsigned: bool
    #: The axis of the indices along which one start lies.
    vector_axis: int
    #: The operand's axis for each part of a start.
    started: list[int]
    #: By the operand's axis: the axis of the elements that runs along its window.
    windows: dict[int, int]
    #: By the operand's axis: the axis of the indices that goes with it.
    batches: dict[int, int]

    @staticmethod
    def of(op: Operator, attribute: str, *fields: str) -> "Addressing":
        windows, dropped, started, own, theirs = (op.field(attribute, name) for name in fields)
        spanned = (n for n in range(op.inputs[0].rank) if n not in dropped + own)
        return Addressing(
            op.operands[1],
            has_no_sign(op.inputs[1].element),
            sum(op.field(attribute, "index_vector_dim")),
            started,
            dict(zip(spanned, windows, strict=True)),
            dict(zip(own, theirs, strict=True)),
        )

    def starts(self, build: Builder, batch: list[Number]) -> dict[int, Number]:
        """By the operand's axis. `batch` runs over the indices' axes but for the vector's."""
        before, after = batch[: self.vector_axis], batch[self.vector_axis :]
        has_vector = self.vector_axis < self.indices.shaped.rank
        starts = {
            axis: loops.load(build, self.indices, [*before, *[part] * has_vector, *after])
            for part, axis in enumerate(self.started)
        }
        return {axis: as_index(start, self.is_unsigned) for axis, start in starts.items()}

    def batch_place(self, batch: list[Number]) -> dict[int, Number]:
        return {axis: batch[n - (n > self.vector_axis)] for axis, n in self.batches.items()}


def as_index(integer: Number, is_unsigned: bool) -> Number:
    wide = integer.resized("i64", signed=not is_unsigned)
    if is_unsigned and integer.width == 64:
        wide = wide.at_most(2**62)  # or it would seem negative
    return wide.cast("index_cast", "index")


def _clamped(start: Number, size: Index, window: Index) -> Number:
    last = start.build.number(size) - window
    return start.apply("arith.maxsi", 0).apply("arith.minsi", last)


def _gather(build: Builder, op: Operator) -> Value:
    x, fields = op.operands[0], ("offset_dims", "collapsed_slice_dims", "start_index_map")
    batching = "operand_batching_dims", "start_indices_batching_dims"
    where = Addressing.of(op, "dimension_numbers", *fields, *batching)
    window = indices_of(build, op.operands[2]) if op.operands[2:] else op.integers("slice_sizes")
    extents, shape = sizes_of(build, x), sizes_of(build, where.indices)
    del shape[where.vector_axis : where.vector_axis + 1]
    for axis, position in where.windows.items():
        shape.insert(position, window[axis])

    def formula(inner: Builder, point: list[Number]) -> Number:
        batch = [at for n, at in enumerate(point) if n not in where.windows.values()]
        place = dict.fromkeys(range(len(extents)), inner.number(0)) | where.batch_place(batch)
        for axis, start in where.starts(inner, batch).items():
            place[axis] = _clamped(start, extents[axis], window[axis])
        for axis, position in where.windows.items():
            place[axis] += point[position]
        return loops.load(inner, x, list(place.values()))

    return loops.generate(build, loops.as_declared(build, op.results[0], shape), formula)


def _starts(
    build: Builder, op: Operator, extents: list[Index], window: list[Index]
) -> list[Number]:
    """They are the op's last operands."""
    given = op.operands[len(op.operands) - len(extents) :]
    return [
        build.number(0)
        if sizes.are_equal(size, length)
        else _clamped(
            as_index(loops.load(build, x), has_no_sign(op.inputs[-1].element)), size, length
        )
        for x, size, length in zip(given, extents, window, strict=True)
    ]


def _slice(build: Builder, op: Operator) -> Value:
    x, window = op.operands[0], list[Index](op.integers("slice_sizes"))
    extents = sizes_of(build, x)
    if not window:
        return x
    if all(map(sizes.is_on_host, op.operands[1:])):
        starts = zip(_starts(build, op, extents, window), window, strict=True)
        return tensors.extract_slice(build, x, [(start.held, size, 1) for start, size in starts])

    def formula(inner: Builder, point: list[Number]) -> Number:
        """The host then need not wait for the starts."""
        pairs = zip(_starts(inner, op, extents, window), point, strict=True)
        return loops.load(inner, x, [start + at for start, at in pairs])

    return loops.generate(build, window, formula)


def _update_slice(build: Builder, op: Operator) -> Value:
    x, update = op.operands[:2]
    if not (window := sizes_of(build, update)):
        return update
    starts = zip(_starts(build, op, sizes_of(build, x), window), window, strict=True)
    return tensors.insert_slice(build, update, x, [(start.held, size, 1) for start, size in starts])


PATTERNS: dict[str, Pattern] = {
    "stablehlo.dynamic_gather": _gather,
    "stablehlo.dynamic_slice": _slice,
    "stablehlo.dynamic_update_slice": _update_slice,
    "stablehlo.gather": _gather,
}
