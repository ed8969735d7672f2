"""Picks a kernel's schedule, so that neighbouring threads read neighbouring bytes."""

from pathlib import Path

from scons_mlir.backends.scheduling import Schedule, plain
from scons_mlir.program.kernel import WIDEST_LOAD, Kernel

WARP = 32
_LANES = Path(__file__).with_name("schedules") / "lanes.mlir"
_BLOCK_PER_ROW = 256  # threads
_CACHE_LINE = 128  # bytes
_SHORTEST_SHARED_ROW = 16
#: With fewer results than this, a thread for each leaves most of a GPU idle.
_FEW_RESULTS = 1024
_LONG_ROW = 8192


def pick_schedule(kernel: Kernel) -> Schedule:
    if not kernel.combiner or not kernel.inputs:
        return plain(kernel)
    largest = kernel.inputs[0]
    loop = largest.contiguous
    if loop is not None and loop in kernel.reductions and kernel.size(loop) >= _SHORTEST_SHARED_ROW:
        widest = min(WIDEST_LOAD // largest.width, kernel.size(loop) // _SHORTEST_SHARED_ROW)
        steps = (step for step in (16, 8, 4, 2) if step <= widest)
        return _lanes(kernel, loop, next((n for n in steps if kernel.divisor(loop, n) == n), 1))
    longest = max(kernel.reductions, key=kernel.size)
    if kernel.count(kernel.parallel) < WARP and kernel.size(longest) >= _SHORTEST_SHARED_ROW:
        return _lanes(kernel, longest, 1)
    return plain(kernel)


def _lanes(kernel: Kernel, loop: int, step: int) -> Schedule:
    """A group of threads shares each row. Several rows of M reuse what they read of B."""
    tile = [1] * len(kernel.parallel)
    for reusing in kernel.reusing(kernel.inputs[0])[-1:]:
        tile[reusing] = kernel.divisor(reusing, 4)
    results = kernel.count(kernel.parallel)
    if results < _FEW_RESULTS and kernel.size(loop) >= _LONG_ROW:
        lanes = _BLOCK_PER_ROW
    elif max(tile, default=1) > 1 and results >= _FEW_RESULTS:
        lanes = min(_CACHE_LINE // (step * kernel.inputs[0].width), WARP)  # fewer shuffles
    else:
        lanes = WARP
    steps = [step if reduction == loop else 0 for reduction in kernel.reductions]
    return Schedule(_LANES, {"tile": tile, "steps": steps, "lanes": lanes})
