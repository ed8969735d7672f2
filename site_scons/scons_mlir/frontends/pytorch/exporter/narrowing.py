"""export_dtype=: the model computes in 16 bits, and still takes and returns f32."""

from typing import Any

import torch
from torch.utils import _pytree as pytree

from .calling import tensors_in
from .loading import Example
from .refusal import Refusal

_DTYPES = {"bf16": torch.bfloat16, "f16": torch.float16}
#: From here on a number is a mask's, which stands for an infinity but must stay finite.
_MASKING = 1e9


def narrow(example: Example, name: str) -> None:
    if not example.is_module:
        raise Refusal(
            f"export_dtype={name} needs a module, and an exported program has its types already. "
            "Return the module, or convert it before you export it."
        )
    dtype, copies = _DTYPES[name], list[Any]()

    def narrowed(x: Any) -> Any:
        if x.dtype != torch.float32:
            return x
        most, size = torch.finfo(dtype).max, x.abs()
        return torch.where((size >= _MASKING) & (size < torch.inf), x.clamp(-most, most), x).to(
            dtype
        )

    def stored(weight: Any) -> Any:
        new = narrowed(weight)
        if new is not weight and (lost := weight[new.isinf() & weight.isfinite()]).numel():
            raise Refusal(
                f"a weight holds {float(lost[0]):g}, which is too large for export_dtype={name}. "
                "Use bf16."
            )
        return new

    def widened(x: Any) -> Any:
        return x.float() if x.dtype == dtype else x

    def before(_: Any, *inputs: Any) -> Any:
        given = pytree.tree_map_only(torch.Tensor, narrowed, inputs)
        pairs = zip(tensors_in(inputs), tensors_in(given), strict=True)
        copies[:] = [(new, new._version) for old, new in pairs if new is not old]
        return given

    def after(_: Any, inputs: Any, result: Any) -> Any:
        if any(copy._version != version for copy, version in copies):
            raise Refusal(
                f"the model writes to an f32 input, and with export_dtype={name} only a copy would "
                f"change. Give that input as {name} in the example."
            )
        copies.clear()
        return pytree.tree_map_only(torch.Tensor, widened, result)

    for buffer in example.model.buffers():  # an object such as a cache may hold it too
        if buffer.dtype == torch.float32:
            buffer.data = stored(buffer.data)
    example.model._apply(stored)
    for module in example.model.modules():
        for key, member in list(vars(module).items()):
            if isinstance(member, torch.Tensor):
                setattr(module, key, stored(member))
    example.model.register_forward_pre_hook(before, with_kwargs=True)
    example.model.register_forward_hook(after)
