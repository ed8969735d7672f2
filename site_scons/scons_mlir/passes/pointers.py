"""Between memrefs and plain addresses."""

import itertools
from collections.abc import Iterator, Sequence

from scons_mlir.ir import Builder, Op, Shaped, Value
from scons_mlir.ir.types import filled_in

POINTER = "!llvm.ptr"
_DESCRIPTOR = "!llvm.struct<(ptr, ptr, i64)>"  # of a 0-d memref


def slots_of(build: Builder, array: Value) -> Iterator[Value]:
    """Pointers to the elements of an array of 64-bit slots."""
    for position in itertools.count():
        element = f"llvm.getelementptr $0[{position}] : ({POINTER}) -> {POINTER}, i64"
        yield build.value(POINTER, element, array)


def on_stack(build: Builder, type: str, count: int = 1) -> Value:
    allocate = f"llvm.alloca $0 x {type} : (i64) -> {POINTER}"
    return build.value(POINTER, allocate, build.constant(count, "i64"))


def pack(build: Builder, values: Sequence[Value]) -> Value:
    """A pointer to a copy of these values on the stack, a slot for each."""
    array = on_stack(build, "i64", len(values))
    for value, slot in zip(values, slots_of(build, array), strict=False):
        build.add(Op("llvm.store", [value, slot]))
    return array


def address_of(build: Builder, symbol: str) -> Value:
    return build.value(POINTER, f"llvm.mlir.addressof {symbol} : {POINTER}")


def as_pointer(build: Builder, address: Value) -> Value:
    return build.cast("llvm.inttoptr", build.as_i64(address), POINTER)


def first_address(build: Builder, buffer: Value, indices: Sequence[Value] = ()) -> Value:
    """The address of the element at these indices, or of the first."""
    shaped = buffer.shaped
    base, offset = buffer, None
    if indices or shaped.offset != 0:
        base, offset, *extents = build.strided_metadata(buffer)
        for index, stride in zip(indices, extents[shaped.rank :], strict=False):
            offset = build.binary("addi", offset, build.binary("muli", index, stride))
    extract = f"memref.extract_aligned_pointer_as_index $0 : {base.type} -> index"
    address = build.value("index", extract, base)
    if offset:
        return build.binary("addi", address, build.binary("muli", offset, shaped.width))
    return address


def buffer_at(build: Builder, address: Value, type: str, sizes: Sequence[Value] = ()) -> Value:
    """A contiguous memref. Not a memref.view: expand-strided-metadata drops its byte shift."""
    base = base_at(build, as_pointer(build, address), Shaped.of(type).element)
    return contiguous_view(build, base, type, sizes)


def first_pointer(build: Builder, buffer: Value) -> Value:
    """Not by way of an integer, so that LLVM still knows which buffer it points into."""
    base, offset, *_ = build.strided_metadata(buffer)
    descriptor = build.cast("builtin.unrealized_conversion_cast", base, _DESCRIPTOR)
    pointer = build.value(POINTER, f"llvm.extractvalue $0[1] : {_DESCRIPTOR}", descriptor)
    element = f"!llvm.array<{buffer.shaped.width} x i8>"
    step = f"llvm.getelementptr inbounds $0[$1] : ({POINTER}, i64) -> {POINTER}, {element}"
    return build.value(POINTER, step, pointer, build.as_i64(offset))


def buffer_from(build: Builder, pointer: Value, type: str) -> Value:
    """A memref whose sizes and strides are all in its type."""
    return build.reinterpret(base_at(build, pointer, Shaped.of(type).element), Shaped.of(type), [])


def base_at(build: Builder, pointer: Value, element: str) -> Value:
    """A 0-d memref."""
    descriptor = build.value(_DESCRIPTOR, f"llvm.mlir.zero : {_DESCRIPTOR}")
    insert = f"llvm.insertvalue $0, $1[1] : {_DESCRIPTOR}"
    descriptor = build.value(_DESCRIPTOR, insert, pointer, descriptor)
    return build.cast("builtin.unrealized_conversion_cast", descriptor, f"memref<{element}>")


def contiguous_view(build: Builder, base: Value, type: str, open_sizes: Sequence[Value]) -> Value:
    shaped = Shaped.of(type)
    sizes = filled_in(shaped.sizes, open_sizes)
    open_axes = (axis for axis, stride in enumerate(shaped.strides) if stride is None)
    open_strides = [build.product(sizes[axis + 1 :]) for axis in open_axes]
    return build.reinterpret(base, shaped, [*open_sizes, *open_strides])
