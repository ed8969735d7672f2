"""A memref as expressions for its offset, sizes and strides. Views of it cost no code."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from scons_mlir.analysis.host import expanded_sizes, slice_bounds
from scons_mlir.backends.kokkos.emitter.expressions import Code, Term, braced, call, product, total
from scons_mlir.backends.kokkos.emitter.scalars import cxx_type
from scons_mlir.ir import Op, Shaped, Value, attributes
from scons_mlir.ir.types import Extent, filled_in, is_memref


@dataclass(frozen=True)
class Buffer:
    #: A pointer on the host. In a launch, a View or a private array.
    base: Code
    offset: Term
    sizes: tuple[Term, ...]
    strides: tuple[Term, ...]
    is_private: bool = False

    @staticmethod
    def contiguous(base: Code, type: str, open_sizes: Sequence[Term]) -> Buffer:
        sizes = tuple(filled_in(Shaped.of(type).sizes, open_sizes))
        return Buffer(base, 0, sizes, _row_major(sizes))

    @staticmethod
    def from_parts(type: str, parts: Sequence[Term]) -> Buffer:
        shaped, given = Shaped.of(type), iter(parts[1:])
        offset, *sizes = filled_in([shaped.offset, *shaped.sizes], given)
        strides = _row_major(sizes) if shaped.layout is None else filled_in(shaped.layout, given)
        return Buffer(Code(str(parts[0])), offset, tuple(sizes), tuple(strides))

    def parts(self, type: str) -> list[Term]:
        """The base, and what its type leaves open, in the order of `declare_parts`."""
        shaped = Shaped.of(type)
        extents = [shaped.offset, *shaped.sizes, *(shaped.layout or ())]
        known = zip([self.offset, *self.sizes, *self.strides], extents, strict=False)
        return [self.base, *(term for term, extent in known if extent is None)]

    def for_call(self, type: str) -> list[Term]:
        """The kernel ABI."""
        shaped = Shaped.of(type)
        known = zip(self.sizes + self.strides, shaped.sizes + shaped.strides, strict=True)
        return [self.first, *(term for term, extent in known if extent is None)]

    @property
    def first(self) -> Term:
        return total(self.base, self.offset)

    @property
    def span(self) -> Term:
        """The number of elements from its first to its last."""
        if self.strides == _row_major(self.sizes):
            return product(*self.sizes)
        if 0 in self.sizes or not all(isinstance(n, int) for n in self.sizes + self.strides):
            return call("span", braced(self.sizes), braced(self.strides))
        last = [total(size, -1) for size in self.sizes]
        return total(1, *map(product, last, self.strides))

    def position(self, indices: Sequence[Term]) -> Term:
        return total(self.offset, *map(product, self.strides, indices))

    def element(self, indices: Sequence[Term]) -> Code:
        at = self.position(indices)
        return Code(f"{self.base}[{at}]") if self.is_private else call(str(self.base), at)


def declare_parts(type: str, name: str) -> list[tuple[str, str]]:
    """The types and names of the variables that hold a scalar or a memref."""
    if not is_memref(type):
        return [(f"{cxx_type(type)} ", name)]
    shaped = Shaped.of(type)
    found = [(f"{cxx_type(shaped.element)} *", name)]
    found += [("Index ", f"{name}_offset")] * (shaped.offset is None)
    for kind, extents in (("size", shaped.sizes), ("stride", shaped.layout or ())):
        found += [("Index ", f"{name}_{kind}{n}") for n, e in enumerate(extents) if e is None]
    return found


def view_of(op: Op, source: Buffer, term: Callable[[Value | int], Term]) -> Buffer | None:
    """The result of an op that only rearranges, with the numbers that its type knows."""
    match op.name:
        case "memref.cast" | "memref.assume_alignment":
            found = source
        case "memref.subview":
            found = _slice(op, source, term)
        case "memref.reinterpret_cast":
            lists = attributes.mixed_lists(op, "offsets", "sizes", "strides")
            (offset,), sizes, strides = (tuple(map(term, each)) for each in lists)
            found = replace(source, offset=offset, sizes=sizes, strides=strides)
        case "memref.expand_shape":
            found = _expanded(op, source, tuple(map(term, expanded_sizes(op))))
        case "memref.collapse_shape":
            found = _collapsed(op, source)
        case _:
            return None
    shaped = op.result.shaped
    sizes = _preferring(shaped.sizes, found.sizes)
    strides = _row_major(sizes) if shaped.layout is None else found.strides
    return replace(found, sizes=sizes, strides=_preferring(shaped.strides, strides))


def _slice(op: Op, source: Buffer, term: Callable[[Value | int], Term]) -> Buffer:
    shaped, bounds = op.result.shaped, slice_bounds(op)
    sizes: list[Term] = []
    strides: list[Term] = []
    for axis, (_, size, step) in enumerate(bounds):
        stride = product(source.strides[axis], term(step))
        may_drop = size == 1 and len(bounds) - axis > shaped.rank - len(sizes)
        if not may_drop or shaped.sizes[len(sizes) :][:1] == (1,):
            sizes.append(term(size))
            strides.append(stride)
    offset = source.position([term(start) for start, _, _ in bounds])
    return replace(source, offset=offset, sizes=tuple(sizes), strides=tuple(strides))


def _expanded(op: Op, source: Buffer, sizes: tuple[Term, ...]) -> Buffer:
    groups = attributes.read(op.properties["reassociation"])
    strides = [
        product(stride, *sizes[axis + 1 : group[-1] + 1])
        for stride, group in zip(source.strides, groups, strict=True)
        for axis in group
    ]
    return replace(source, sizes=sizes, strides=tuple(strides) or _row_major(sizes))


def _collapsed(op: Op, source: Buffer) -> Buffer:
    groups = attributes.read(op.properties["reassociation"])
    sizes = (product(*(source.sizes[axis] for axis in group)) for group in groups)
    innermost = (max((n for n in g if source.sizes[n] != 1), default=g[-1]) for g in groups)
    return replace(source, sizes=tuple(sizes), strides=tuple(source.strides[n] for n in innermost))


def _row_major(sizes: Sequence[Term]) -> tuple[Term, ...]:
    return tuple(product(*sizes[axis + 1 :]) for axis in range(len(sizes)))


def _preferring(extents: Sequence[Extent], terms: Sequence[Term]) -> tuple[Term, ...]:
    return tuple(term if n is None else n for n, term in zip(extents, terms, strict=True))
