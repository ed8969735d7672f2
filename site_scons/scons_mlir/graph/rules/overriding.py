"""Building on from the user's copy of a stage's output."""

import codecs
import os
import shutil
import sys
from collections.abc import Collection, Sequence
from pathlib import Path

from scons_mlir.engine import overrides
from scons_mlir.errors import UserError
from scons_mlir.graph.console import say, warn_once
from scons_mlir.graph.project import project
from scons_mlir.job import Job, our_command
from scons_mlir.stage import Stage

_OUTPUTS = (".mlir", ".ll", ".ptx", ".o")


class Override:
    def __init__(self, stage: Stage, copy: Path, model: str) -> None:
        self.copy = copy
        self._model = model
        self._origin = overrides.read_origin(copy)
        #: Its sources are the inputs of the real stage, then the copy.
        self.stage = Stage(
            stage.name,
            function=_take_copy,
            toolchain=None,
            removes=stage.removes,
            suffix=stage.suffix,
        )

    def announce(self, inputs: Sequence[Path]) -> None:
        name, copy = self.stage.name, project().short(self.copy)
        keep = f"{our_command()} override --keep {copy}"
        say(f"note: '{name}' is overridden by {copy}", sys.stderr)
        if self._origin.inputs is None:
            say(f"warning: the input that {copy} came from is unknown. Run: {keep}", sys.stderr)
        elif not self._came_from(inputs):
            say(
                f"warning: the input of '{name}' has changed since {copy} was made, and that "
                f"change is ignored.\n  Delete the copy, or bring it up to date and run: {keep}",
                sys.stderr,
            )

    def refuse_if_anothers(self, inputs: Sequence[Path]) -> None:
        """Its origin may name a model that is gone, or none where several have one name."""
        name, twin = Path(self._model).name, self._origin.model or None
        if self._origin.model == self._model or self._came_from(inputs):
            return
        if not twin and name in self.copy.parent.parts:
            twin = _other_file_named(name, self._model)
        if twin and self._model:
            raise UserError(
                f"{project().short(self.copy)} may belong to {twin}, and not to {self._model}.\n"
                f"Say whose it is in {project().short(overrides.origin_file(self.copy))}, as in "
                f'{{"format": {overrides.FORMAT}, "model": "{self._model}"}}, or move it away.'
            )

    def _came_from(self, inputs: Sequence[Path]) -> bool:
        return self._origin.inputs == [project().digests.of(path) for path in inputs]


def _other_file_named(name: str, model: str) -> str | None:
    for folder, folders, files in os.walk(project().root):
        folders[:] = (f for f in folders if f[0] != "." and f not in ("build", overrides.FOLDER))
        if name in files and (found := project().name_of(Path(folder, name))) != model:
            return found
    return None


def warn_of_unused(folders: Collection[Path], used: Collection[Path], target: str) -> None:
    for folder in folders:
        for file in sorted(folder.iterdir()) if folder.is_dir() else ():
            is_output = file.suffix in _OUTPUTS and not file.name.startswith(".")
            if is_output and file not in used:
                warn_once(
                    f"{project().short(file)} is not used for {target}, which builds no such file. "
                    "Rename it or delete it."
                )


def _take_copy(job: Job) -> None:
    """No tool reads past the mark with which some editors begin a file."""
    job.output.write_bytes(job.sources[-1].read_bytes().removeprefix(codecs.BOM_UTF8))
    shutil.copymode(job.sources[-1], job.output)
