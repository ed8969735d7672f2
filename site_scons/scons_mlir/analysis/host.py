"""Entries, and the views of buffers in them."""

import math

from scons_mlir.ir import Op, Value
from scons_mlir.ir.attributes import mixed_lists
from scons_mlir.ir.syntax import Attributes, items, read_dictionary

RESHAPES = ("memref.cast", "memref.collapse_shape", "memref.expand_shape")
VIEWS = (*RESHAPES, "memref.subview", "memref.reshape", "memref.reinterpret_cast", "memref.view")

#: These touch no element.
VIEWING = (*VIEWS, "memref.dim", "memref.extract_strided_metadata")

#: On an argument: the name of the checkpoint's tensor that it takes.
WEIGHT = "scons_mlir.weight"
#: On an argument and on the result that is its next value: a name that entries share.
STATE = "scons_mlir.state"
#: On the linalg ops of one kernel: a number of their own.
KERNEL = "scons_mlir.kernel"


def attributes_of(function: Op, which: str, count: int) -> list[Attributes]:
    """A function's `arg_attrs` or `res_attrs`."""
    given = [read_dictionary(entry)[0] for entry in items(function.properties.get(which))]
    return given or [{} for _ in range(count)]


def argument_attributes(function: Op) -> list[Attributes]:
    return attributes_of(function, "arg_attrs", len(function.body.arguments))


def described_arguments(function: Op) -> dict[Value, Attributes]:
    return dict(zip(function.body.arguments, argument_attributes(function), strict=True))


def is_public(function: Op) -> bool:
    return function.properties.get("sym_visibility") in (None, '"public"')


def underlying(buffer: Value) -> Value:
    """The buffer that this is a view of."""
    return buffer.behind(*VIEWS, "memref.extract_strided_metadata")


def slice_bounds(slice: Op) -> list[tuple[int | Value, ...]]:
    """The offset, size and step along each axis of the whole."""
    first = 2 if slice.name == "tensor.insert_slice" else 1
    lists = mixed_lists(slice, "offsets", "sizes", "strides", first_operand=first)
    return list(zip(*lists, strict=True))


def expanded_sizes(expansion: Op) -> list[int | Value]:
    return mixed_lists(expansion, "output_shape")[0]


def alignment(buffer: Value, at_most: int) -> int:
    """What the address of a view's first element is a multiple of, if its buffer's is."""
    shaped = buffer.shaped
    if shaped.offset is not None:
        return math.gcd(at_most, shaped.offset * shaped.width)
    if reshape := buffer.made_by(*RESHAPES):
        return alignment(reshape.operands[0], at_most)
    if subview := buffer.made_by("memref.subview"):
        source = subview.operands[0]
        offsets = (n if isinstance(n, int) else 1 for n, _, _ in slice_bounds(subview))
        axes = zip(offsets, source.shaped.strides, strict=True)
        steps = (offset * (stride or 1) * shaped.width for offset, stride in axes)
        return math.gcd(alignment(source, at_most), *steps)
    return shaped.width
