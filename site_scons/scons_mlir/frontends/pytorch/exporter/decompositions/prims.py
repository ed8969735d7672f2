"""PyTorch's rules end in operators of its `prims` set. Each goes back to an aten operator."""

from typing import Any

import torch

from .registry import RULES, decomposes

aten, prims = torch.ops.aten, torch.ops.prims

for _name in prims:
    for _overload in getattr(prims, _name).overloads():
        _operator = getattr(getattr(prims, _name), _overload)
        if hasattr(_operator, "impl_aten") and not _operator._schema.is_mutable:
            RULES[_operator] = _operator.impl_aten


@decomposes(prims.convert_element_type.default)
def _convert(x: Any, dtype: Any) -> Any:
    return x.to(dtype)


@decomposes(prims.collapse_view.default, prims.collapse.default)
def _collapse(x: Any, start: int, end: int) -> Any:
    return x.flatten(start, end)


@decomposes(prims.reshape.default)
def _reshape(x: Any, sizes: list[Any]) -> Any:
    return x.reshape(sizes)


@decomposes(prims.copy_strided.default, prims.clone.default, prims.view_of.default)
def _same(x: Any, *_: Any, **__: Any) -> Any:
    return x.clone()
