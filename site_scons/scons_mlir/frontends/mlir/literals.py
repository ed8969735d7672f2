"""The bytes of a constant as they lie in memory, from any of the ways that MLIR writes it."""

import binascii
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from scons_mlir.frontends.mlir.source import Text, pieces
from scons_mlir.ir import Shaped
from scons_mlir.ir.types import byte_width, complex_part, is_float

_SEPARATORS = bytes.maketrans(b"[](),", b"     ")


@dataclass(frozen=True)
class Literal:
    """Raises ValueError, with the reason, where the text does not fit the type."""

    text: Text
    start: int
    end: int
    is_hex: bool
    shaped: Shaped

    @property
    def count(self) -> int:
        return self.shaped.static_elements

    def chunks(self) -> Iterator[bytes]:
        written = 0
        for chunk in self._from_hex() if self.is_hex else self._from_list():
            written += len(chunk)
            yield chunk
        if written != self.count * self.shaped.width:
            raise ValueError(f"it has {written / self.shaped.width:g} elements, not {self.count}")

    def _from_hex(self) -> Iterator[bytes]:
        # Booleans have a bit each up to MLIR 21, and a byte each in resources and later releases.
        size = (self.end - self.start) // 2
        are_bits = self.shaped.element == "i1" and size == -(-self.count // 8) != self.count
        left = self.count
        for piece in pieces(self.text, self.start, self.end):
            data = binascii.unhexlify(piece)
            if self.shaped.element == "i1":
                data = _booleans(data, are_bits)
            yield data[:left] if are_bits else data
            left -= len(data)

    def _from_list(self) -> Iterator[bytes]:
        unfinished, opened = b"", 0
        for piece in itertools.chain(pieces(self.text, self.start, self.end), [b","]):
            opened += piece.count(b"[")
            whole, _, unfinished = (unfinished + piece).rpartition(b",")
            yield _numbers(whole.translate(_SEPARATORS), self.shaped)
        sizes = [size or 0 for size in self.shaped.sizes]
        if opened != sum(math.prod(sizes[:axis]) for axis in range(len(sizes))):
            raise ValueError("its brackets give it another shape")


def _booleans(data: bytes, are_bits: bool) -> bytes:
    import numpy as np

    octets = np.frombuffer(data, np.uint8)
    return (np.unpackbits(octets, bitorder="little") if are_bits else octets != 0).tobytes()


def _numbers(text: bytes, shaped: Shaped) -> bytes:
    import numpy as np

    element = complex_part(shaped.element) or shaped.element
    width = byte_width(element)
    words = text.replace(b"true", b"1").replace(b"false", b"0").split()
    if not is_float(element):
        numbers = [int(word, 16 if b"x" in word else 10) for word in words]
        bits = 1 if element == "i1" else 8 * width
        if numbers and not -(2 ** (bits - 1)) <= min(numbers) <= max(numbers) < 2**bits:
            raise ValueError(f"a number does not fit {element}")
        return np.array([number % 2**bits for number in numbers], f"<u{width}").tobytes()

    # A float that has no decimal form, such as an infinity, is written as its bits.
    candidates = enumerate(words) if b"x" in text else ()
    as_bits = {n: int(word, 16) for n, word in candidates if b"x" in word}
    for position in as_bits:
        words[position] = b"0"
    with np.errstate(over="ignore"):
        values = np.fromiter(map(float, words), np.float64, len(words))
        encoded: Any = values.astype("<f4" if element == "bf16" else f"<f{width}")
    if element == "bf16":
        # Cut to f32, with the last bit set if anything was lost. Then only the next step rounds.
        wide = (encoded.view("<u4") - (abs(encoded) > abs(values))) | (encoded != values)
        encoded = ((wide + 0x7FFF + (wide >> 16 & 1)) >> 16).astype("<u2")  # to the nearest even
    encoded = encoded.view(f"<u{width}")
    encoded[list(as_bits)] = list(as_bits.values())
    return bytes(encoded.tobytes())
