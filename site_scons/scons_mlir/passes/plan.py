"""Gives every buffer of fixed size a place in one arena, which becomes the first argument.

Buffers whose lives do not overlap share bytes. A buffer sized at run time stays an allocation. It
is freed after its last use or, if it leaves its block, when the next call begins. What setups
keep comes first, at the same place for every entry.
"""

import bisect
import functools
import heapq
import itertools
from collections import defaultdict
from dataclasses import dataclass

from scons_mlir.analysis.host import argument_attributes
from scons_mlir.errors import UserError
from scons_mlir.ir import Block, Builder, Module, Op, Shaped, Value
from scons_mlir.ir.builder import function as make_function
from scons_mlir.ir.rewriting import host_blocks, rewrite_ops
from scons_mlir.passes.hoist import KEPT

_ALIGNMENT = 256
_LOOPS = ("scf.for", "scf.while")
#: Where a buffer starts and ends.
_Span = tuple[int, int]


@dataclass(eq=False)
class _Life:
    buffer: Value
    #: The block of its allocation, or the one that it has been yielded to.
    home: Block | None
    start: int | None = None
    end: int = 0
    last_use: Op | None = None
    escapes: bool = False
    #: A later iteration may still need it when its own allocation comes round again.
    outlives_iteration: bool = False

    @property
    def fits_arena(self) -> bool:
        return self.buffer.shaped.is_static and not self.outlives_iteration

    @property
    def bytes(self) -> int:
        return _padded_bytes(self.buffer.type)


def plan_arena(module: Module) -> None:
    kept, end = {}, 0
    for op in module.ops:
        if KEPT in op.attributes:
            kept[op.symbol] = end
            end += _padded_bytes(op.properties["type"] or "")
    planned = {function: _plan(function, kept, end) for function in module.functions()}
    module.ops = [planned.get(op, op) for op in module.ops if KEPT not in op.attributes]


@functools.lru_cache(maxsize=4096)
def _padded_bytes(type: str) -> int:
    return -(-Shaped.of(type).static_bytes // _ALIGNMENT) * _ALIGNMENT


def _plan(function: Op, kept: dict[str, int], first_free: int) -> Op:
    if len(function.regions[0]) > 1:
        raise UserError(
            f"@{function.symbol} branches with cf ops. Write its control flow with scf."
        )
    liveness = _Liveness()
    liveness.scan(function.body, function)
    lives = [life for life in liveness.lives if life.start is not None]
    offsets, size = _assign_offsets([life for life in lives if life.fits_arena])
    offsets = {buffer: first_free + offset for buffer, offset in offsets.items()}
    for op in function.named("memref.get_global") if kept else ():
        if op.string("name") in kept:
            offsets[op.result] = kept[op.string("name")]
    arena = Value(f"memref<{first_free + size}xi8>")
    freed = defaultdict(list)
    for life in lives:
        if not life.fits_arena and not life.escapes:
            freed[life.last_use].append(life.buffer)

    def place(build: Builder, op: Op) -> Value | list[Value]:
        if op.results and op.results[0] in offsets:
            view = f"memref.view $0[$1][] : {arena.type} to {op.result.type}"
            return build.value(op.result.type, view, arena, build.constant(offsets[op.result]))
        build.ops += [op, *(Op("memref.dealloc", [buffer]) for buffer in freed[op])]
        return op.results

    rewrite_ops(function, place, within=host_blocks)
    attributes = [{}, *argument_attributes(function)]
    function.body.arguments.insert(0, arena)
    return make_function(function.symbol, function.body, attributes)


class _Liveness:
    """A use inside a region counts as a use by the op that holds it in the buffer's own block."""

    def __init__(self) -> None:
        self.lives: list[_Life] = []
        self.points_into: dict[Value, set[_Life]] = {}
        self.clock = itertools.count()

    def scan(self, block: Block, owner: Op, parent: Block | None = None) -> set[_Life]:
        """Returns the buffers of outer blocks that it uses, and its own that leave it."""
        outward: set[_Life] = set()
        for op in block.ops:
            began = next(self.clock)
            used = {life for value in op.operands for life in self.points_into.get(value, ())}
            for inner in op.blocks():
                self.points_into.update(dict.fromkeys(inner.arguments, used))
                used = used | self.scan(inner, op, block)
            if op.name == "memref.alloc":
                self.lives.append(_Life(op.result, block))
                self.points_into[op.result] = {self.lives[-1]}
                continue
            self.points_into.update((v, used) for v in op.results if v.is_memref)
            ended = next(self.clock)
            for life in used:
                if life.home is block:
                    life.start = began if life.start is None else min(life.start, began)
                    life.end, life.last_use = ended, op
                if life.home is block and op is block.ops[-1]:
                    life.home, life.escapes = parent, True
                    life.outlives_iteration |= owner.name in _LOOPS
                if life.home is not block:
                    outward.add(life)
        return outward


def _assign_offsets(lives: list[_Life]) -> tuple[dict[Value, int], int]:
    """In order of birth, each buffer takes the smallest gap between the living that holds it."""
    offsets: dict[Value, int] = {}
    deaths: list[tuple[int, _Span]] = []
    arena, size = _Arena(), 0
    for life in sorted(lives, key=lambda life: (life.start, -life.bytes)):
        while deaths and deaths[0][0] < (life.start or 0):
            arena.free(heapq.heappop(deaths)[1])
        span = arena.take(life.bytes)
        offsets[life.buffer], size = span[0], max(size, span[1])
        heapq.heappush(deaths, (life.end, span))
    return offsets, size


class _Arena:
    def __init__(self) -> None:
        self.living: list[_Span] = [(0, 0)]
        #: Between neighbours in `living`: the length and the start. Sorted.
        self.gaps: list[tuple[int, int]] = []

    def take(self, bytes: int) -> _Span:
        fit = bisect.bisect_left(self.gaps, (bytes, 0))
        start = self.gaps[fit][1] if fit < len(self.gaps) else self.living[-1][1]
        span = start, start + bytes
        place = bisect.bisect_right(self.living, span)
        self._change(place, place, [span])
        return span

    def free(self, span: _Span) -> None:
        place = bisect.bisect_right(self.living, span)
        self._change(place - 1, place, [])

    def _change(self, first: int, end: int, new: list[_Span]) -> None:
        for gap in self._gaps_around(first, end):
            del self.gaps[bisect.bisect_left(self.gaps, gap)]
        self.living[first:end] = new
        for gap in self._gaps_around(first, first + len(new)):
            bisect.insort(self.gaps, gap)

    def _gaps_around(self, first: int, end: int) -> list[tuple[int, int]]:
        pairs = itertools.pairwise(self.living[first - 1 : end + 1])
        return [(right[0] - left[1], left[1]) for left, right in pairs]
