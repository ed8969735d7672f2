"""Packs the second operand of a matrix product or a convolution into panels.

A panel holds as many columns as a register tile has, in the order in which the reduction reads
them, and in their stored type. The loop over columns becomes one over panels and one within a
panel. The stage 'hoist' then sees to it that weights are packed only once.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

from scons_mlir.analysis.generic import Generic, filled_with
from scons_mlir.analysis.kernel import typical
from scons_mlir.analysis.scheduled import open_blocks
from scons_mlir.ir import Body, Builder, Module, Op, Value, linalg, tensors
from scons_mlir.ir.linalg import Access
from scons_mlir.ir.rewriting import rewrite_ops
from scons_mlir.ir.types import is_float
from scons_mlir.kernels.integer_dots import WORDS
from scons_mlir.kernels.machine import Machine
from scons_mlir.kernels.pairs import Halves, pair_up, with_pairs
from scons_mlir.kernels.splitting import Splitter
from scons_mlir.kernels.vectors import is_vectorisable
from scons_mlir.passes.hoist import Fixed
from scons_mlir.passes.split_loops import split_axis, with_axis

#: Packing on every call pays only if this many rows read the result.
_ROWS_WORTH_PACKING = 32
#: A dot product this long repays the sum of its lanes, and needs no packing.
_LONG_DOT_PRODUCT = 256
#: Rows of an operand with no more elements than this stay in the cache, however far apart.
_CACHED_ELEMENTS = 2**16


@dataclass(frozen=True)
class _Product:
    """A reduction in which some inputs vary by column and others do not, whatever its body."""

    generic: Generic
    #: The loop along the result's last axis.
    column: int
    #: The positions of the inputs that vary by column.
    packed: list[int]
    #: Its reduction loops, in the order in which the other input lies in memory.
    reductions: list[int]
    rows: int
    #: The packed input with the most axes, and the loop along its last.
    matrix: Value
    innermost: int | None

    @staticmethod
    def of(op: Op) -> "_Product | None":
        generic = Generic.of(op)
        if not (generic and op.results and generic.is_simple_reduction and generic.parallel):
            return None
        (*reads, write), reductions = generic.accesses, generic.reductions
        column = max(write.axes[-1].loops)
        packed = [n for n, read in enumerate(reads) if column in read.loops]
        left = [read for read in reads if column not in read.loops and read.loops & {*reductions}]
        simple = is_vectorisable(op) and all(reads[n].is_permutation for n in packed)
        has_integers = any(not is_float(generic.inputs[n].element) for n in packed)
        # Unpacking takes a term's bits out of a word.
        if not (left and packed and simple) or generic.indexed_loops - {*reductions * has_integers}:
            return None
        order = [loop for axis in left[0].axes for loop in sorted(axis.loops)]
        reductions.sort(key=lambda loop: order.index(loop) if loop in order else -1)
        shared = {loop for n in packed for loop in reads[n].loops}
        rows = _count(generic, [loop for loop in generic.parallel if loop not in shared])
        matrix, read = max((generic.reads[n] for n in packed), key=lambda pair: len(pair[1].axes))
        return _Product(generic, column, packed, reductions, rows, matrix, read.plain_loops[-1])

    @property
    def is_dot_product(self) -> bool:
        return self.innermost == self.reductions[-1] and all(
            read.plain_loops[-1] == self.innermost
            for read in self.generic.accesses[:-1]
            if self.innermost in read.loops
        )


@dataclass(frozen=True)
class Pack:
    machine: Machine
    #: Whether the factors of the products that it packs are rounded to pairs of bf16.
    rounds: bool = False

    def __call__(self, module: Module) -> None:
        for function in module.functions():
            packer = _Packer(self.machine, Fixed(function), self.rounds)
            rewrite_ops(function, packer.rewrite, within=open_blocks)


def _pays_on_every_call(product: _Product) -> bool:
    depth = _count(product.generic, product.reductions)
    if product.rows < _ROWS_WORTH_PACKING:
        return False
    if product.innermost == product.column:
        return depth * _count(product.generic, [product.column]) > _CACHED_ELEMENTS
    return not product.is_dot_product or depth < _LONG_DOT_PRODUCT


class _Packer:
    def __init__(self, machine: Machine, fixed: Fixed, rounds: bool) -> None:
        self.machine = machine
        self.fixed = fixed
        self.rounds = rounds
        self.splitter = Splitter()

    def rewrite(self, build: Builder, op: Op) -> Value | None:
        product = _Product.of(op)
        if product and self._pays(product) and (width := self._panel_width(product)):
            return self._product(build, product, width)
        return self.splitter.follow(build, op)

    def _pays(self, product: _Product) -> bool:
        """Even a weight that is read once: the arena has huge pages, and a mapped file has not."""
        if product.matrix in self.fixed:
            return product.generic.op.result not in self.fixed
        return _pays_on_every_call(product)

    def _panel_width(self, product: _Product) -> int | None:
        lanes = self.machine.lanes(product.generic.op.result.element)
        widths = [vectors * lanes for vectors in self.machine.tile_widths]
        columns = product.generic.sizes[product.column]
        if columns is None:
            return widths[0]
        if columns < lanes:
            return None
        if columns <= widths[0] and columns % lanes == 0:
            return columns
        fitting = [width for width in widths if columns % width == 0]
        # Two threads share an odd number of panels badly.
        return min(fitting, key=lambda width: columns // width % 2, default=widths[0])

    def _product(self, build: Builder, product: _Product, width: int) -> Value:
        generic, op, column = product.generic, product.generic.op, product.column
        halves: list[Halves] = []
        if self.rounds and (paired := with_pairs(build, generic, product.reductions)):
            generic, halves = Generic(paired[0]), paired[1]
        operands, accesses = list(generic.op.operands), list(generic.accesses)
        axes = {n: accesses[n].plain_loops.index(column) for n in [*product.packed, -1]}
        lengths = {operands[n].shaped.sizes[axis] for n, axis in axes.items()}
        is_exact = all(length is not None and length % width == 0 for length in lengths)
        lane = column if lengths == {width} else generic.loop_count
        outer = [loop for loop in generic.parallel if loop != lane]
        loops = [*outer, *product.reductions, lane]
        for position, axis in axes.items():
            value, access = operands[position], accesses[position]
            access = access if lane == column else with_axis(access, axis, lane)
            order = list(range(len(access.axes)))
            if position in product.packed:
                order.sort(key=[loops.index(min(axis.loops)) for axis in access.axes].__getitem__)
            if not is_exact or (lane != column and _words(value)):
                value = _padded(build, value, axis, width, order)
            elif halves and position in product.packed:  # rounded and packed in one pass
                half = halves[position]
                half = half if lane == column else half.split(build, axis, width)
                value = _reordered(build, half.tensor, half.last_in(order), pair_up)
            else:
                split = split_axis if position in product.packed else self.splitter.start
                value = value if lane == column else split(build, value, axis, width)
                value = value if order == sorted(order) else _reordered(build, value, order)
            operands[position] = value
            accesses[position] = Access(tuple(access.axes[axis] for axis in order))

        new = generic.copy(operands, accesses, lane)
        new.reorder_loops([*new.parallel, *product.reductions])
        result, last = build.add(new.op).result, op.result.shaped.rank - 1
        if not is_exact:
            return _unpadded(build, result, op.operands[-1])
        return result if lane == column else self.splitter.join(build, result, last, op.result)


def _reordered(
    build: Builder,
    value: Value,
    order: list[int],
    move: Callable[[Builder, Value, list[int]], Value] = tensors.transpose,
) -> Value:
    """A weight's axes that stay together move as one, so that equal work is written alike."""
    if tensors.behind_reshapes(value).producer or not value.shaped.is_static:
        return move(build, value, order)
    runs = [[order[0]]]
    for axis in order[1:]:
        runs += [[*runs.pop(), axis]] if axis == runs[-1][-1] + 1 else [[axis]]
    sizes = build.sizes(value)
    if len(runs) < len(order):
        value = tensors.collapse(build, value, sorted(runs))
    value = move(build, value, [sorted(runs).index(run) for run in runs])
    if len(runs) == len(order):
        return value
    runs = runs[: value.shaped.rank]  # pairing removes the last
    groups = [[order.index(axis) for axis in run] for run in runs]
    return tensors.expand(build, value, groups, [sizes[axis] for run in runs for axis in run])


def _padded(build: Builder, value: Value, axis: int, width: int, order: list[int]) -> Value:
    """The last panel repeats the last column, so that it computes nothing that could trap."""
    sizes, element = build.sizes(value), value.element
    columns = sizes[axis]
    last = build.binary("subi", build.index(columns), 1)
    sizes[axis : axis + 1] = [build.ceil_divide(columns, width), width]
    sizes = [sizes[n] for n in order]
    if scalar := filled_with(value):
        return tensors.filled(build, scalar, sizes)
    body = Body(element)
    indices = [body.loop_index(order.index(n)) for n in range(len(sizes))]
    column = body.binary("addi", body.binary("muli", indices[axis], width), indices[axis + 1])
    indices[axis : axis + 2] = [body.binary("minui", column, last)]
    if words := _words(value):  # made here at once, or they would take their memory twice
        values: dict[Value, Value] = {}
        words.inline(body, indices, values)
        block = body.yielding(values[words.op.body.ops[-1].operands[0]])
    else:
        block = body.yielding(body.load(value, *indices))
    return build.add(linalg.generic([], tensors.empty(build, sizes, element), block)).result


def _words(value: Value) -> Generic | None:
    return (
        Generic(value.producer) if value.producer and WORDS in value.producer.attributes else None
    )


def _unpadded(build: Builder, padded: Value, like: Value) -> Value:
    last = like.shaped.rank - 1
    joined = tensors.collapse(build, padded, tensors.splitting(last + 1, last))
    bounds = [(0, size, 1) for size in build.sizes(like)]
    return tensors.extract_slice(build, joined, bounds, like.type)


def _count(generic: Generic, loops: list[int]) -> int:
    return math.prod(typical(generic.sizes[loop]) for loop in loops)
