"""Picks a kernel's schedule from its loops. The device is not known, so tiles are modest."""

from pathlib import Path

from scons_mlir.analysis.kernel import Kernel, Reduce
from scons_mlir.backends.kokkos.emitter.threads import can_reduce
from scons_mlir.backends.scheduling import Schedule, plain
from scons_mlir.kernels.machine import Machine

SCHEDULES = Path(__file__).with_name("schedules")
MACHINE = Machine(vector_bytes=32)

#: The fewest terms that are worth sharing: a warp's width.
_LONG_REDUCTION = 32
#: A tile's rows, the best first.
_HEIGHTS = (4, 5, 3, 7)


def pick_schedule(kernel: Kernel) -> Schedule:
    if not isinstance(kernel, Reduce):
        return plain(kernel)
    if _suits_teams(kernel):
        return Schedule(SCHEDULES / "teams.mlir")
    if not kernel.parallel:
        return plain(kernel)
    tile, last = [1] * len(kernel.parallel), kernel.parallel[-1]
    width = 2 * MACHINE.lanes(kernel.main.outputs[0].element)
    fits = kernel.sizes[last] is not None and kernel.size(last) <= width * 3 // 2
    tile[last] = max(kernel.size(last), 1) if fits else width
    by_column = [input for input in kernel.inputs if last in input.loops]
    for loop in kernel.reusing(by_column[0])[-1:] if by_column else []:
        dividing = (height for height in _HEIGHTS if kernel.size(loop) % height == 0)
        tile[loop] = min(next(dividing, _HEIGHTS[0]), kernel.size(loop))
    return Schedule(SCHEDULES / "tiles.mlir", {"tile": tile})


def _suits_teams(kernel: Kernel) -> bool:
    """Neighbouring threads then read neighbouring elements."""
    if not kernel.combiner or not can_reduce(kernel.combiner):
        return False
    if kernel.count(kernel.reductions) < _LONG_REDUCTION:
        return False
    reading = [input for input in kernel.inputs if kernel.reductions[-1] in input.loops]
    is_window = any(None in access.plain_loops for access in kernel.main.accesses)
    along = all(input.innermost == kernel.reductions[-1] for input in reading)
    return not kernel.parallel or (along and not is_window)
