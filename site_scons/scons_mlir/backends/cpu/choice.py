"""Picks a kernel's schedule from its loops, and sizes its tiles for the machine."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from scons_mlir.analysis.kernel import Attention, Kernel, Map, Reduce, Walk, power_of_two_below
from scons_mlir.analysis.word_dots import WordDot
from scons_mlir.backends.cpu.attention import Blocks
from scons_mlir.backends.cpu.tile import RegisterTile
from scons_mlir.backends.scheduling import Schedule, plain
from scons_mlir.kernels.integer_dots import IntegerDots
from scons_mlir.kernels.machine import Machine
from scons_mlir.kernels.pairs import has_pairs
from scons_mlir.kernels.vectors import is_vectorisable

_REGISTERS = Path(__file__).with_name("schedules") / "registers.mlir"
_ATTENTION = _REGISTERS.with_name("attention.mlir")
#: The fewest points of a kernel's loops that a thread takes at a time.
_RUN = 4096
#: Bytes of the rows that meet each panel in turn: a good part of a second-level cache.
_ROW_BLOCK = 256 * 1024
#: A product is cut into this many tiles for the threads, if each then has this many points.
_FEWEST_TILES, _SHARE = 8, 2**18
_LONG_ROW = 128  # pixels
#: Independent sums that keep two multipliers busy, at four cycles each.
_IN_FLIGHT = 8
_MOST_ROWS = 8  # each takes a register for its address
#: An input of more bytes than this is taken to come from further away than the second-level cache.
_STREAMED = 128 * 1024
_AHEAD, _FAR_AHEAD, _PAGE = 512, 10240, 4096  # bytes
_DISTANCES = [0, _AHEAD, 4 * _AHEAD, 16 * _AHEAD]


@dataclass(frozen=True)
class PickSchedule:
    machine: Machine

    def __call__(self, kernel: Kernel) -> Schedule:
        if isinstance(kernel, Map):
            return _runs(kernel)
        if isinstance(kernel, Attention):
            return self._blocks(kernel)
        if not isinstance(kernel, Reduce) or not all(map(is_vectorisable, kernel.ops.values())):
            return plain(kernel)
        lanes = self.machine.lanes(kernel.main.outputs[0].element)
        across = [loop for loop in kernel.parallel if _is_contiguous(kernel, loop, lanes)]
        along = [loop for loop in kernel.reductions if _is_contiguous(kernel, loop, lanes)]
        if along and kernel.combiner and not across:
            return self._along(kernel, along[-1], lanes)
        if not kernel.parallel:
            return plain(kernel)
        return self._across(kernel, (across or kernel.parallel)[-1], lanes)

    def _with_dots(self, kernel: Kernel, registers: RegisterTile) -> RegisterTile:
        """The instructions for a product of words, if it is one."""
        if not (self.machine.has_integer_dots and WordDot.summed_by(kernel.main)):
            return registers
        return replace(registers, integer_dots=True, vnni=self.machine.has_vnni)

    def _blocks(self, kernel: Attention) -> Schedule:
        """As many vectors as leave the fewest lanes idle. A single one needs more loads."""
        lanes, rows = self.machine.lanes("f32"), kernel.count(kernel.softmax.rows)
        vectors = min((3, 2, 1), key=lambda n: -(-rows // (n * lanes)) * max(n, 1.5))
        copies = min(self.machine.accumulators // vectors, _MOST_ROWS)
        blocks = Blocks(lanes, vectors, copies, keys=64 // copies * copies)
        choices = {"vectors": [1, 2, 3, 4], "copies": [4, 6, 8, 12], "keys": [24, 48, 96, 192]}
        return Schedule(_ATTENTION, asdict(blocks), choices)

    def _across(self, kernel: Kernel, loop: int, lanes: int) -> Schedule:
        """Vectors run along the result's columns, and rows share each that is loaded."""
        columns = [input for input in kernel.inputs if loop in input.loops]
        rows = [n for n in kernel.parallel if columns and all(n not in c.loops for c in columns)]
        lanes = min(lanes, power_of_two_below(kernel.size(loop)))
        if pixels := _pixels(kernel, loop, lanes):
            registers = self._with_dots(kernel, RegisterTile(loop, lanes))
            return self._sliding(kernel, registers, pixels)
        fitting = max(kernel.size(loop) // lanes, 1)
        widths = [n for n in self.machine.tile_widths if fitting % n == 0]
        vectors = min(fitting, (widths or self.machine.tile_widths)[0] if rows else 8)
        integers = IntegerDots.of(kernel.main.op) if self.machine.has_integer_dots else None
        words = WordDot.summed_by(kernel.main)
        # These leave registers for unpacked weights and for products.
        unpacks = integers or (words and words.format.terms == 4 and not self.machine.has_vnni)
        accumulators = self.machine.accumulators * (2 if unpacks else 3) // 3
        heights = range(min(max(accumulators // vectors, 1), _MOST_ROWS), 0, -1)
        count = max(kernel.count(rows), 1)
        height = min(count, min(heights, key=lambda height: _cost(count, height, vectors)))
        is_streamed = bool(columns) and columns[0].bytes > _STREAMED
        if is_streamed and rows and count == height:  # fewer passes over, say, a decoder's cache
            most = power_of_two_below(accumulators // height)
            vectors = max(vectors, math.gcd(fitting, most))
        groups, copies = ([rows], [height]) if rows else ([], [])
        dots = self.machine.has_bf16 and has_pairs(kernel.main.op)
        registers = RegisterTile(loop, lanes, vectors, groups, copies, bf16_dots=dots)
        registers = self._with_dots(kernel, replace(registers, integer_dots=bool(integers)))

        tile = [0 if n in rows else 1 for n in kernel.parallel]
        tile[loop] = 0 if kernel.sizes[loop] == lanes * vectors else lanes * vectors
        if count > height:
            fewest = _fewest_blocks(kernel, tile)
            sizes = (_ROW_BLOCK * n // 4 for n in (4, 1, 2, 16))
            blocks = (_row_block(kernel, rows, height, size, fewest) for size in sizes)
            tiles = [_grown(kernel, _with(tile, rows[0], block)) for block in blocks]
            fetching, others = replace(registers, fetch_next=True), [[n] for n in heights]
            return _schedule(fetching, tiles, on_demand=True, copies=others, fetch_next=[False])
        outer = [n for n in kernel.parallel if n != loop and n not in rows][-1:]
        most = accumulators // (height * vectors)
        is_one_run = is_streamed and not tile[loop] and _is_panels(kernel, columns)
        if self.machine.likes_one_stream and is_one_run and height * vectors > 1:
            registers = replace(registers, ahead=_FAR_AHEAD, to_l1=True)
            return _schedule(registers, [_grown(kernel, tile)], ahead=_DISTANCES)
        if integers and is_one_run:  # its panels are too short for streams of their own
            are_bytes = len(integers.pairs) <= 2  # which leave the least work between two loads
            registers = replace(registers, ahead=(4 if are_bytes else 6) * _AHEAD, to_l1=are_bytes)
            return _schedule(registers, [_grown(kernel, tile)], ahead=_DISTANCES)
        if outer and (streams := _streams(kernel.size(outer[0]), most)) > 1:
            tile[outer[0]] = streams
            registers = replace(registers, groups=[outer, *groups], copies=[streams, *copies])
        if is_streamed:
            row = kernel.size(loop) * columns[0].width  # a tile reads only a part, unless packed
            registers = replace(registers, ahead=_MOST_ROWS * row if tile[loop] else _AHEAD)
        return _schedule(registers, [_grown(kernel, tile)], ahead=_DISTANCES, vectors=[2, 4, 8])

    def _sliding(self, kernel: Kernel, registers: RegisterTile, pixels: list[int]) -> Schedule:
        """A depthwise convolution, or one of narrow groups. A row's pixels share the weights.

        They also share most inputs, which take half the registers.
        """
        *outer, row = pixels
        groups = [n for n in kernel.parallel if n != registers.loop and n not in pixels][-1:]
        width = max(self.machine.accumulators // 12, 1)
        vectors = min(width, max(kernel.size(registers.loop) // registers.lanes, 1))
        copies = [kernel.divisor(n, width // vectors) for n in groups] + [1] * len(outer[-1:])
        copies.append(max(kernel.divisor(row, _MOST_ROWS), min(kernel.size(row), 4)))
        named = [[n] for n in (*groups, *outer[-1:], row)]
        registers = replace(registers, vectors=vectors, groups=named, copies=copies)
        tile = [0 if n in (registers.loop, *groups, row) else 1 for n in kernel.parallel]
        if kernel.size(row) > _LONG_ROW:
            tile[row] = _MOST_ROWS * copies[-1]
        return _schedule(registers, [_grown(kernel, tile)], vectors=[1, 2, 3])

    def _along(self, kernel: Kernel, loop: int, lanes: int) -> Schedule:
        """Vectors run along the reduction, and each that is loaded serves several results."""
        shared = (kernel.reusing(input)[-1:] for input in reversed(kernel.inputs[:2]))
        grouped = list(dict.fromkeys(loop for loops in shared for loop in loops))
        is_streamed = kernel.inputs[0].bytes > _STREAMED
        if is_streamed and not grouped and kernel.size(loop) * kernel.inputs[0].width >= _PAGE:
            grouped = kernel.parallel[-1:]
        if grouped[1:]:
            wanted = self.machine.accumulators // 3, 3
            copies = [min(kernel.size(n), most) for n, most in zip(grouped, wanted, strict=True)]
        else:
            copies = [_streams(kernel.size(n), _MOST_ROWS) for n in grouped]
        vectors = max(min(8 // math.prod(copies), kernel.size(loop) // (4 * lanes)), 1)
        registers = RegisterTile(loop, lanes, vectors, [[n] for n in grouped], copies)
        registers = self._with_dots(kernel, registers)

        tile = [copies[0] if [n] == grouped[:1] else 1 for n in kernel.parallel]
        if grouped[1:] and kernel.size(grouped[1]) > copies[1]:
            tile[grouped[1]] = _row_block(kernel, grouped[1:], copies[1], _ROW_BLOCK)
            return _schedule(registers, [_grown(kernel, tile)], on_demand=True, vectors=[1, 2])
        if grouped[1:]:
            tile[grouped[1]] = 0
        if is_streamed:
            # Short rows lie side by side, so what comes next is as many rows further on.
            row = kernel.count(kernel.reductions) * kernel.inputs[0].width
            ahead = _AHEAD if row >= _PAGE else max(row * math.prod(copies[:1]), _PAGE)
            to_l1 = self.machine.likes_one_stream and row < _PAGE
            registers = replace(registers, ahead=ahead, to_l1=to_l1)
        return _schedule(registers, [_grown(kernel, tile)], ahead=_DISTANCES, vectors=[1, 2, 4, 8])


def _pixels(kernel: Kernel, loop: int, lanes: int) -> list[int]:
    """The loops along which a window slides, if few of the filters read each part of it."""
    if len(kernel.inputs) != 2:
        return []
    image, filters = sorted(kernel.inputs, key=lambda input: not input.access.has_window)
    groups = image.loops & filters.loops & {*kernel.parallel}
    is_narrow = loop in groups or (groups and kernel.size(loop) <= 2 * lanes)
    is_sliding = image.access.has_window and loop in filters.loops
    return kernel.reusing(filters) if is_narrow and is_sliding else []


def _is_panels(kernel: Kernel, columns: list[Walk]) -> bool:
    """Of a product, and of a fixed size: beyond an open one, prefetches meet untouched pages."""
    is_factor = len(columns) < len(kernel.inputs) and columns[0].access.is_permutation
    return is_factor and columns[0].buffer.shaped.is_static


def _streams(size: int, most: int) -> int:
    """How many rows to read side by side: memory reaches its speed only with many streams.

    An even number of tiles keeps two threads equally busy.
    """

    def rows_of_a_thread(streams: int) -> float:
        return -(-size // (2 * streams)) * (streams + 1)

    return min(range(max(min(most, _MOST_ROWS), 1), 0, -1), key=rows_of_a_thread)


def _schedule(
    registers: RegisterTile,
    tiles: list[list[int]],
    on_demand: bool = False,
    **choices: Sequence[object],
) -> Schedule:
    """The first tile is the default."""
    parameters = {"tile": tiles[0], **asdict(registers), "on_demand": on_demand}
    return Schedule(_REGISTERS, parameters, choices | {"tile": tiles, "on_demand": [True, False]})


def _runs(kernel: Kernel) -> Schedule:
    """Plain loops, which LLVM vectorises, over runs of neighbouring elements."""
    single = [1] * len(kernel.parallel)
    functions = len(kernel.main.op.named("math.exp", "math.tanh", "math.erf", "math.log"))
    usual = _RUN // 4 if functions > 1 else _RUN  # a recurrent cell is small, but worth sharing
    tiles = [_grown(kernel, single, run) for run in (usual, _RUN // 8, _RUN * 8)]
    return replace(plain(kernel), parameters={"tile": tiles[0]}, choices={"tile": tiles})


def _grown(kernel: Kernel, tile: list[int], run: int = _RUN) -> list[int]:
    """A tile with enough work to repay finding its place. Its last loops grow first."""
    for loop in reversed(kernel.parallel):
        sizes = (size or kernel.size(n) for n, size in enumerate(tile))
        factor = run // max(math.prod(sizes) * kernel.count(kernel.reductions), 1)
        if factor < 2:
            break
        is_whole = kernel.sizes[loop] is not None and tile[loop] * factor >= kernel.size(loop)
        tile = _with(tile, loop, 0 if is_whole else tile[loop] * factor)
    return tile


def _with(tile: list[int], loop: int, size: int) -> list[int]:
    return [size if n == loop else old for n, old in enumerate(tile)]


def _is_contiguous(kernel: Kernel, loop: int, lanes: int) -> bool:
    varying = [input for input in kernel.inputs if loop in input.loops]
    contiguous = all(input.innermost == loop for input in varying)
    return bool(varying) and contiguous and kernel.size(loop) >= lanes


def _cost(rows: int, height: int, vectors: int) -> float:
    """Of a column of register tiles. Lower ones load more for each multiplication."""
    return -(-rows // height) * (max(height * vectors, _IN_FLIGHT) + 1)


def _fewest_blocks(kernel: Kernel, tile: list[int]) -> int:
    """Of rows, so that a product with few panels still keeps all threads busy."""
    panels = math.prod(-(-kernel.size(n) // size) for n, size in enumerate(tile) if size)
    points = kernel.count([*kernel.parallel, *kernel.reductions])
    return min(-(-_FEWEST_TILES // panels), points // (_SHARE * panels))


def _row_block(
    kernel: Kernel, rows: list[int], height: int, most_bytes: int, fewest: int = 1
) -> int:
    """A tile for the first of these loops that leaves few rows of a register tile idle."""
    outer, inner = kernel.size(rows[0]), max(kernel.count(rows[1:]), 1)
    bytes_each = sum(
        input.bytes // max(kernel.count(sorted(input.loops & {*kernel.parallel} - {*rows[1:]})), 1)
        for input in kernel.inputs
        if rows[0] in input.loops
    )
    most = max(most_bytes // max(bytes_each, 1), -(-8 * height // inner))
    if kernel.sizes[rows[0]] is None:
        return most - most % height or most
    if fewest > 1:
        most = min(most, max(outer // fewest, -(-height // inner)))
    elif outer <= most * 3 // 2:
        return 0

    def tiles(block: int) -> int:
        whole, rest = divmod(outer, block)
        return whole * -(-block * inner // height) + -(-rest * inner // height)

    return min(range(most, most // 2, -1)[: 4 * height], key=tiles)
