"""Which pipeline a program goes through."""

from collections.abc import Callable, Sequence
from typing import Any

from scons_mlir import backends
from scons_mlir.backends.target import Target
from scons_mlir.errors import UserError, suggestion
from scons_mlir.graph import variables
from scons_mlir.stage import Pipeline

_PIPELINES: dict[str, Callable[[Target], Pipeline]] = {"tuned": backends.tuned}


def choose_pipeline(
    default: str | Pipeline,
    target: Target,
    sources: Sequence[Any],
    main: Sequence[Any],
    weights: Sequence[int],
) -> Pipeline:
    own = {default.name: default} if isinstance(default, Pipeline) else {}
    name = variables.given("pipeline") or (default if isinstance(default, str) else default.name)
    if name in own:
        return own[name]
    if name.lower() not in _PIPELINES:
        raise UserError(f"unknown pipeline '{name}'. {suggestion(name, [*_PIPELINES, *own])}")
    return _PIPELINES[name.lower()](target)
