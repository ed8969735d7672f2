"""Spreads a kernel over threads, so that neighbouring threads read neighbouring bytes.

The figures come from how the hardware works, not from timings: a warp's load is served in sectors
of 32 bytes and lines of 128, and a large GPU needs megabytes in flight to be kept busy.
"""

import math
from pathlib import Path

from scons_mlir.analysis.kernel import WIDEST_LOAD, Kernel, Map, Reduce, Walk, power_of_two_below
from scons_mlir.backends.cuda.code import WARP
from scons_mlir.backends.gpu.rows import OPEN_WORK, Member, Rows
from scons_mlir.backends.scheduling import Schedule
from scons_mlir.ir.types import is_float

SCHEDULES = Path(__file__).with_name("schedules")
_SECTOR, _LINE = 32, 128  # bytes
#: With eight loads each, enough for the fastest memory. Twice as many still run at the same time.
_ENOUGH_THREADS = 48 * 1024
_LARGEST_TEAM = 256  # threads
#: For one thread, which holds them in registers.
_BYTES_IN_FLIGHT, _MOST_UNROLLED = 192, 16
_SHORTEST_SHARED_ROW = 8
#: Below this many elements, wide loads only make the code longer.
_WORTH_WIDE_LOADS = 256
#: The loads that a lane may have before it gets help from its warp, its block and other blocks.
_LOADS_IN_A_WARP, _LOADS_IN_A_BLOCK, _LOADS_ALONE = 8, 16, 32


class Spread:
    """Each of `elements` and `reduction` may be asked once."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.member = Member.of(kernel.function)
        self.rows = self.member.rows if self.member else None
        self.tile = [1] * len(kernel.parallel)
        walks = map(kernel.walk, range(len(kernel.main.accesses)))
        #: The main op's buffers, the largest first.
        self.walks = [walk for walk in walks if walk and walk.loops]
        self.walks.sort(key=lambda walk: -kernel.count(list(walk.loops)) * walk.width)
        self.gathers = bool(kernel.main.tables)
        self._has_fixed_result = all(kernel.sizes[loop] is not None for loop in kernel.parallel)
        self._may_split = self._has_fixed_result and not self.rows

    def elements(self) -> Schedule:
        """A thread for a few neighbouring results."""
        kernel = self.kernel
        if isinstance(kernel, Map) and kernel.count(kernel.parallel) >= _WORTH_WIDE_LOADS:
            last = kernel.parallel[-1]
            self._widen(last, self._widest_load(last))
            for walk in self.walks if self.tile[last] == 1 else ():
                along = next((n for n in kernel.parallel if walk.stride(n) == 1), last)
                if along != last and walk.stride(last) != 0:  # a transposition: use whole sectors
                    self._widen(along, _SECTOR // walk.width)
                    break
        elif isinstance(kernel, Reduce) and kernel.count(kernel.parallel) >= _ENOUGH_THREADS:
            for input in kernel.inputs[:2]:  # a product whose sums must keep their order
                self._share(input)
        tiles = [[*self.tile[:-1], n] for n in (1, 2, 4, 8)] if self.tile else []
        return Schedule(SCHEDULES / "elements.mlir", {"tile": self.tile}, {"tile": tiles})

    def reduction(self) -> Schedule:
        kernel = self.kernel
        if (groups := self._groups_of_weights()) is not None:
            return self._along_groups(groups)
        along = [n for n in kernel.reductions if self.walks and self.walks[0].stride(n) == 1]
        if along and kernel.size(along[-1]) >= _SHORTEST_SHARED_ROW:
            return self._along_rows(along[-1])
        return self._down_columns(max(kernel.reductions, key=kernel.size))

    def _along_rows(self, loop: int) -> Schedule:
        """The lanes are neighbours. A tile of several rows reads what they share once."""
        kernel, step = self.kernel, self._widest_load(loop)
        first, *others = kernel.inputs
        self._share(first)
        enough = (4 if max(self.tile, default=1) == 1 else 0.25) * _ENOUGH_THREADS
        if others and self._points * WARP >= enough:
            self._share(others[0])
        # A block that has many rows to get through takes more of them at a time.
        is_crowded = self.rows and self._points // self.rows.typical > WARP
        together = 2 * _SECTOR if is_crowded else _LINE
        lanes = min(together // (step * self.walks[0].width), kernel.size(loop) // step, WARP)
        return self._lanes(loop, step, power_of_two_below(lanes), across=1)

    def _groups_of_weights(self) -> int | None:
        """The loop over the runs of quantised weights that share a scale, if a load takes one."""
        if len(self.walks) < 3 or is_float(self.walks[0].buffer.element):
            return None
        weights, *others = self.walks
        scaled = {loop for walk in others if walk.loops < weights.loops for loop in walk.loops}
        for loop in self.kernel.reductions[:-1]:
            if loop in scaled and 1 < (weights.stride(loop) or 0) * weights.width <= WIDEST_LOAD:
                return loop
        return None

    def _along_groups(self, loop: int) -> Schedule:
        """Each lane takes whole groups, so a warp reads neighbouring bytes and each scale once."""
        kernel = self.kernel
        for other in [n for n in kernel.parallel if n in self.walks[0].loops][-1:]:
            if self._points * WARP >= _ENOUGH_THREADS:  # these rows share the other factor
                self._widen(other, kernel.divisor(other, 4))
        self._share(self.walks[0])
        return self._lanes(loop, 1, power_of_two_below(min(kernel.size(loop), WARP)), across=1)

    def _down_columns(self, loop: int) -> Schedule:
        """Neighbouring threads take neighbouring results, and only few results need lanes."""
        kernel, across = self.kernel, 1
        if kernel.parallel:
            last = kernel.parallel[-1]
            if kernel.size(last) >= WARP:
                self._widen(last, self._widest_load(last))
            if kernel.reusing(kernel.inputs[0])[-1:] != [last]:
                self._share(kernel.inputs[0])
            width = self.walks[0].width if self.walks else 4
            line = max(_LINE // (self.tile[last] * width), 1)
            across = min(power_of_two_below(2 * kernel.size(last) // self.tile[last] - 1), WARP)
            across = across if self.rows else min(across, line)
        return self._lanes(loop, 1, 1, across)

    def _lanes(self, loop: int, step: int, lanes: int, across: int) -> Schedule:
        kernel = self.kernel
        steps = max(kernel.size(loop) // step, 1)
        if kernel.sizes[loop] is None and self._has_fixed_result:  # only this size can be large
            steps = max(OPEN_WORK // kernel.count(kernel.parallel), steps)
        others = kernel.count([other for other in kernel.reductions if other != loop])
        lanes, blocks = self._team(steps, steps * others, lanes, across)
        each, together = steps // (lanes * blocks), self._steps_in_flight(step)
        parameters = {
            "tile": self.tile,
            "steps": self._steps(loop, step),
            "lanes": lanes,
            "across": across,
            "blocks": blocks,
            "unroll": 0 if others > 1 else each if 2 * each < 3 * together else together,
        }
        widths = [kernel.divisor(n, most) for n in kernel.parallel[-1:] for most in (1, 2, 4, 8)]
        choices: dict[str, list[object]] = {
            "lanes": [n for n in (2 * lanes, lanes // 2, 4 * lanes) if 0 < n * across <= 1024],
            "blocks": [2 * blocks, max(blocks // 2, 1), 4 * blocks] if self._may_split else [],
            "unroll": [4, 8, 16, 2],
            "tile": [[*self.tile[:-1], width] for width in dict.fromkeys(widths)],
            "steps": [self._steps(loop, n) for n in (2 * step, max(step // 2, 1))],
        }
        return Schedule(SCHEDULES / "lanes.mlir", parameters, choices)

    def _team(self, steps: int, loads: int, lanes: int, across: int) -> tuple[int, int]:
        """A tile's lanes and blocks. They double while the GPU has room and the lanes have work."""
        largest, wanted = _LARGEST_TEAM, _ENOUGH_THREADS
        if self.member and self.rows:
            largest = self.member.threads
            wanted = min(self.rows.typical * largest, wanted)

        def needs_help(threads: int, loads_each: int) -> bool:
            has_work = 2 * threads <= steps and loads > threads * loads_each
            return has_work and self._points * threads < wanted

        while lanes * across < largest:
            is_cheap = lanes * across < WARP or self.rows  # that has its block anyway
            if not needs_help(lanes, _LOADS_IN_A_WARP if is_cheap else _LOADS_IN_A_BLOCK):
                break
            lanes *= 2
        blocks = 1
        if self._may_split and needs_help(lanes, _LOADS_ALONE):
            while needs_help(lanes * blocks, _LOADS_IN_A_BLOCK):
                blocks *= 2
        return lanes, blocks

    def _steps_in_flight(self, step: int) -> int:
        tile = dict(enumerate(self.tile))
        tiles = (math.prod(tile.get(n, 1) for n in walk.loops) * walk.width for walk in self.walks)
        bytes = step * sum(tiles)
        return min(power_of_two_below(_BYTES_IN_FLIGHT // max(bytes, 1)), _MOST_UNROLLED)

    def _steps(self, shared: int, step: int) -> list[int]:
        """The shared loop becomes the outermost, and the tile's own loops go inside later ones."""
        return [step if loop == shared else int(loop > shared) for loop in self.kernel.reductions]

    @property
    def _points(self) -> int:
        return max(self.kernel.count(self.kernel.parallel) // math.prod(self.tile), 1)

    def _widen(self, loop: int, size: int) -> None:
        """Unless that would cost the launch its rows, or size an accumulator at run time."""
        kernel = self.kernel
        if kernel.reductions:
            size = math.gcd(size, kernel.sizes[loop] or 1)
        tile = [size if n == loop else old for n, old in enumerate(self.tile)]
        allowed = Rows.within_tiles(kernel.sizes[: len(tile)], tile)
        if 1 < size <= kernel.size(loop) and (not self.rows or self.rows.survives(allowed)):
            self.tile = tile

    def _share(self, input: Walk) -> None:
        """Lets a few results take each element that is read of it."""
        for loop in self.kernel.reusing(input)[-1:]:
            self._widen(loop, self.kernel.divisor(loop, 4))

    def _widest_load(self, loop: int) -> int:
        """In elements. With more, some operand's neighbouring threads would leave gaps."""
        moving = [walk for walk in self.walks if walk.stride(loop) != 0]
        if self.gathers or not moving or any(walk.stride(loop) != 1 for walk in moving):
            return 1
        widest = min(walk.widest_load([loop]) for walk in moving)
        return min(widest, power_of_two_below(self.kernel.size(loop)))
