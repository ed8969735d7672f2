"""Between memrefs and plain addresses."""

import itertools
from collections.abc import Iterator, Sequence

from scons_mlir.ir import Builder, Shaped, Value

POINTER = "!llvm.ptr"
_DESCRIPTOR = "!llvm.struct<(ptr, ptr, i64)>"  # of a 0-d memref


def slots_of(build: Builder, array: Value) -> Iterator[Value]:
    """Pointers to the elements of an array of 64-bit slots."""
    for position in itertools.count():
        element = f"llvm.getelementptr $0[{position}] : ({POINTER}) -> {POINTER}, i64"
        yield build.value(POINTER, element, array)


def first_address(build: Builder, buffer: Value, indices: Sequence[Value] = ()) -> Value:
    """The address of the element at these indices, or of the first."""
    shaped = Shaped.of(buffer.type)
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


def buffer_at(build: Builder, address: Value, type: str, open_sizes: Sequence[Value]) -> Value:
    """A contiguous memref. Not a memref.view: expand-strided-metadata drops its byte shift."""
    shaped = Shaped.of(type)
    pointer = build.cast("llvm.inttoptr", build.cast("arith.index_cast", address, "i64"), POINTER)
    descriptor = build.value(_DESCRIPTOR, f"llvm.mlir.zero : {_DESCRIPTOR}")
    insert = f"llvm.insertvalue $0, $1[1] : {_DESCRIPTOR}"
    descriptor = build.value(_DESCRIPTOR, insert, pointer, descriptor)
    base = build.cast("builtin.unrealized_conversion_cast", descriptor, f"memref<{shaped.element}>")

    given = iter(open_sizes)
    sizes = [next(given) if size is None else size for size in shaped.sizes]
    open_strides = [
        build.product(sizes[axis + 1 :])
        for axis, stride in enumerate(shaped.strides)
        if stride is None
    ]
    return build.reinterpret(base, shaped, [*open_sizes, *open_strides])
