"""export_dtype=: the model computes in 16 bits, and still takes and returns f32."""

from typing import Any

import torch
from torch.utils import _pytree as pytree

from .calling import tensors_in
from .loading import Example
from .refusal import Refusal

_DTYPES = {"bf16": torch.bfloat16, "f16": torch.float16}


def narrow(example: Example, name: str) -> None:
    if not example.is_module:
        raise Refusal(
            f"export_dtype={name} needs a module, and an exported program has its types already. "
            "Return the module, or convert it before you export it."
        )
    dtype, copies = _DTYPES[name], list[Any]()

    def cast(nested: Any, old: Any, new: Any) -> Any:
        return pytree.tree_map_only(
            torch.Tensor, lambda x: x.to(new) if x.dtype == old else x, nested
        )

    def before(_: Any, *inputs: Any) -> Any:
        narrowed = cast(inputs, torch.float32, dtype)
        pairs = zip(tensors_in(inputs), tensors_in(narrowed), strict=True)
        copies[:] = [(new, new._version) for old, new in pairs if new is not old]
        return narrowed

    def after(_: Any, inputs: Any, result: Any) -> Any:
        if any(copy._version != version for copy, version in copies):
            raise Refusal(
                f"the model writes to an f32 input, and with export_dtype={name} only a copy would "
                f"change. Give that input as {name} in the example."
            )
        copies.clear()
        return cast(result, dtype, torch.float32)

    example.model._apply(lambda weight: cast(weight, torch.float32, dtype))
    example.model.register_forward_pre_hook(before, with_kwargs=True)
    example.model.register_forward_hook(after)
