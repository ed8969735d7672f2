"""Tensor and memref types."""

from __future__ import annotations

import functools
import math
import re
from dataclasses import dataclass, replace

from scons_mlir.errors import UserError
from scons_mlir.ir.syntax import split

#: None where the type leaves it to run time.
Extent = int | None

_SHAPE = re.compile(r"((?:(?:\d+|\?)x)*)(.*)")
_STRIDED = re.compile(r"strided<\[(.*)\](?:, offset: (.*))?>")


def is_tensor(type: str) -> bool:
    return type.startswith("tensor<")


def is_memref(type: str) -> bool:
    return type.startswith("memref<")


def bit_width(element: str) -> int:
    if element == "index":
        return 64
    if element.startswith("complex<"):
        return 2 * bit_width(element[len("complex<") : -1])
    if bits := re.match(r"(?:[su]?i|b?f)(\d+)", element):
        return int(bits[1])
    raise UserError(f"elements of type {element} are not supported; use floats or integers")


def byte_width(element: str) -> int:
    """The distance between neighbouring elements, which LLVM rounds up to a power of two."""
    return 1 << max((bit_width(element) - 1).bit_length() - 3, 0)


@dataclass(frozen=True)
class Shaped:
    sizes: tuple[Extent, ...]
    element: str
    #: None for the contiguous, row-major layout.
    layout: tuple[Extent, ...] | None = None
    offset: Extent = 0

    @staticmethod
    @functools.lru_cache(maxsize=4096)
    def of(type: str) -> Shaped:
        shape, *extras = split(type, type.index("<"))[0]
        if shape.startswith("*"):
            raise UserError(f"{type} has no rank; give it one, with ? for sizes that vary")
        sizes, element = _SHAPE.findall(shape)[0]
        shaped = Shaped(tuple(map(_extent, sizes.split("x")[:-1])), element)
        if strided := extras and _STRIDED.fullmatch(extras[0]):
            strides = tuple(map(_extent, strided[1].split(", "))) if strided[1] else ()
            return replace(shaped, layout=strides, offset=_extent(strided[2] or "0"))
        return shaped

    @property
    def rank(self) -> int:
        return len(self.sizes)

    @property
    def is_static(self) -> bool:
        return None not in self.sizes

    @property
    def strides(self) -> tuple[Extent, ...]:
        if self.layout is not None:
            return self.layout
        return tuple(_product(self.sizes[axis + 1 :]) for axis in range(self.rank))

    @property
    def width(self) -> int:
        return byte_width(self.element)

    @property
    def static_bytes(self) -> int:
        """The bytes of a contiguous buffer, with 1 for each size that is left open."""
        return math.prod(size for size in self.sizes if size is not None) * self.width

    @property
    def shape(self) -> str:
        return "x".join([*map(spell, self.sizes), self.element])

    @property
    def tensor(self) -> str:
        return f"tensor<{self.shape}>"

    @property
    def memref(self) -> str:
        if self.layout is None and self.offset == 0:
            return f"memref<{self.shape}>"
        offset = "" if self.offset == 0 else f", offset: {spell(self.offset)}"
        return f"memref<{self.shape}, strided<[{', '.join(map(spell, self.strides))}]{offset}>>"

    def at_offset(self, offset: Extent) -> Shaped:
        """The same sizes and strides, spelled as contiguous where they are."""
        contiguous = Shaped(self.sizes, self.element, None, offset)
        if None not in self.strides and self.strides == contiguous.strides:
            return contiguous
        return replace(self, offset=offset)


def spell(extent: Extent) -> str:
    return "?" if extent is None else str(extent)


def _extent(text: str) -> Extent:
    return None if text == "?" else int(text)


def _product(extents: tuple[Extent, ...]) -> Extent:
    return None if None in extents else math.prod(n for n in extents if n is not None)
