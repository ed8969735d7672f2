"""Tensors that keep PyTorch's type, and the linalg.generic that makes one from others."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch_mlir import ir
from torch_mlir.dialects import linalg

from ..building import index_constant, make
from .scalars import Scalar, element_type

#: A size is a number, or an i64 that is known only at run time.
Size = int | Scalar


@dataclass
class Tensor:
    value: Any
    dtype: Any

    @property
    def ndim(self) -> int:
        return int(self.value.type.rank)

    def size(self, dim: int) -> Size:
        if not self.value.type.is_dynamic_dim(dim):
            return int(self.value.type.shape[dim])
        index = make("tensor.dim", [self.value, index_constant(dim)], ir.IndexType.get())
        return Scalar.of_index(index)

    def sizes(self) -> list[Size]:
        return [self.size(dim) for dim in range(self.ndim)]

    def extract(self, indices: Sequence[Any]) -> Scalar:
        element = make("tensor.extract", [self.value, *indices], element_type(self.dtype))
        return Scalar(element, self.dtype)


#: A tensor, and the affine expression of the loops d0, d1, … for each of its dimensions.
Access = tuple[Tensor, Sequence[str]]


def tensor_type(sizes: Sequence[Any], dtype: Any) -> Any:
    dynamic = ir.ShapedType.get_dynamic_size()
    shape = [size if isinstance(size, int) else dynamic for size in sizes]
    return ir.RankedTensorType.get(shape, element_type(dtype))


def empty(sizes: Sequence[Size], dtype: Any) -> Tensor:
    open_sizes = [size.as_index() for size in sizes if isinstance(size, Scalar)]
    return Tensor(make("tensor.empty", open_sizes, tensor_type(sizes, dtype)), dtype)


def filled(sizes: Sequence[Size], element: Scalar) -> Tensor:
    return Tensor(
        linalg.fill(element.value, outs=[empty(sizes, element.dtype).value]), element.dtype
    )


def loops(count: int) -> list[str]:
    return [f"d{loop}" for loop in range(count)]


def loop_index(loop: int) -> Any:
    return make("linalg.index", [], ir.IndexType.get(), dim=f"{loop} : i64")


def broadcast_sizes(tensors: Sequence[Tensor]) -> list[Size]:
    """PyTorch has settled what broadcasts: only a size that is always one."""
    sizes: list[Size] = [1] * max((tensor.ndim for tensor in tensors), default=0)
    for tensor in tensors:
        for dim, size in enumerate(tensor.sizes(), len(sizes) - tensor.ndim):
            if _is_one(sizes[dim]) or (isinstance(size, int) and size != 1):
                sizes[dim] = size
    return sizes


def broadcast(tensor: Tensor, sizes: Sequence[Size], along: Sequence[str]) -> Access:
    """Reads it as if it had those sizes, over which those loops run."""
    pairs = list(zip(sizes, along, strict=True))[len(sizes) - tensor.ndim :]
    return tensor, [
        "0" if own == 1 and not _is_one(size) else loop
        for own, (size, loop) in zip(tensor.value.type.shape, pairs, strict=True)
    ]


def generic(
    reads: Sequence[Access],
    start: Access,
    body: Callable[..., Scalar],
    reductions: Sequence[int] = (),
) -> Tensor:
    """`body` takes an element of each tensor that is read, then that of the result so far."""
    result, written = start
    count = sum(axis != "0" for axis in written) + len(reductions)
    accesses = [*reads, start]
    maps = (f"affine_map<({', '.join(loops(count))}) -> ({', '.join(a)})>" for _, a in accesses)
    kinds = ("reduction" if loop in reductions else "parallel" for loop in range(count))
    attributes = {
        "indexing_maps": f"[{', '.join(maps)}]",
        "iterator_types": f"[{', '.join(f'#linalg.iterator_type<{kind}>' for kind in kinds)}]",
        "operandSegmentSizes": f"array<i32: {len(reads)}, 1>",
    }
    op = ir.Operation.create(
        "linalg.generic",
        [result.value.type],
        [tensor.value for tensor, _ in accesses],
        {name: ir.Attribute.parse(text) for name, text in attributes.items()},
        regions=1,
    )
    dtypes = [tensor.dtype for tensor, _ in accesses]
    block = op.regions[0].blocks.append(*map(element_type, dtypes))
    with ir.InsertionPoint(block):
        element = body(*map(Scalar, block.arguments, dtypes))
        ir.Operation.create("linalg.yield", [], [element.to(result.dtype).value])
    return Tensor(op.result, result.dtype)


def generate(
    sizes: Sequence[Size], dtype: Any, reads: Sequence[Access], body: Callable[..., Scalar]
) -> Tensor:
    """Each element of the result is `body` of an element of each tensor that is read."""
    start = empty(sizes, dtype), loops(len(sizes))
    return generic(reads, start, lambda *elements: body(*elements[:-1]))


def elementwise(dtype: Any, body: Callable[..., Scalar], *operands: Any) -> Tensor:
    """`body` takes an element for each operand that is a tensor, and the others as they are."""
    tensors = [operand for operand in operands if isinstance(operand, Tensor)]
    sizes = broadcast_sizes(tensors)

    def compute(*elements: Scalar) -> Scalar:
        taken = iter(elements)
        return body(*(next(taken) if isinstance(each, Tensor) else each for each in operands))

    reads = [broadcast(tensor, sizes, loops(len(sizes))) for tensor in tensors]
    return generate(sizes, dtype, reads, compute)


def common_dtype(left: Any, right: Any) -> Any:
    """The type to which PyTorch converts both before it compares them."""

    def stand_in(operand: Any) -> Any:
        if isinstance(operand, Tensor):
            return torch.empty([1] * operand.ndim, dtype=operand.dtype, device="meta")
        if isinstance(operand, Scalar):
            return 1.0 if operand.is_float else True if operand.bits == 1 else 1
        return operand

    return torch.result_type(stand_in(left), stand_in(right))


def _is_one(size: Size) -> bool:
    return isinstance(size, int) and size == 1
