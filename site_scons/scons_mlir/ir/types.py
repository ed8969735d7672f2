"""What types say. An op keeps their text, and passes ask here."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import TypeVar

from scons_mlir.errors import UserError
from scons_mlir.ir.syntax import split

#: None where the type leaves it to run time.
Extent = int | None
_Given = TypeVar("_Given")

_SHAPE = re.compile(r"((?:(?:\d+|\?)x)*)(.*)")
_INTEGER = re.compile(r"[su]?i(\d+)")
_FLOAT = re.compile(r"[bt]?f(\d+)")
_SHAPED = ("tensor<", "memref<", "vector<")
_LAYOUTS = ("strided<", "affine_map<")
_STRIDED = re.compile(r"strided<\[(.*)\](?:, offset: (.*))?>")


def is_tensor(type: str) -> bool:
    return type.startswith("tensor<")


def is_memref(type: str) -> bool:
    return type.startswith("memref<")


def is_unranked(type: str) -> bool:
    return type.startswith(("tensor<*", "memref<*"))


def is_vector(type: str) -> bool:
    return type.startswith("vector<")


def is_of_a_dialect(type: str) -> bool:
    return type.startswith("!")


def is_float(type: str) -> bool:
    return bool(_FLOAT.match(type))


def is_integer(type: str) -> bool:
    """With or without a sign. `index` is none."""
    return bool(_INTEGER.fullmatch(type))


def is_signless(type: str) -> bool:
    return is_integer(type) and signless(type) == type


def is_unsigned(type: str) -> bool:
    return is_integer(type) and type.startswith("u")


def signless(type: str) -> str:
    """The type that arith takes in its place."""
    return type.lstrip("su") if is_integer(type) else type


def complex_part(type: str) -> str | None:
    return type[len("complex<") : -1] if type.startswith("complex<") else None


def parts_of(type: str) -> tuple[str, list[str]]:
    """Its name, such as `!async.value`, and what follows in angle brackets."""
    name, bracket, _ = type.partition("<")
    return name, split(type, len(name))[0] if bracket else []


def element_of(type: str) -> str:
    """A scalar is its own."""
    return Shaped.of(type).element if type.startswith(_SHAPED) else type


def with_element(type: str, element: str) -> str:
    """Of a vector or a scalar."""
    return Shaped(Shaped.of(type).sizes, element).vector if is_vector(type) else element


def as_memref(type: str) -> str:
    """A tensor's buffer. Any other type stays."""
    return "memref" + type.removeprefix("tensor") if is_tensor(type) else type


def bit_width(element: str) -> int:
    if element == "index":
        return 64
    if part := complex_part(element):
        return 2 * bit_width(part)
    if bits := _INTEGER.fullmatch(element) or _FLOAT.match(element):
        return int(bits[1])
    raise UserError(f"elements of type {element} are not supported; use floats or integers")


@functools.lru_cache(maxsize=256)
def byte_width(element: str) -> int:
    """The distance between neighbouring elements, which LLVM rounds up to a power of two."""
    return 1 << max((bit_width(element) - 1).bit_length() - 3, 0)


@dataclass(frozen=True)
class Shaped:
    """A tensor, a memref or a vector."""

    sizes: tuple[Extent, ...]
    element: str
    #: None for the contiguous, row-major layout.
    layout: tuple[Extent, ...] | None = None
    offset: Extent = 0
    #: A memref's memory space, or a tensor's encoding. The types that are spelled here have none.
    space: str | None = field(default=None, compare=False)
    #: False for a layout that is an affine map.
    is_strided: bool = True

    @staticmethod
    @functools.lru_cache(maxsize=2**16)
    def of(type: str) -> Shaped:
        if not type.startswith(_SHAPED):
            raise UserError(f"{type} is no tensor, memref or vector, so it has no shape")
        shape, *extras = parts_of(type)[1]
        if shape.startswith("*"):
            raise UserError(f"{type} has no rank; give it one, with ? for sizes that vary")
        sizes, element = _SHAPE.findall(shape)[0]
        if element.startswith("["):
            raise UserError(f"{type} is scalable, which is not supported. Give it fixed sizes.")
        space = next((each for each in extras if not each.startswith(_LAYOUTS)), None)
        shaped = Shaped(tuple(map(_extent, sizes.split("x")[:-1])), element, space=space)
        if strided := extras and _STRIDED.fullmatch(extras[0]):
            strides = tuple(map(_extent, strided[1].split(", "))) if strided[1] else ()
            return replace(shaped, layout=strides, offset=_extent(strided[2] or "0"))
        return replace(shaped, is_strided=not (extras and extras[0].startswith("affine_map<")))

    @property
    def rank(self) -> int:
        return len(self.sizes)

    @functools.cached_property
    def is_static(self) -> bool:
        return None not in self.sizes

    @functools.cached_property
    def strides(self) -> tuple[Extent, ...]:
        if not self.is_strided:
            raise UserError("a memref's layout is an affine map. Write it as strided<[...]>.")
        if self.layout is not None:
            return self.layout
        return tuple(_product(self.sizes[axis + 1 :]) for axis in range(self.rank))

    @functools.cached_property
    def open_extents(self) -> int:
        return (self.sizes + self.strides).count(None)

    @functools.cached_property
    def width(self) -> int:
        return byte_width(self.element)

    @functools.cached_property
    def static_elements(self) -> int:
        """Its elements, with 1 for each size that is left open."""
        return math.prod(size for size in self.sizes if size is not None)

    @functools.cached_property
    def static_bytes(self) -> int:
        """The bytes of a contiguous buffer, with 1 for each size that is left open."""
        return self.static_elements * self.width

    @functools.cached_property
    def shape(self) -> str:
        return "x".join([*map(spell, self.sizes), self.element])

    @property
    def tensor(self) -> str:
        return f"tensor<{self.shape}>"

    @property
    def vector(self) -> str:
        return f"vector<{self.shape}>"

    @functools.cached_property
    def memref(self) -> str:
        if self.layout is None and self.offset == 0 and self.is_strided:
            return f"memref<{self.shape}>"
        offset = "" if self.offset == 0 else f", offset: {spell(self.offset)}"
        return f"memref<{self.shape}, strided<[{', '.join(map(spell, self.strides))}]{offset}>>"

    def at_offset(self, offset: Extent) -> Shaped:
        """The same sizes and strides, spelled as contiguous where they are."""
        if self.layout is None and self.offset == offset and self.is_strided and not self.space:
            return self
        contiguous = Shaped(self.sizes, self.element, None, offset)
        if None not in self.strides and self.strides == contiguous.strides:
            return contiguous
        return replace(self, offset=offset)

    def collapsed(self, groups: Iterable[Iterable[int]]) -> Shaped:
        """With each group of axes as one."""
        sizes = (_product(tuple(self.sizes[axis] for axis in group)) for group in groups)
        return Shaped(tuple(sizes), self.element)


def filled_in(extents: Iterable[Extent], given: Iterable[_Given]) -> list[_Given | int]:
    """With the next of `given` for each that is open."""
    rest = iter(given)
    return [next(rest) if extent is None else extent for extent in extents]


def spell(extent: Extent) -> str:
    return "?" if extent is None else str(extent)


def _extent(text: str) -> Extent:
    return None if text == "?" else int(text)


def _product(extents: tuple[Extent, ...]) -> Extent:
    return None if None in extents else math.prod(n for n in extents if n is not None)
