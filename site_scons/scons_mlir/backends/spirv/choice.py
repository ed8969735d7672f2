"""Picks a kernel's schedule from its loops."""

from pathlib import Path

from scons_mlir.analysis.kernel import WIDEST_LOAD, Kernel, Reduce, power_of_two_below
from scons_mlir.backends.scheduling import Schedule, plain
from scons_mlir.backends.spirv.limits import WORKGROUP

TEMPLATES = Path(__file__).with_name("schedules")
_TILE = 4
#: With fewer pieces of work than this, most of a GPU is idle.
_FEW = 1024
#: With the widest load each, this many invocations read a cache line.
_LANES_OF_A_LINE = 8
_FEWEST_STEPS = 4  # of one lane, or combining costs more than sharing saves


def pick_schedule(kernel: Kernel) -> Schedule:
    if not isinstance(kernel, Reduce) or not kernel.inputs:
        return plain(kernel)
    return _tiles(kernel) or _lanes(kernel) or plain(kernel)


def _tiles(kernel: Kernel) -> Schedule | None:
    """For a product of matrices or a convolution, where both inputs are read again and again."""
    reusing = [kernel.reusing(input)[-1:] for input in kernel.inputs[:2]]
    if len(reusing) < 2 or not all(reusing) or kernel.count(kernel.parallel) < _FEW * _TILE:
        return None

    def tile(most: int) -> list[int]:
        return [kernel.divisor(loop, most) if [loop] in reusing else 1 for loop in kernel.parallel]

    if max(tile(_TILE)) == 1:
        return None
    choices = {"tile": [tile(most) for most in (1, 2, 8)]}
    return Schedule(TEMPLATES / "tiles.mlir", {"tile": tile(_TILE)}, choices)


def _lanes(kernel: Kernel) -> Schedule | None:
    largest, is_few = kernel.inputs[0], kernel.count(kernel.parallel) < _FEW
    loop, step = largest.innermost, 1
    if loop is not None and loop in kernel.reductions and kernel.size(loop) >= WORKGROUP:
        step = kernel.divisor(loop, max(WIDEST_LOAD // largest.width, 1))
    elif is_few:
        loop = max(kernel.reductions, key=kernel.size)
    else:
        return None
    limit = WORKGROUP if is_few else _LANES_OF_A_LINE
    most = min(kernel.size(loop) // (step * _FEWEST_STEPS), limit)
    if most < 2 or not kernel.combiner:
        return None
    steps = [step if reduction == loop else 0 for reduction in kernel.reductions]
    choices = {"lanes": [4, 8, 16, 32, WORKGROUP]}
    parameters = {"steps": steps, "lanes": power_of_two_below(most)}
    return Schedule(TEMPLATES / "lanes.mlir", parameters, choices, [plain(kernel)])
