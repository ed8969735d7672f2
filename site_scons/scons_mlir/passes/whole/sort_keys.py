"""What a sort moves: items, which hold an element's rank among all values and then its position.

No two are equal, so any way to order them is stable.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from scons_mlir.ir import Builder, Number, Value
from scons_mlir.ir.builder import Index

#: The positions that fit in one word with a key of 32 bits. The last is for `Item.last`.
LONGEST_PACKED = 2**32 - 1
_INFINITY = {32: 0x7F8 << 20, 64: 0x7FF << 52}


def key_of(element: Number, *, unsigned: bool, descending: bool) -> Number:
    """An unsigned integer of 32 or 64 bits. All NaNs are the greatest, and -0.0 equals 0.0."""
    width = 32 if element.width <= 32 else 64
    sign = -(1 << width - 1)
    if element.is_float:
        bits = element.cast("extf", f"f{width}").bits()
        size = bits & ~sign
        key = (size > _INFINITY[width]).choose(-1, (bits < 0).choose(-size, size) ^ sign)
    else:
        key = element.resized(f"i{width}", signed=not unsigned)
        key = key if unsigned else key ^ sign
    return ~key if descending else key


@dataclass(frozen=True)
class Item:
    #: Of 64 bits each: one, or the key and the position apart.
    words: Sequence[Number]

    @staticmethod
    def of(key: Number, position: Number, words: int) -> Item:
        key, position = key.resized("i64", signed=False), position.cast("index_cast", "i64")
        return Item([(key << 32) | position] if words == 1 else [key, position])

    @staticmethod
    def last(build: Builder, words: int) -> Item:
        """It comes after every element's."""
        return Item([build.number(build.constant(-1, "i64"))] * words)

    @staticmethod
    def load(build: Builder, buffers: Sequence[Value], *point: Index) -> Item:
        return Item([build.number(build.load(buffer, *point)) for buffer in buffers])

    def store(self, buffers: Sequence[Value], *point: Index) -> None:
        for word, buffer in zip(self.words, buffers, strict=True):
            word.build.store(word, buffer, *point)

    def key(self, type: str) -> Number:
        return (self.words[0] if self.words[1:] else self.words[0] >> 32).resized(type)

    @property
    def position(self) -> Number:
        return self.words[1] if self.words[1:] else self.words[0] & LONGEST_PACKED

    def precedes(self, other: Item) -> Number:
        first = self.words[0].below(other.words[0])
        if not self.words[1:]:
            return first
        return first | (self.words[0].equals(other.words[0]) & self.words[1].below(other.words[1]))

    def unless(self, condition: Number, other: Item) -> Item:
        return Item([condition.choose(*pair) for pair in zip(other.words, self.words, strict=True)])
