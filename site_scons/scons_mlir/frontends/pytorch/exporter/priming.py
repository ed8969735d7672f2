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


def require_unprimed(
    model: Any, unused: Any, state: State, run: Callable[[Any, bool], Any]
) -> None:
    """`run` gives a model's tensors for other floats, and if it is asked to, other integers."""
    for of_integers in (True, False):
        with contextlib.suppress(Exception), state.undoing():  # it may not take those values
            both = (_seeded(run, each, of_integers) for each in (model, unused_copy(unused)))
            pairs = list(zip(*both, strict=True))
            break
    else:
        return
    if not all(torch.allclose(*pair, rtol=1e-2, atol=1e-4, equal_nan=True) for pair in pairs):
        raise Refusal(
            "the model keeps something of its first call's inputs, which would here be the "
            "example's. Keep it in a buffer that every call writes, with torch.where for example."
        )


def _seeded(run: Callable[[Any, bool], Any], model: Any, of_integers: bool) -> list[Any]:
    with torch.random.fork_rng([]):
        return [each.detach().clone() for each in run(model, of_integers)]
