"""Between the torch dialect's values and those that `linalg` computes with."""

from typing import Any

from torch_mlir import ir

from ..building import made_by, make
from ..linalg.scalars import Scalar, element_type
from ..linalg.tensors import Tensor, tensor_type
from .reading import like_of


def from_torch(value: Any) -> Any:
    """A Tensor or a Scalar."""
    like = like_of(value.type)
    if like.sizes is None:
        type = element_type(like.dtype)
        return Scalar(make(f"torch_c.to_{type}", [value], type), like.dtype)
    type = tensor_type(like.sizes, like.dtype)
    return Tensor(make("torch_c.to_builtin_tensor", [value], type), like.dtype)


def integer(number: int) -> Any:
    return make("torch.constant.int", [], ir.Type.parse("!torch.int"), value=f"{number} : i64")


def cast(value: Any, type: Any) -> Any:
    return value if value.type == type else make("torch.tensor_static_info_cast", [value], type)


def uncast(value: Any) -> Any:
    while op := made_by(value, "torch.tensor_static_info_cast"):
        value = op.operands[0]
    return value


def to_torch(made: Tensor | Scalar, type: Any) -> Any:
    like = like_of(type)
    if isinstance(made, Scalar):
        value = made.to(like.dtype).value
        return make(f"torch_c.from_{value.type}", [value], type)
    value = make("tensor.cast", [made.value], tensor_type(like.sizes or (), like.dtype))
    return make("torch_c.from_builtin_tensor", [value], type)
