"""Picks a kernel's schedule from its loops. Tiles are sized for 16 registers of 8 floats."""

from dataclasses import replace
from pathlib import Path

from scons_mlir.backends.scheduling import Schedule, plain
from scons_mlir.program.kernel import Kernel

_REGISTERS = Path(__file__).with_name("schedules") / "registers.mlir"
_LONGEST_RUN = 4096  # elements of one row that a thread takes at a time
_SHORTEST_VECTOR_LOOP = 16


def pick_schedule(kernel: Kernel) -> Schedule:
    if not kernel.independent:
        return plain(kernel)
    if not kernel.reductions and kernel.parallel:
        return _rows(kernel)
    if "reduce" not in kernel.ops or not kernel.parallel:
        return plain(kernel)
    along_reduction = all(input.contiguous == kernel.reductions[-1] for input in kernel.inputs)
    if along_reduction and kernel.size(kernel.reductions[-1]) >= _SHORTEST_VECTOR_LOOP:
        return _dot_products(kernel)
    return _columns(kernel)


def _rows(kernel: Kernel) -> Schedule:
    *outer, last = kernel.parallel
    whole = kernel.sizes[last] is not None and kernel.size(last) <= _LONGEST_RUN
    tile = [1] * len(outer) + [0 if whole else _LONGEST_RUN]
    return replace(plain(kernel), parameters={"tile": tile})


def _dot_products(kernel: Kernel) -> Schedule:
    """Vectors run along the reduction, and each loaded one serves several results."""
    tile = [1] * len(kernel.parallel)
    budget = 12
    for input in kernel.inputs[:2]:
        for loop in kernel.reusing(input)[-1:]:
            tile[loop] = kernel.divisor(loop, min(4, budget))
            budget //= tile[loop]
    return _in_registers(kernel, tile)


def _columns(kernel: Kernel) -> Schedule:
    """Vectors run along the result's rows, and several rows share what does not vary by row."""
    tile = [1] * len(kernel.parallel)
    last = kernel.parallel[-1]
    by_column = [input for input in kernel.inputs if last in input.loops]
    for loop in kernel.reusing(by_column[0])[-1:] if by_column else []:
        tile[loop] = kernel.divisor(loop, 4)
    tile[last] = kernel.divisor(last, 16 if max(tile) > 1 else 64)
    return _in_registers(kernel, tile)


def _in_registers(kernel: Kernel, tile: list[int]) -> Schedule:
    return Schedule(_REGISTERS, {"tile": tile})
