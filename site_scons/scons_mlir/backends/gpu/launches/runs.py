"""Decides which neighbouring calls become one launch.

A launch costs about as much as a block's pass over some ten thousand elements. So kernels that
exchange rows share one if there are rows for all of a GPU, or if each row is about that short.
"""

import operator
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field

from scons_mlir.backends.gpu.launches.calls import Call, written_by
from scons_mlir.backends.gpu.rows import MANY_BLOCKS, Rows
from scons_mlir.ir import Op, Value

#: In points of a kernel's loops: the most for one block of few, and the least for a block at all.
_SHORT_ROW, _WORTH_A_BLOCK = 2**15, 2**7
#: The most that every block of a launch may repeat, in points and in bytes of results.
_REPEATED_WORK, _REPEATED_BYTES = 2**14, 2**15 + 2**10
#: A product with this many results fills a GPU alone.
_FILLING_RESULT = 2**21
#: Each launch compiles its own copy of its kernels.
_MOST_CALLS = 8
#: Of 8 bytes each. Older drivers take 4 KiB.
_MOST_PARAMETERS = 512


@dataclass(eq=False)
class Chain:
    calls: list[Call]
    #: None while it is one call.
    rows: Rows | None = None

    @property
    def row_work(self) -> int:
        rows = self.rows or Rows()
        is_open = len(rows.factors) > 1
        return max(c.footprint.work if is_open else c.long_work for c in self.calls) // rows.typical

    @property
    def is_worthwhile(self) -> bool:
        if self.rows is None:
            return True
        if len(self.rows.factors) > 1:  # then a block takes one row, and there may be few
            return _WORTH_A_BLOCK <= self.row_work <= 4 * _SHORT_ROW
        return self.rows.typical >= MANY_BLOCKS or self.row_work <= _SHORT_ROW


@dataclass(eq=False)
class Run:
    calls: list[Call] = field(default_factory=list)
    chains: list[Chain] = field(default_factory=list)
    #: Before the chains, in every block.
    repeated: list[Call] = field(default_factory=list)

    def take(self, call: Call, joins_tiles: bool) -> bool:
        calls = [*self.calls, call]
        are_alike = _are_untiled(calls) or (joins_tiles and _are_projections(calls))
        if self.calls and not (are_alike and _may_share(calls)):
            return False
        cuts = {other: cut for other in self.calls if (cut := call.rows_shared_with(other))}
        joined = [chain for chain in self.chains if not cuts.keys().isdisjoint(chain.calls)]
        earlier = [other for other in self.calls if any(other in chain.calls for chain in joined)]
        rows = [*cuts.values(), *(chain.rows for chain in joined if chain.rows)]
        chain = Chain([*earlier, call], _coarsened(Rows.common(rows), call) if rows else None)
        if not chain.is_worthwhile:
            return False
        self.calls.append(call)
        self.chains = [*(other for other in self.chains if other not in joined), chain]
        return True


def form_runs(
    calls: Sequence[Call], callers: Callable[[Hashable], set[Op] | None], joins_tiles: bool
) -> list[Run]:
    """`callers` gives the calls that use a buffer, or None if anything else does too."""
    runs: list[Run] = []
    for run in _greedy_runs(calls, joins_tiles):
        if runs and _can_repeat(runs[-1], run, callers):
            run.repeated = runs.pop().calls
        runs.append(run)
    return runs


def _greedy_runs(calls: Sequence[Call], joins_tiles: bool) -> list[Run]:
    runs: list[Run] = []
    for call in calls:
        if not (runs and runs[-1].take(call, joins_tiles)):
            runs.append(Run())
            runs[-1].take(call, joins_tiles)
    return runs


def _coarsened(rows: Rows, call: Call) -> Rows:
    """Without the axes sized at run time, if their rows are too short for a block each."""
    while len(rows.factors) > 1 and call.footprint.work // rows.typical < _WORTH_A_BLOCK:
        rows = Rows(rows.factors[:-1]) if rows.factors[-1] == 1 else Rows((*rows.factors[:-1], 1))
    return rows


def _are_untiled(calls: Sequence[Call]) -> bool:
    return not any(call.footprint.is_tiled for call in calls)


def _are_projections(calls: Sequence[Call]) -> bool:
    """Independent products of one input, which gain more from a launch than from splitting K."""
    products = [call.footprint.product for call in calls if call.footprint.product]
    if len(products) < len(calls) or not set.intersection(*(call.touched for call in calls)):
        return False
    kernels = [product.kernel for product in products]
    if any(kernel.label != "matmul" or None in kernel.sizes for kernel in kernels):
        return False
    rows, columns, depths = (
        [each.kernel.count(each.loops[n]) for each in products] for n in (1, 2, 3)
    )
    is_few = max(map(operator.mul, rows, columns)) < _FILLING_RESULT
    are_apart = not any(calls[-1].rows_shared_with(other) for other in calls[:-1])
    return is_few and are_apart and max(depths) <= 2 * sum(columns)


def _may_share(calls: Sequence[Call]) -> bool:
    if len(calls) > _MOST_CALLS or any(None in call.touched for call in calls):
        return False
    if sum(len(call.footprint.function.body.arguments) for call in calls) > _MOST_PARAMETERS:
        return False
    return written_by(calls).isdisjoint(buffer for call in calls for buffer in call.consulted)


def _can_repeat(first: Run, second: Run, callers: Callable[[Hashable], set[Op] | None]) -> bool:
    """Whether a small run's results are for the next run alone, and fit in shared memory."""
    calls = [*first.calls, *second.calls]
    if first.repeated or not _are_untiled(calls) or not _may_share(calls):
        return False
    written_later = written_by(second.calls)
    for call in first.calls:
        is_small = call.footprint.work <= _REPEATED_WORK and None not in call.footprint.kernel.sizes
        if not is_small or call.touched & written_later:
            return False
    bytes = 0
    for buffer in written_by(first.calls):
        users = callers(buffer)
        uses = (use for call in calls for use in call.uses.values() if use.buffer == buffer)
        if not isinstance(buffer, Value) or users is None or not users <= {c.op for c in calls}:
            return False
        if not buffer.shaped.is_static or not all(use.is_whole for use in uses):
            return False
        bytes += buffer.shaped.static_bytes
    return bytes <= _REPEATED_BYTES
