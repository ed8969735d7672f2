"""How an attention is cut into blocks, and how a block lays its parts out in shared memory."""

import math
from typing import Any, NamedTuple

from scons_mlir.analysis.kernel import Attention

#: On a kernel: a dictionary with a tiling's `queries` and `keys`.
KEY_BLOCKS = "scons_mlir.key_blocks"
#: A block's threads are groups of lanes. A group has its own queries, and its lanes share the keys.
GROUPS, LANES = 16, 8
#: The floats that a thread reads at a time.
RUN = 4
QUERIES, KEYS = (64, 32, 16), (32, 16, 8)

_SHARED_BYTES = 48 * 1024
_MOST_SUMS = 32  # of a thread
_PROCESSORS = 128


class Tiling(NamedTuple):
    #: Of a block, and of one of its steps.
    queries: int
    keys: int
    #: The lengths of a key and of a value, rounded up to whole reads.
    depth: int
    width: int

    @staticmethod
    def of(kernel: Attention, queries: Any, keys: Any) -> "Tiling":
        depth, width = math.prod(kernel.softmax.depths), kernel.count(kernel.softmax.columns)
        return Tiling(queries, keys, depth + -depth % RUN, width + -width % (RUN * LANES))

    @property
    def depth_stride(self) -> int:
        """An odd number of reads, so that neighbouring lines start in other banks."""
        return (self.depth // RUN | 1) * RUN

    @property
    def power_stride(self) -> int:
        """The same for the lanes' stores."""
        return (self.keys // LANES | 1) * LANES

    @property
    def parts(self) -> list[int]:
        """The floats of the queries, the keys, the values and the powers."""
        lines = self.queries, self.keys, self.keys, self.queries
        strides = self.depth_stride, self.depth_stride, self.width, self.power_stride
        return [count * stride for count, stride in zip(lines, strides, strict=True)]

    @property
    def fault(self) -> str | None:
        if {type(self.queries), type(self.keys)} != {int} or not (
            self.queries in QUERIES and self.keys in KEYS
        ):
            return "an attention's blocks take 16, 32 or 64 queries, and 8, 16 or 32 keys"
        if 4 * sum(self.parts) > _SHARED_BYTES:
            return f"these blocks need more than {_SHARED_BYTES} bytes of shared memory"
        if self.queries * self.width > _MOST_SUMS * GROUPS * LANES:
            return "the results of that many queries do not fit in a block's registers"
        return None


def best_tiling(kernel: Attention) -> Tiling:
    """The largest that leaves a block for each processor, and not half of it empty."""
    rows, batch = kernel.count(kernel.softmax.rows), kernel.count(kernel.softmax.batch)
    every = (Tiling.of(kernel, queries, keys) for queries in QUERIES for keys in KEYS)
    fitting = [t for t in every if not t.fault and t.queries <= 2 * t.keys]

    def keeps_busy(tiling: Tiling) -> bool:
        blocks = batch * -(-rows // tiling.queries)
        return tiling.queries == min(QUERIES) or (
            blocks >= _PROCESSORS and 2 * rows > tiling.queries
        )

    return next(filter(keeps_busy, fitting))
