"""Applies the transform script that a model's file holds."""

from dataclasses import dataclass

from scons_mlir.engine.passes import apply_passes
from scons_mlir.errors import UserError
from scons_mlir.frontends.mlir.stages import extract
from scons_mlir.ir.scripts import only_scripts
from scons_mlir.job import Job
from scons_mlir.stage import Stage, Transform

#: In `ApplyOwnScript.stage`: stands for the script.
THE_SCRIPT = "transform-interpreter"


def take_script(job: Job) -> None:
    text = only_scripts(extract(job).code.decode(errors="replace"))
    if "@__transform_main" not in text:
        raise UserError(
            f"{job.source} has no `transform.named_sequence @__transform_main` to apply. Add one, "
            "or give transform= the path of a script."
        )
    job.output.write_text(text, "utf-8")


@dataclass(frozen=True)
class ApplyOwnScript:
    """It reads the model as linalg, and then what `take_script` wrote."""

    stage: Stage

    def __call__(self, job: Job) -> None:
        passes = [Transform(job.sources[1]) if p == THE_SCRIPT else p for p in self.stage.passes]
        job.output.write_bytes(apply_passes(self.stage.change(passes=passes), job))
