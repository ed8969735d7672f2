"""How an attention is cut into blocks, and how a block lays its parts out in shared memory."""

import math
from typing import Any, NamedTuple

from scons_mlir.analysis.kernel import Attention
from scons_mlir.backends.cuda.chip import PROCESSORS, Chip
from scons_mlir.backends.gpu.marks import BF16
from scons_mlir.ir.types import byte_width

#: On a kernel: a dictionary with a tiling's `queries`, `keys` and `blocks`.
KEY_BLOCKS = "scons_mlir.key_blocks"
THREADS = 128
#: The floats that a thread reads at a time.
RUN = 4
QUERIES, KEYS = (64, 32, 16), (64, 32, 16, 8)

_MOST_BLOCKS_FOR_A_TILE = 64


class Tiling(NamedTuple):
    #: Of a block, and of one of its steps.
    queries: int
    keys: int
    #: The most that share a tile of queries, each with some of the keys.
    blocks: int
    #: The lengths of a key and of a value, rounded up to whole reads.
    depth: int
    width: int
    #: Whether tensor cores may work in bf16. In f16, small powers would become zero.
    suits_bf16: bool

    @staticmethod
    def of(kernel: Attention, chip: Chip, queries: Any, keys: Any, blocks: Any) -> "Tiling":
        depth, width = math.prod(kernel.softmax.depths), kernel.count(kernel.softmax.columns)
        elements = set(stored_elements(kernel))
        may_round = BF16 in kernel.function.attributes and "f16" not in elements
        # Loaded one by one, twice as many elements would not fit in the registers.
        has_whole_runs = depth % 8 == width % 8 == 0
        in_bf16 = (elements == {"bf16"} or may_round) and has_whole_runs and not chip.is_turing
        depth += -depth % (16 if in_bf16 else 8)
        return Tiling(queries, keys, blocks, depth, width + -width % 32, in_bf16)

    def has_tensor_cores(self, chip: Chip) -> bool:
        """Each warp then takes the 16 rows of an mma.sync."""
        return self.queries == max(QUERIES) and not chip.is_turing

    @property
    def element(self) -> str:
        """In shared memory."""
        is_large = self.queries == max(QUERIES) and self.keys >= 16
        return "bf16" if self.suits_bf16 and is_large else "f32"

    @property
    def run(self) -> int:
        """The elements that a thread copies at a time."""
        return 4 * RUN // byte_width(self.element)

    # Each stride makes neighbouring lines start in other banks.

    @property
    def depth_stride(self) -> int:
        return self.depth + self.run

    @property
    def value_stride(self) -> int:
        return self.width + self.run

    @property
    def power_stride(self) -> int:
        return (self.keys // 8 | 1) * 8

    @property
    def result_stride(self) -> int:
        """A row of results is followed by its greatest score and its total."""
        return self.width + 2 * RUN

    def parts(self, chip: Chip) -> list[int]:
        """The elements of the queries, the keys, the values and the powers."""
        lines = self.queries, self.keys, self.keys, self.queries * (not self.has_tensor_cores(chip))
        strides = self.depth_stride, self.depth_stride, self.value_stride, self.power_stride
        return [count * stride for count, stride in zip(lines, strides, strict=True)]

    def shared_bytes(self, chip: Chip) -> int:
        parts = byte_width(self.element) * sum(self.parts(chip))
        return max(parts, 4 * self.queries * self.result_stride)

    def fault(self, kernel: Attention, chip: Chip) -> str | None:
        if {type(self.queries), type(self.keys)} != {int} or not (
            self.queries in QUERIES and self.keys in KEYS
        ):
            return "an attention's blocks take 16, 32 or 64 queries, and 8, 16, 32 or 64 keys"
        if type(self.blocks) is not int or not 1 <= self.blocks <= PROCESSORS:
            return f"an attention's blocks must be from 1 to {PROCESSORS}"
        if self.blocks > 1 and None in kernel.sizes:
            return "blocks can share an attention's keys only if its result has a fixed shape"
        if self.shared_bytes(chip) > chip.shared_bytes:
            return f"these blocks need more than {chip.shared_bytes} bytes of shared memory"
        if self.queries * self.width > THREADS * (64 if self.has_tensor_cores(chip) else 32):
            return "the results of that many queries do not fit in a block's registers"
        return None


def stored_elements(kernel: Attention) -> list[str]:
    """The types of the queries, the keys and the values, before they are widened."""
    softmax = kernel.softmax
    return [x.behind("arith.extf").type for x in (softmax.query, softmax.key, softmax.value)]


def best_tiling(kernel: Attention, chip: Chip) -> Tiling:
    """The largest that is not half empty, with two blocks for a processor if the keys allow."""
    softmax = kernel.softmax
    rows, batch = kernel.count(softmax.rows), kernel.count(softmax.batch)
    lengths = math.prod(softmax.depths), kernel.count(softmax.columns)
    # Of the next step's keys and values, in a thread's registers. Odd ones need many addresses.
    most_runs = 4 if any(length % RUN for length in lengths) else 8
    most_keys = 32 if any(length % 64 for length in lengths) else 64  # padding takes some too

    def suits(tiling: Tiling) -> bool:
        runs = tiling.keys * max(tiling.depth + tiling.width, THREADS) / (tiling.run * THREADS)
        is_held = (runs <= most_runs and tiling.keys <= most_keys) or tiling.keys == min(KEYS)
        is_filled = tiling.queries == min(QUERIES) or 2 * rows >= tiling.queries
        return is_held and is_filled and not tiling.fault(kernel, chip)

    tilings = (Tiling.of(kernel, chip, n, keys, 1) for n in QUERIES for keys in KEYS)
    best = next(filter(suits, tilings))
    if None in kernel.sizes:
        return best
    wanted = 2 * PROCESSORS // (batch * -(-rows // best.queries))
    worthwhile = softmax.length // (2 * best.keys) if softmax.length is not None else wanted
    return best._replace(blocks=max(min(wanted, worthwhile, _MOST_BLOCKS_FOR_A_TILE), 1))
