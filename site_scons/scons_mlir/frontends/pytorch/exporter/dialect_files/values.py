"""Between the torch dialect's values and those that `linalg` computes with."""

from typing import Any

from ..building import make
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


def to_torch(made: Tensor | Scalar, type: Any) -> Any:
    like = like_of(type)
    if isinstance(made, Scalar):
        value = made.to(like.dtype).value
        return make(f"torch_c.from_{value.type}", [value], type)
    value = make("tensor.cast", [made.value], tensor_type(like.sizes or (), like.dtype))
    return make("torch_c.from_builtin_tensor", [value], type)
