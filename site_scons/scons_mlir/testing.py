"""Runs passes outside a build, for their tests."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from scons_mlir.engine.perform import perform
from scons_mlir.errors import UserError
from scons_mlir.ir.rewriting import Rewrite
from scons_mlir.job import Job, ToolFailure
from scons_mlir.stage import Stage, Transform
from scons_mlir.toolchain import Toolchains
from scons_mlir.toolchain.project import find_root


def run_passes(text: str, passes: Sequence[str | Transform | Rewrite]) -> str:
    """What a stage with these passes writes, with the toolchain of the current folder's project."""
    toolchains = {"new": Toolchains.for_project(find_root(Path.cwd()))["new"]}
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder, "input.mlir"), Path(folder, "output.mlir")
        source.write_text(text, "utf-8")
        try:
            perform(Stage("test", passes=passes), Job([source], output, output, toolchains))
        except ToolFailure as failure:  # its command would name files that are gone
            raise UserError(failure.diagnostic.replace(f"{folder}/", "")) from None
        return output.read_text("utf-8")
