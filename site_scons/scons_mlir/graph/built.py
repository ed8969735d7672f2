"""A program for one target, as the commands that work on a finished build see it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from scons_mlir.graph.layout import Layout


@dataclass(frozen=True)
class Built:
    name: str
    layout: Layout
    executable: Any
    #: The nodes of what the executable needs in its folder.
    beside: Sequence[Any]
    #: What MlirCheckpoint returned, if the program has weights.
    checkpoint: Any
