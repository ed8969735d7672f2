"""Has the trace of `self.buffer = value` end with a write to the buffer.

torch.export does that only for the root module's buffers and only for computed values. It also
writes while a result or another new value is still the old buffer.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch.nn.modules.module import _global_buffer_registration_hooks as registration_hooks
from torch.utils import _pytree as pytree


@contextlib.contextmanager
def as_writes(model: Any, buffers: list[tuple[dict[str, Any], str]]) -> Iterator[None]:
    """Each buffer is given by its module's table and its key there."""
    if not buffers:
        yield
        return
    models_own = set(registration_hooks)
    starts: list[tuple[dict[str, Any], str, Any]] = []

    def before(*_: Any) -> None:
        for key in registration_hooks.keys() - models_own:
            del registration_hooks[key]
        starts[:] = [(table, key, table[key]) for table, key in buffers]

    def after(_model: Any, _arguments: Any, result: Any) -> Any:
        assigned = [(table, key, old) for table, key, old in starts if table[key] is not old]
        if assigned:
            result = pytree.tree_map_only(torch.Tensor, torch.clone, result)
        values = [table[key].clone() for table, key, _ in assigned]
        for (table, key, old), value in zip(assigned, values, strict=True):
            table[key] = old.copy_(value)
        return result

    with model.register_forward_pre_hook(before, prepend=True), model.register_forward_hook(after):
        yield
