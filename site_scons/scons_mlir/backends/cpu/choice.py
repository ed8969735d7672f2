"""Picks a kernel's schedule from its loops, and sizes its tiles for the machine."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

from scons_mlir.backends.cpu.machine import Machine
from scons_mlir.backends.cpu.vectors import is_vectorisable
from scons_mlir.backends.scheduling import Schedule, plain
from scons_mlir.ir import Shaped
from scons_mlir.program.kernel import Input, Kernel

_REGISTERS = Path(__file__).with_name("schedules") / "registers.mlir"
#: Elements of the result that a thread takes at a time, where nothing is reused.
_RUN = 4096
#: Bytes of the rows that meet each panel in turn: a good part of a second-level cache.
_ROW_BLOCK = 256 * 1024
#: Independent sums that keep two multipliers busy.
_IN_FLIGHT = 10
_MOST_ROWS = 8  # each takes a register for its address


@dataclass(frozen=True)
class PickSchedule:
    machine: Machine

    def __call__(self, kernel: Kernel) -> Schedule:
        if not kernel.independent:
            return plain(kernel)
        if not kernel.reductions:
            return _runs(kernel)
        if "reduce" not in kernel.ops or not all(map(is_vectorisable, kernel.ops.values())):
            return plain(kernel)
        lanes = self.machine.lanes(Shaped.of(kernel.main.operands[-1].type).element)
        across = [loop for loop in kernel.parallel if _is_contiguous(kernel, loop, lanes)]
        along = [loop for loop in kernel.reductions if _is_contiguous(kernel, loop, lanes)]
        if along and kernel.combiner and not across:
            return self._along(kernel, along[-1], lanes)
        if not kernel.parallel:
            return plain(kernel)
        return self._across(kernel, (across or kernel.parallel)[-1], lanes)

    def _across(self, kernel: Kernel, loop: int, lanes: int) -> Schedule:
        """Vectors run along the result's columns, and rows share each that is loaded."""
        columns = [input for input in kernel.inputs if loop in input.loops]
        rows = [n for n in kernel.parallel if all(n not in input.loops for input in columns)]
        rows = rows if columns else []
        lanes = min(lanes, 2 ** (kernel.size(loop).bit_length() - 1)) if kernel.size(loop) else 1
        fitting = max(kernel.size(loop) // lanes, 1)
        widths = [n for n in self.machine.tile_widths if fitting % n == 0]
        vectors = min(fitting, (widths or self.machine.tile_widths)[0] if rows else 8)
        heights = range(min(self.machine.accumulators // vectors, _MOST_ROWS), 0, -1)
        height = min(heights, key=lambda n: _steps(kernel.count(rows), n, vectors))
        height = min(height, max(kernel.count(rows), 1))

        tile = [0 if n in rows else 1 for n in kernel.parallel]
        tile[loop] = 0 if kernel.sizes[loop] == lanes * vectors else lanes * vectors
        groups, copies = ([rows], [height]) if rows else ([], [])
        choices: dict[str, list[object]] = {"prefetch": [True, False]}
        panels = [n for n in kernel.parallel if n != loop and n not in rows][-1:]
        if panels and (together := min(8 // (height * vectors), kernel.size(panels[0]))) > 1:
            tile[panels[0]] = together
            groups, copies = [panels, *groups], [together, *copies]
        elif rows:
            choices["copies"] = [[n] for n in heights]
            blocks = [_row_block(kernel, rows, height, _ROW_BLOCK * n // 4) for n in (4, 1, 2, 16)]
            tiles = [[block if n == rows[0] else t for n, t in enumerate(tile)] for block in blocks]
            tile, choices["tile"] = tiles[0], list(tiles)
        return _in_registers(
            tile,
            loop,
            lanes,
            vectors,
            groups,
            copies,
            bool(columns),
            kernel.count(rows) > height,
            choices,
        )

    def _along(self, kernel: Kernel, loop: int, lanes: int) -> Schedule:
        """Vectors run along the reduction, and each that is loaded serves several results."""
        tile, groups, copies = [1] * len(kernel.parallel), list[list[int]](), list[int]()
        budget = self.machine.accumulators
        for input in kernel.inputs[:2]:
            if loops := [n for n in kernel.reusing(input) if [n] not in groups][-1:]:
                groups.insert(0, loops)
                copies.insert(0, min(kernel.size(loops[0]), 4 if groups[1:] else 3, budget))
                budget //= copies[0]
        if len(groups) == 1:
            copies[0] = min(kernel.size(groups[0][0]), 4)
        for (grouped,), count in zip(groups, copies, strict=True):
            tile[grouped] = count * 2
        if groups[1:]:
            tile[groups[1][0]] = _row_block(kernel, groups[1], copies[1], _ROW_BLOCK)
        elif kernel.parallel and not groups:
            tile[-1] = max(_RUN // max(kernel.count(kernel.reductions), 1), 1)
        vectors = max(min(8 // math.prod(copies), kernel.size(loop) // (4 * lanes)), 1)
        choices: dict[str, list[object]] = {"vectors": [1, 2, 4, 8]}
        if groups:
            choices["copies"] = [[n, *copies[1:]] for n in (2, 3, 4, 6, 8)]
        return _in_registers(
            tile, loop, lanes, vectors, groups, copies, False, len(groups) > 1, choices
        )


def _runs(kernel: Kernel) -> Schedule:
    """Plain loops, which LLVM vectorises, over runs of neighbouring elements."""

    def tile(run: int) -> list[int]:
        sizes = []
        for loop in reversed(kernel.parallel):
            whole = kernel.sizes[loop] is not None and kernel.size(loop) <= run
            sizes.append(0 if whole else max(run, 1))
            run //= max(kernel.size(loop), 1)
        return sizes[::-1]

    choices = {"tile": [tile(run) for run in (_RUN // 8, _RUN, _RUN * 8)]}
    return replace(plain(kernel), parameters={"tile": tile(_RUN)}, choices=choices)


def _is_contiguous(kernel: Kernel, loop: int, lanes: int) -> bool:
    varying = [input for input in kernel.inputs if loop in input.loops]
    contiguous = all(input.contiguous == loop for input in varying)
    return bool(varying) and contiguous and kernel.size(loop) >= lanes


def _steps(rows: int, height: int, vectors: int) -> float:
    """What a column of register tiles costs. Lower tiles load more for each multiplication."""
    return -(-rows // height) * (max(height * vectors, _IN_FLIGHT) + 0.5)


def _row_block(kernel: Kernel, rows: list[int], height: int, most_bytes: int) -> int:
    """A tile for the first of these loops that leaves few rows of a register tile idle."""
    outer, inner = kernel.size(rows[0]), kernel.count(rows[1:])
    left: list[Input] = [input for input in kernel.inputs if rows[0] in input.loops]
    bytes_each = sum(input.bytes for input in left) // max(outer, 1)
    most = max(most_bytes // max(bytes_each, 1), -(-8 * height // max(inner, 1)))
    if kernel.sizes[rows[0]] is None:
        return most - most % height or most
    if outer <= most * 3 // 2:
        return 0

    def tiles(block: int) -> int:
        whole, rest = divmod(outer, block)
        return whole * -(-block * inner // height) + -(-rest * inner // height)

    return min(range(most, most // 2, -1), key=tiles)


def _in_registers(
    tile: list[int],
    loop: int,
    lanes: int,
    vectors: int,
    groups: list[list[int]],
    copies: list[int],
    prefetch: bool,
    on_demand: bool,
    choices: dict[str, list[object]],
) -> Schedule:
    parameters = {"tile": tile, "loop": loop, "lanes": lanes, "vectors": vectors}
    parameters |= {"groups": groups, "copies": copies, "prefetch": prefetch}
    parameters["on_demand"] = on_demand
    choices = choices | {"on_demand": [True, False]}
    return Schedule(_REGISTERS, parameters, choices)
