"""A program for one target, as the commands that work on a finished build see it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from SCons.Script import COMMAND_LINE_TARGETS

from scons_mlir.graph.lowering.checkpoint import LINK_MARK, location_of
from scons_mlir.graph.lowering.layout import Layout
from scons_mlir.graph.project import project
from scons_mlir.graph.rules.cleaning import clean_with
from scons_mlir.stage import Stage


@dataclass(frozen=True)
class Built:
    name: str
    layout: Layout
    executable: Any
    #: The nodes of what the executable needs in its folder.
    beside: Sequence[Any]
    #: What MlirCheckpoint returned, if the program has weights.
    checkpoint: Any

    @property
    def libraries(self) -> list[Any]:
        return [node for node in self.beside if node.name != LINK_MARK]

    @property
    def checkpoint_location(self) -> list[Any]:
        """The node of the file that says where the weights are, if there are any."""
        return [location_of(self.layout.env, self.checkpoint)] if self.checkpoint else []

    def is_overridden(self, stage: Stage) -> bool:
        """Whether a copy that was edited by hand stands in for this stage's output."""
        return bool(project().rules[Path(self.layout.outputs[stage.name].abspath)].override)

    def wants(self, command: str, file: Path) -> bool:
        """Whether to add this command's rule. Other builds should not pay for it."""
        clean_with(self.layout.env, self.executable, file)
        return is_asked_for(command, file)


def is_asked_for(command: str, file: Path) -> bool:
    return any(word == command or Path(word).name == file.name for word in COMMAND_LINE_TARGETS)
