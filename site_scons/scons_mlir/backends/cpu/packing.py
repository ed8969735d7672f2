"""Packs the second operand of a matrix product or a convolution into panels.

A panel holds as many columns as a register tile has, in the order in which the reduction reads
them, and in their stored type. The loop over columns becomes one over panels and one within a
panel, also in the ops that start and finish the product, so that they still form one kernel.
"""

import math
from dataclasses import dataclass

from scons_mlir.backends.cpu.machine import Machine
from scons_mlir.backends.cpu.vectors import is_vectorisable
from scons_mlir.ir import Block, Builder, Module, Op, Shaped, Value, generic, linalg, tensors
from scons_mlir.ir.linalg import Access
from scons_mlir.program.hoist import Fixed
from scons_mlir.program.host import rewrite_ops
from scons_mlir.program.kernel import TYPICAL_SIZE

#: Packing on every call pays only if this many rows read the result.
_ROWS_WORTH_PACKING = 32
#: A dot product this long repays the sum of its lanes, and needs no packing.
_LONG_DOT_PRODUCT = 256
#: Rows of an operand with no more elements than this stay in the cache, however far apart.
_CACHED_ELEMENTS = 2**16


@dataclass(frozen=True)
class _Product:
    op: Op
    #: The loop along the result's last axis.
    column: int
    #: The positions of the inputs that vary by column.
    packed: list[int]
    #: Its reduction loops, in the order in which the other input lies in memory.
    reductions: list[int]
    rows: int

    @staticmethod
    def of(op: Op) -> "_Product | None":
        if op.name != linalg.GENERIC or len(op.results) != 1 or not is_vectorisable(op):
            return None
        *reads, write = linalg.accesses(op)
        reductions = linalg.reduction_loops(op)
        if not (reductions and write.axes and write.is_permutation_of(linalg.parallel_loops(op))):
            return None
        column = max(Access(write.axes[-1:]).loops)
        packed = [n for n, read in enumerate(reads) if column in read.loops]
        left = [read for read in reads if column not in read.loops and read.loops & {*reductions}]
        simple = all(reads[n].is_permutation_of(list(reads[n].loops)) for n in packed)
        if not (left and packed and simple) or any(o.name == "linalg.index" for o in op.walk()):
            return None
        order = [loop for axis in left[0].axes for loop in sorted(Access((axis,)).loops)]
        reductions.sort(key=lambda loop: order.index(loop) if loop in order else -1)
        shared = {loop for n in packed for loop in reads[n].loops}
        rows = _count(op, [loop for loop in linalg.parallel_loops(op) if loop not in shared])
        return _Product(op, column, packed, reductions, rows)

    @property
    def matrix(self) -> Value:
        return self.op.operands[self._largest]

    @property
    def contiguous(self) -> int | None:
        return linalg.accesses(self.op)[self._largest].plain_loops[-1]

    @property
    def is_dot_product(self) -> bool:
        return self.contiguous == self.reductions[-1] and all(
            read.plain_loops[-1] == self.contiguous
            for read in linalg.accesses(self.op)[:-1]
            if self.contiguous in read.loops
        )

    @property
    def _largest(self) -> int:
        return max(self.packed, key=lambda n: len(linalg.accesses(self.op)[n].axes))


@dataclass(frozen=True)
class Pack:
    machine: Machine

    def __call__(self, module: Module) -> None:
        numbers: dict[object, int] = {}
        functions = {function: Fixed(function, numbers) for function in module.functions()}
        products = {
            op: (product, fixed)
            for function, fixed in functions.items()
            for op in function.walk()
            if (product := _Product.of(op))
        }

        def weight(product: _Product, fixed: Fixed) -> int | None:
            return fixed.number.get(tensors.behind_reshapes(product.matrix))

        # Once a weight is packed every product reads that copy, so that only one is in memory.
        wanted = {
            weight(product, fixed)
            for product, fixed in products.values()
            if product.rows > 1 or not product.is_dot_product
        } - {None}
        chosen = {
            op: product
            for op, (product, fixed) in products.items()
            if weight(product, fixed) in wanted or _pays_on_every_call(product)
        }
        for function in functions:
            rewrite_ops(function, _Packer(self.machine, chosen).rewrite)


def _pays_on_every_call(product: _Product) -> bool:
    depth = _count(product.op, product.reductions)
    if product.rows < _ROWS_WORTH_PACKING:
        return False
    if product.contiguous == product.column:
        return depth * _count(product.op, [product.column]) > _CACHED_ELEMENTS
    return not product.is_dot_product or depth < _LONG_DOT_PRODUCT


class _Packer:
    def __init__(self, machine: Machine, chosen: dict[Op, _Product]) -> None:
        self.machine = machine
        self.chosen = chosen
        #: For a product's result: the same with its last axis in panels.
        self.in_panels: dict[Value, Value] = {}

    def rewrite(self, build: Builder, op: Op) -> Value | None:
        if op in self.chosen and (width := self._panel_width(self.chosen[op])):
            return self._product(build, self.chosen[op], width)
        for value, read in zip(op.operands, linalg.accesses(op), strict=True) if _maps(op) else ():
            if value in self.in_panels and read.is_permutation_of(linalg.parallel_loops(op)):
                loop = max(Access(read.axes[-1:]).loops)
                width = Shaped.of(self.in_panels[value].type).sizes[-1] or 0
                if _can_split(op, loop):
                    return _joined(build, self._split(build, op, loop, width), op, loop)
        build.add(op)
        return None

    def _panel_width(self, product: _Product) -> int | None:
        lanes = self.machine.lanes(Shaped.of(product.op.result.type).element)
        widths = [vectors * lanes for vectors in self.machine.tile_widths]
        columns = linalg.loop_sizes(product.op)[product.column]
        if columns is None:
            return widths[0]
        if columns < lanes:
            return None
        fitting = (width for width in widths if columns % width == 0)
        return (
            columns if columns <= widths[0] and columns % lanes == 0 else next(fitting, widths[0])
        )

    def _product(self, build: Builder, product: _Product, width: int) -> Value:
        op, column = product.op, product.column
        columns = linalg.loop_sizes(op)[column]
        lane = column if columns == width else linalg.loop_count(op)
        is_exact = columns is not None and columns % width == 0
        loops = [*linalg.parallel_loops(op), *product.reductions, lane]
        operands, accesses = list(op.operands), list(linalg.accesses(op))
        for position in [*product.packed, len(operands) - 1]:
            value, access = operands[position], accesses[position]
            if lane != column:
                axis = access.plain_loops.index(column)
                split = self._start if position not in product.packed else _split_axis
                value = (split if is_exact else _padded)(build, value, axis, width)
                access = _with_lane(access, axis, lane)
            if position in product.packed:
                order = sorted(
                    range(len(access.axes)),
                    key=lambda axis: _last_index(loops, access.plain_loops[axis]),
                )
                value = _reordered(build, value, order)
                access = Access(tuple(access.axes[axis] for axis in order))
            operands[position], accesses[position] = value, access

        new = _with_loop(op, lane, operands, accesses)
        generic.reorder_loops(new, [*linalg.parallel_loops(new), *product.reductions])
        build.add(new)
        if lane == column:
            return new.result
        if is_exact:
            self.in_panels[op.result] = new.result
            return _joined(build, new, op, column)
        return _unpadded(build, new.result, op.operands[-1])

    def _start(self, build: Builder, start: Value, axis: int, width: int) -> Value:
        op = start.producer
        if op and _maps(op):
            loop = max(Access(linalg.accesses(op)[-1].axes[axis : axis + 1]).loops)
            if _can_split(op, loop):
                return self._split(build, op, loop, width).result
        return _split_axis(build, start, axis, width)

    def _split(self, build: Builder, op: Op, loop: int, width: int) -> Op:
        lane = linalg.loop_count(op)
        operands, accesses = list(op.operands), list(linalg.accesses(op))
        for position, (value, access) in enumerate(zip(operands, accesses, strict=True)):
            if loop in access.loops:
                axis = access.plain_loops.index(loop)
                known = self.in_panels.get(value) if axis == len(access.axes) - 1 else None
                if not known or Shaped.of(known.type).sizes[-1] != width:
                    known = _split_axis(build, value, axis, width)
                operands[position], accesses[position] = known, _with_lane(access, axis, lane)
        new = _with_loop(op, lane, operands, accesses)

        def index_in_panels(inner: Builder, index: Op) -> Value | None:
            if index.name != "linalg.index" or linalg.index_loop(index) != loop:
                inner.add(index)
                return None
            first = inner.binary("muli", inner.loop_index(loop), width)
            return inner.binary("addi", first, inner.loop_index(lane))

        rewrite_ops(new, index_in_panels)
        return build.add(new)


def _maps(op: Op) -> bool:
    return linalg.is_map(op) and len(op.results) == 1


def _can_split(op: Op, loop: int) -> bool:
    for value, access in zip(op.operands, linalg.accesses(op), strict=True):
        axes = [n for n, axis in enumerate(access.axes) if loop in Access((axis,)).loops]
        if axes and (len(axes) > 1 or access.plain_loops[axes[0]] != loop):
            return False
        if axes and Shaped.of(value.type).sizes[axes[0]] is None:
            return False
    return True


def _with_loop(op: Op, lane: int, operands: list[Value], accesses: list[Access]) -> Op:
    new = tensors.with_operands(op, operands, accesses)
    reductions = linalg.reduction_loops(op)
    loops = range(max(linalg.loop_count(op), lane + 1))
    generic.set_iterators(new, ["reduction" if n in reductions else "parallel" for n in loops])
    generic.set_accesses(new, accesses)
    return new


def _with_lane(access: Access, axis: int, lane: int) -> Access:
    return Access((*access.axes[: axis + 1], f"d{lane}", *access.axes[axis + 1 :]))


def _split_axis(build: Builder, value: Value, axis: int, width: int) -> Value:
    sizes = build.sizes(value)
    whole = sizes[axis]
    sizes[axis : axis + 1] = [_panels(build, whole, width), width]
    return tensors.expand(build, value, tensors.splitting(len(sizes) - 1, axis), sizes)


def _joined(build: Builder, split: Op, original: Op, loop: int) -> Value:
    write = linalg.accesses(original)[-1]
    groups = tensors.splitting(len(write.axes), write.plain_loops.index(loop))
    return tensors.collapse(build, split.result, groups, original.result.type)


def _padded(build: Builder, value: Value, axis: int, width: int) -> Value:
    """The last panel repeats the last column, so that it computes nothing that could trap."""
    sizes, element = build.sizes(value), Shaped.of(value.type).element
    last = build.binary("subi", build.index(sizes[axis]), 1)
    sizes[axis : axis + 1] = [_panels(build, sizes[axis], width), width]
    if scalar := tensors.filled_with(value):
        return tensors.filled(build, scalar, sizes)
    body = Block([Value(element)])
    inner = Builder(body.ops)
    indices = [inner.loop_index(loop) for loop in range(len(sizes))]
    column = inner.binary("addi", inner.binary("muli", indices[axis], width), indices[axis + 1])
    indices[axis : axis + 2] = [inner.binary("minui", column, last)]
    inner.add(Op("linalg.yield", [inner.extract(value, indices)]))
    return build.add(generic.elementwise([], tensors.empty(build, sizes, element), body)).result


def _unpadded(build: Builder, padded: Value, like: Value) -> Value:
    *outer, panels, width = build.sizes(padded)
    assert isinstance(width, int)
    columns = panels * width if isinstance(panels, int) else panels
    type = tensors.tensor_type([*outer, columns], Shaped.of(like.type).element)
    joined = tensors.collapse(build, padded, tensors.splitting(len(outer) + 1, len(outer)), type)
    bounds = [(0, size, 1) for size in build.sizes(like)]
    return tensors.extract_slice(build, joined, bounds, like.type)


def _reordered(build: Builder, value: Value, order: list[int]) -> Value:
    if order == sorted(order):
        return value
    if not (gather := value.made_by(linalg.GENERIC)) or gather not in build.ops[-1:]:
        return tensors.transpose(build, value, order)
    # What has just been padded is written in the new order straight away.
    sizes = build.sizes(gather.operands[-1])
    element = Shaped.of(value.type).element
    destination = tensors.empty(build, [sizes[axis] for axis in order], element)
    write = Access(tuple(f"d{axis}" for axis in order))
    return build.add(tensors.with_operands(gather, [destination], [write])).result


def _panels(build: Builder, columns: tensors.Index, width: int) -> tensors.Index:
    if isinstance(columns, int):
        return -(-columns // width)
    return build.binary("divui", build.binary("addi", columns, width - 1), width)


def _last_index(loops: list[int], loop: int | None) -> int:
    return max(position for position, other in enumerate(loops) if other == loop)


def _count(op: Op, loops: list[int]) -> int:
    sizes = linalg.loop_sizes(op)
    return math.prod(TYPICAL_SIZE if sizes[n] is None else sizes[n] or 0 for n in loops)
