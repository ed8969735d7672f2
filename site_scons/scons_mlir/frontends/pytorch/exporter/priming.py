"""Tells a table that the first call fills from something that it keeps of the example's values."""

import contextlib
import copy
from collections.abc import Callable
from typing import Any

import torch

from .buffers import State
from .refusal import Refusal


def unused_copy(model: Any) -> Any:
    """It shares the parameters. None if the model cannot be copied."""
    with contextlib.suppress(Exception):
        return copy.deepcopy(model, {id(each): each for each in model.parameters()})
    return None


def require_unprimed(model: Any, unused: Any, state: State, run: Callable[[Any], Any]) -> None:
    """`run` gives a model's tensors for other values than the example's."""
    try:
        with state.undoing():
            pairs = list(zip(_seeded(run, model), _seeded(run, unused), strict=True))
    except Exception:  # it may not take those values
        return
    if not all(torch.allclose(*pair, rtol=1e-2, atol=1e-4, equal_nan=True) for pair in pairs):
        raise Refusal(
            "the model keeps something of its first call's inputs, which would here be the "
            "example's. Keep it in a buffer that every call writes, with torch.where for example."
        )


def _seeded(run: Callable[[Any], Any], model: Any) -> list[Any]:
    with torch.random.fork_rng([]):
        return [each.detach().clone() for each in run(model)]
