"""What each call of a kernel reads and writes, and in which rows."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from scons_mlir.analysis.generic import Generic
from scons_mlir.analysis.host import RESHAPES, described_arguments, underlying
from scons_mlir.analysis.kernel import TYPICAL_SIZE, Attention, Kernel
from scons_mlir.backends.gpu.product import Product
from scons_mlir.backends.gpu.rows import OPEN_WORK, Rows
from scons_mlir.ir import Op, Value
from scons_mlir.ir.linalg import Access
from scons_mlir.ir.types import Extent

#: About what a block can read again from its processor's cache.
_CACHED = 2**18  # bytes
#: A size that has a limit, as the filled part of a cache does, counts as this share of it.
_USUALLY_FILLED = 1 / 8


class Footprint:
    """What one kernel does to each of its parameters."""

    def __init__(self, function: Op) -> None:
        self.function = function
        self.described = described_arguments(function)
        self.kernel = kernel = Kernel.of(function)
        self.work = kernel.count([*kernel.parallel, *kernel.reductions])
        self.product = Product.of(kernel)
        #: Such a kernel takes all of a block's registers and shared memory.
        self.is_tiled = isinstance(kernel, Attention) or self.product is not None
        self.written = {each.parameter for each in kernel.buffers.values() if each.is_written}
        self.rows: dict[Value, Rows] = {}
        for generic in map(Generic, kernel.ops.values()):
            for value, access in generic.shaped:
                self._note(value, self._rows_in_step(value, access))
            for table in generic.tables:
                self._note(table, Rows())

    def _rows_in_step(self, tensor: Value, access: Access) -> Rows:
        """The leading axes that follow the kernel's leading parallel loops."""
        if any(i.bytes > _CACHED and 0 in self.kernel.reusing(i) for i in self.kernel.inputs[:1]):
            return Rows()  # it is worth more that a tile of several rows reads this input once
        sizes: list[Extent] = []
        for loop, followed in zip(self.kernel.parallel, access.plain_loops, strict=False):
            if not self.kernel.independent or not loop == followed == len(sizes):
                break
            if tensor.shaped.sizes[loop] != self.kernel.sizes[loop]:
                break
            sizes.append(self.kernel.sizes[loop])
        return Rows.of(sizes)

    def _note(self, tensor: Value, rows: Rows) -> None:
        if buffer := self.kernel.buffers.get(tensor):
            self.rows[buffer.parameter] = self.rows.get(buffer.parameter, rows) & rows


@dataclass(frozen=True)
class Use:
    #: None where only run time knows which buffer it is.
    buffer: Hashable | None
    writes: bool
    #: The n-th piece of the kernel's work touches only the n-th piece of the buffer.
    rows: Rows
    #: Whether the operand is all of the buffer.
    is_whole: bool


class Call:
    def __init__(self, op: Op, footprint: Footprint, arguments: set[Value]) -> None:
        self.op, self.footprint = op, footprint
        #: For each operand, the kernel's parameters that it fills.
        self.parameters = list(_by_operand(op.operands, footprint.function.body.arguments))
        self.uses: dict[int, Use] = {}
        for position, value in enumerate(op.operands):
            if value.is_memref:
                parameter, whole = self.parameters[position][0], _whole_rows(value)
                rows = footprint.rows.get(parameter, Rows()) & (whole or Rows())
                buffer, writes = buffer_of(value, arguments), parameter in footprint.written
                self.uses[position] = Use(buffer, writes, rows, whole is not None)
        self.touched = {use.buffer for use in self.uses.values()}
        self.written = {use.buffer for use in self.uses.values() if use.writes}
        #: The buffers that its launch reads first, for sizes and scalars.
        self.consulted: set[Hashable] = set()
        #: Its points, if whatever is left to run time makes its rows longer.
        self.long_work = footprint.work

    def estimate_open_sizes(self, reserved: Mapping[Op, Value]) -> None:
        """`reserved` has a buffer of the greatest size for some allocations."""
        open_loops = self.footprint.kernel.sizes.count(None)
        if not open_loops:
            return
        self.long_work = max(self.footprint.work, OPEN_WORK)
        for position in self.uses if open_loops == 1 else ():
            view = self.op.operands[position]
            root = underlying(view)
            root = reserved.get(root.producer, root) if root.producer else root
            part, whole = view.shaped, root.shaped
            if whole.is_static and whole.static_bytes and not part.is_static:
                size = _USUALLY_FILLED * whole.static_bytes / part.static_bytes
                self.long_work = min(self.long_work, int(self.footprint.work * size / TYPICAL_SIZE))

    def rows_shared_with(self, other: Call) -> Rows | None:
        """None if their order does not matter."""
        if self.written.isdisjoint(other.touched) and other.written.isdisjoint(self.touched):
            return None
        cuts = [
            ours.rows & theirs.rows
            for ours in self.uses.values()
            for theirs in other.uses.values()
            if ours.buffer == theirs.buffer and (ours.writes or theirs.writes)
        ]
        return Rows.common(cuts)


def written_by(calls: Sequence[Call]) -> set[Hashable]:
    return {buffer for call in calls for buffer in call.written}


def buffer_of(view: Value, arguments: set[Value]) -> Hashable | None:
    root = underlying(view)
    if named := root.made_by("memref.get_global"):
        return named.properties["name"]
    return root if root in arguments or root.made_by("memref.alloc") else None


def _by_operand(operands: Sequence[Value], parameters: Sequence[Value]) -> Iterator[list[Value]]:
    rest = iter(parameters)
    for value in operands:
        yield [next(rest) for _ in range(1 + (value.shaped.open_extents if value.is_memref else 0))]


def _whole_rows(view: Value) -> Rows | None:
    """The finest cut that means the same in a view and in its buffer, if it is all of that."""
    shaped, root = view.shaped, underlying(view).shaped
    if root.layout is not None:
        return None
    if shaped.is_static and root.is_static:
        same = shaped.at_offset(0).layout is None and shaped.static_bytes == root.static_bytes
        return Rows.of(shaped.sizes) if same else None
    cuts = {Rows.of(shaped.sizes)}
    while reshape := view.made_by(*RESHAPES):
        view = reshape.operands[0]
        cuts.add(Rows.of(view.shaped.sizes))
    if view is not underlying(view):
        return None
    return cuts.pop() if len(cuts) == 1 else Rows((math.gcd(*(cut.factors[0] for cut in cuts)),))
