"""Breaks operators into those that `linalg` or torch-mlir lowers rightly.

A rule of ours comes first, and then PyTorch's own.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.utils import _pytree as pytree
from torch_mlir.extras.fx_decomp_util import get_decomposition_table

from ..linalg import LOWERINGS, is_supported
from ..linalg.registry import overloads
from ..refusal import Refusal, source_lines
from . import (  # noqa: F401
    convolutions,
    elements,
    indexing,
    losses,
    nearest,
    networks,
    pools,
    prims,
    products,
    quantization,
    reductions,
    resizing,
    sampling,
    sorting,
    views,
)
from .in_place import IN_PLACE
from .registry import RULES, RULES_FOR_ANY_TYPE, Unsupported

aten = torch.ops.aten
#: PyTorch has rules for these too, but torch-mlir's linalg is right, and simpler.
_LEFT_TO_TORCH_MLIR = {
    *overloads(aten.alias, aten.clone, aten.view, aten.permute, aten.expand, aten.repeat),
    *overloads(aten.squeeze.dim, aten.unsqueeze, aten.slice.Tensor, aten.slice_scatter),
    *overloads(aten.cat, aten.flip, aten.constant_pad_nd, aten.sym_numel.default),
}
_Rule = Callable[..., Any]
#: The operators that are being broken down, outermost first.
_underway: list[Any] = []


@functools.cache
def _table() -> dict[Any, _Rule]:
    for_any_type = get_decomposition_table()
    known = {
        operator: rule
        for operator, rule in torch._decomp.decomposition_table.items()
        if getattr(operator, "namespace", "") == "aten" and _is_plain(operator)
    }
    known |= dict(torch.export.default_decompositions().items())
    known |= for_any_type
    for operator in (*LOWERINGS, *_LEFT_TO_TORCH_MLIR):
        known.pop(operator, None)
    for operator in RULES:  # a rule that PyTorch has put here would come before ours
        if operator.py_kernels.pop(torch._C.DispatchKey.Autograd, None):
            operator._dispatch_cache.clear()
    return {
        operator: functools.partial(_decompose, operator, known.get(operator), for_any_type)
        for operator in {*known, *for_any_type, *RULES}
    }


def decomposition_table(has_state: bool = False) -> dict[Any, _Rule]:
    table = dict(_table())  # PyTorch takes entries out
    for operator, rule in IN_PLACE.items() if has_state else ():
        table[operator] = functools.partial(table[operator], first=rule)
    return table


def _is_plain(operator: Any) -> bool:
    """Random operators stay whole, so that the refusal can name them."""
    return (
        not operator._schema.is_mutable and torch.Tag.nondeterministic_seeded not in operator.tags
    )


def _decompose(
    operator: Any,
    pytorchs: _Rule | None,
    for_any_type: dict[Any, _Rule],
    /,
    *args: Any,
    first: _Rule | None = None,
    **kw: Any,
) -> Any:
    tensors = filter(torch.is_tensor, pytree.tree_leaves((args, kw)))
    rules = [first, RULES.get(operator), pytorchs]
    if operator.namespace == "aten" and not all(is_supported(each.dtype) for each in tensors):
        rules = [RULES_FOR_ANY_TYPE.get(operator), for_any_type.get(operator)]
    elif operator in _underway and _underway[-1].namespace == "prims":
        rules = [RULES.get(operator)]  # PyTorch's rule only gave the operator another name
    _underway.append(operator)
    try:
        for rule in filter(None, rules):
            if (result := rule(*args, **kw)) is not NotImplemented:
                return result
        return NotImplemented
    except Refusal:
        raise
    except Exception as error:  # they raise many kinds
        place = source_lines(torch.fx.traceback.get_current_meta().get("stack_trace", ""))
        reason = f"PyTorch could not break it into basic operators: {error}".splitlines()[0]
        reason = str(error) if isinstance(error, Unsupported) else reason
        lines = [f"cannot lower the operator {_underway[0]}", *place, reason]
        raise Refusal("\n".join(lines)) from None
    finally:
        _underway.pop()
