"""Sizes and alignments of the llvm dialect's types, as the device has them."""

import math
import re

from scons_mlir.ir.syntax import items
from scons_mlir.ir.types import byte_width

#: The GPU splits anything wider into accesses of this many bytes.
WIDEST_ACCESS = 16

_ARRAY = re.compile(r"array<(\d+) x (.*)>")
_VECTOR = re.compile(r"vector<(\d+)x(.*)>")


def size_of(type: str) -> int:
    return _measure(type)[0]


def alignment_of(type: str) -> int:
    return _measure(type)[1]


def integer(attribute: str | None) -> int:
    """The number in `16 : i64`, or 0 for an absent attribute."""
    return int(attribute.split()[0]) if attribute else 0


def _measure(type: str) -> tuple[int, int]:
    type = type.removeprefix("!llvm.")
    if array := _ARRAY.fullmatch(type):
        size, alignment = _measure(array[2])
        return int(array[1]) * size, alignment
    if type.startswith("struct<"):
        end, widest = 0, 1
        for size, alignment in map(_measure, items(type[type.index("(") :])):
            alignment = 1 if type.startswith("struct<packed") else alignment
            end, widest = end + -end % alignment + size, max(widest, alignment)
        return end + -end % widest, widest
    if vector := _VECTOR.fullmatch(type):
        count, element = int(vector[1]), vector[2]
        is_narrow = element in ("i1", "i2", "i4")
        size = math.ceil(count * int(element[1:]) / 8) if is_narrow else count * size_of(element)
        size = 1 << (size - 1).bit_length()
    else:
        size = 8 if type.startswith("ptr") else byte_width(type)
    return size, size
