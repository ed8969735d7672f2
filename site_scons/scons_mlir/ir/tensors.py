"""Making tensors from others: reshapes, slices and changes of the axes' order."""

from collections.abc import Sequence

from scons_mlir.ir import linalg
from scons_mlir.ir.builder import Builder
from scons_mlir.ir.linalg import Access
from scons_mlir.ir.model import Value
from scons_mlir.ir.types import Shaped

#: An offset, a size or a step.
Index = Value | int
#: An offset, a size and a step for each axis.
Bounds = Sequence[Sequence[Index]]
#: Of a reshape: the axes of the higher rank that make up each of the lower.
Groups = Sequence[Sequence[int]]
RESHAPES = ("tensor.collapse_shape", "tensor.expand_shape")
VIEWS = (*RESHAPES, "tensor.extract_slice")


def tensor_type(sizes: Sequence[Index], element: str) -> str:
    return Shaped(tuple(n if isinstance(n, int) else None for n in sizes), element).tensor


def empty(build: Builder, sizes: Sequence[Index], element: str) -> Value:
    return build.empty(tensor_type(sizes, element), [n for n in sizes if isinstance(n, Value)])


def empty_like(build: Builder, tensor: Value, type: str = "") -> Value:
    return build.empty(type or tensor.type, build.open_sizes(tensor))


def expand(build: Builder, source: Value, groups: Groups, sizes: Sequence[Index]) -> Value:
    type = tensor_type(sizes, source.element)
    operands = [source]
    syntax = f"tensor.expand_shape $0 {groups} output_shape {_spell(sizes, operands)}"
    return build.value(type, f"{syntax} : {source.type} into {type}", *operands)


def collapse(build: Builder, source: Value, groups: Groups, type: str = "") -> Value:
    type = type or source.shaped.collapsed(groups).tensor
    syntax = f"tensor.collapse_shape $0 {groups} : {source.type} into {type}"
    return build.value(type, syntax, source)


def splitting(rank: int, axis: int) -> list[list[int]]:
    """The groups of a reshape that makes two axes of this one."""
    return [[n] if n < axis else [n, n + 1] if n == axis else [n + 1] for n in range(rank)]


def extract_slice(build: Builder, source: Value, bounds: Bounds, type: str = "") -> Value:
    """Without a type, it keeps all axes."""
    type = type or tensor_type([size for _, size, _ in bounds], source.element)
    operands = [source]
    lists = " ".join(_spell(column, operands) for column in zip(*bounds, strict=True))
    syntax = f"tensor.extract_slice $0{lists} : {source.type} to {type}"
    return build.value(type, syntax, *operands)


def insert_slice(build: Builder, part: Value, whole: Value, bounds: Bounds) -> Value:
    operands = [part, whole]
    lists = " ".join(_spell(column, operands) for column in zip(*bounds, strict=True))
    syntax = f"tensor.insert_slice $0 into $1{lists} : {part.type} into {whole.type}"
    return build.value(whole.type, syntax, *operands)


def transpose(build: Builder, source: Value, order: Sequence[int]) -> Value:
    """Axis i of the result is axis order[i] of the source."""
    sizes = build.sizes(source)
    destination = empty(build, [sizes[axis] for axis in order], source.element)
    read = Access.of_loops(map(order.index, range(len(order))))
    return build.add(linalg.copy(source, destination, read)).result


def behind_reshapes(value: Value) -> Value:
    return value.behind(*RESHAPES)


def filled(build: Builder, scalar: Value, sizes: Sequence[Index]) -> Value:
    return build.add(linalg.fill(scalar, empty(build, sizes, scalar.type))).result


def _spell(extents: Sequence[Index], operands: list[Value]) -> str:
    words = []
    for extent in extents:
        words.append(f"${len(operands)}" if isinstance(extent, Value) else str(extent))
        operands += [extent] if isinstance(extent, Value) else []
    return f"[{', '.join(words)}]"
