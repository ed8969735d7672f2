"""Applies the transform script that a model's file holds."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from scons_mlir.engine.passes import apply_passes
from scons_mlir.errors import UserError
from scons_mlir.frontends.mlir.stages import extract
from scons_mlir.frontends.mlir.wrapping import only_scripts
from scons_mlir.job import Job, ToolFailure
from scons_mlir.stage import Stage, Transform

#: In `ApplyOwnScript.stage`: stands for the script.
THE_SCRIPT = "transform-interpreter"


@dataclass(frozen=True)
class ApplyOwnScript:
    """It reads the model as linalg, and then the model's file."""

    stage: Stage

    def __call__(self, job: Job) -> None:
        model = job.sources[1]
        text = only_scripts(extract(replace(job, sources=[model])).code.decode(errors="replace"))
        if "@__transform_main" not in text:
            raise UserError(
                f"{model} has no `transform.named_sequence @__transform_main` to apply. Add one, "
                "or give transform= the path of a script."
            )
        with tempfile.TemporaryDirectory() as folder:
            script = Path(folder, "script.mlir")
            script.write_text(text, "utf-8")
            passes = [Transform(script) if p == THE_SCRIPT else p for p in self.stage.passes]
            try:
                job.output.write_bytes(apply_passes(self.stage.change(passes=passes), job))
            except ToolFailure as failure:
                said = failure.printed + failure.diagnostic
                raise UserError(said.replace(str(script), str(model))) from None
            job.notes[:] = [note.replace(str(script), model.name) for note in job.notes]
