"""The stages that get from PyTorch to linalg. The work is done by `exporter`, in another Python."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from scons_mlir.frontends.interpreter import ask, model_request
from scons_mlir.frontends.kinds import Dialect, Exporter, Request
from scons_mlir.frontends.pytorch.dialect import needs_torch_mlir
from scons_mlir.job import Job
from scons_mlir.stage import Stage

TOOLCHAIN = "torch"
EXPORTER = Path(__file__).with_name("exporter")
LAUNCH = EXPORTER / "launch.py"


@dataclass(frozen=True)
class _Export:
    """Writes one safetensors file: the weights, the program and the example."""

    asked: Request

    def __call__(self, job: Job) -> None:
        asked = self.asked
        with tempfile.TemporaryDirectory() as scratch:
            request = model_request(job, asked, scratch)
            request |= {"dtype": asked.dtype, "output": str(job.output.absolute())}
            ask(job, LAUNCH, "trace" if asked.python else "export", request, scratch, asked.python)
            if asked.python:
                ask(job, LAUNCH, "finish", request, scratch)
        job.output.chmod(job.output.parent.stat().st_mode & 0o666)  # it is written as private


def _export_stage(asked: Request) -> Stage:
    return Stage("export", function=_Export(asked), toolchain=TOOLCHAIN, files=[EXPORTER])


def _lower_dialects(job: Job) -> None:
    request = {"source": str(job.source.absolute()), "output": str(job.output.absolute())}
    with tempfile.TemporaryDirectory() as scratch:
        ask(job, LAUNCH, "lower", request, scratch)


MODULES = Exporter("pytorch", (".py", ".pt2"), _export_stage)
TORCH_DIALECT = Dialect(
    needs_torch_mlir,
    Stage("torch-to-linalg", function=_lower_dialects, toolchain=TOOLCHAIN, files=[EXPORTER]),
)
