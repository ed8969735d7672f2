"""The two kinds of front end. Each ends in linalg on tensors, which `mlir` then imports."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scons_mlir.stage import Stage


@dataclass(frozen=True)
class Request:
    """What MlirExport was given."""

    #: The model's file, from the project's root. Its place decides what it imports.
    place: str
    function: str
    arguments: Mapping[str, Any]
    #: The user's own interpreter.
    python: str | None
    #: The file that says where the checkpoint is, from the project's root.
    checkpoint: str | None
    #: What the model's f32 becomes.
    dtype: str | None = None


@dataclass(frozen=True)
class Exporter:
    """For a model with weights, which become an export before any pipeline starts."""

    #: `check` keeps this framework's results in a .npz of this name.
    name: str
    suffixes: tuple[str, ...]
    stage: Callable[[Request], Stage]
    #: Whether a file with such a suffix is its own. Without it, any is.
    claims: Callable[[Path], bool] | None = None
    #: If its exports hold no example: a stage that makes one of the model and any inputs' files.
    #: It is given the executable's other options.
    judge: Callable[[Request, Sequence[str]], Stage] | None = None
    #: Whether its arguments are values for the model's inputs and sizes, which fix= also gives.
    fixes: bool = False


@dataclass(frozen=True)
class Dialect:
    """For an MLIR file that the stock toolchains cannot read."""

    claims: Callable[[Path], bool]
    #: It comes first in the pipeline.
    stage: Stage
