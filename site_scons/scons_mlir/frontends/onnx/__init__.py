"""The stages that read an ONNX file. The work is done by `importer`, in another Python."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scons_mlir.errors import UserError
from scons_mlir.frontends import pytorch
from scons_mlir.frontends.interpreter import ask
from scons_mlir.frontends.kinds import Exporter, Request
from scons_mlir.job import Job
from scons_mlir.stage import Stage
from scons_mlir.toolchain.toolchain import Toolchain

TOOLCHAIN = "onnx"
IMPORTER = Path(__file__).with_name("importer")
_LAUNCH = IMPORTER / "launch.py"


@dataclass(frozen=True)
class _Export:
    #: By the name of an input or of an open size: its value.
    fixed: Mapping[str, Any]

    def __call__(self, job: Job) -> None:
        ours, theirs = (packages_of(job.toolchains[n]) for n in (TOOLCHAIN, pytorch.TOOLCHAIN))
        if ours.parent.name != theirs.parent.name:
            raise UserError(
                f"toolchain onnx has {ours.parent.name}, and toolchain torch {theirs.parent.name}. "
                "Pin the same Python for both."
            )
        request = {
            "source": str(job.source),
            "fixed": self.fixed,
            "packages": str(ours),
            "output": str(job.output.absolute()),
        }
        with tempfile.TemporaryDirectory() as scratch:
            ask(job, _LAUNCH, "export", request, scratch)
        job.output.chmod(job.output.parent.stat().st_mode & 0o666)  # it is written as private


@dataclass(frozen=True)
class _Judge:
    fixed: Mapping[str, Any]
    options: Sequence[str]

    def __call__(self, job: Job) -> None:
        request = {
            "source": str(job.source),
            "inputs": list(map(str, job.sources[1:])),
            "fixed": self.fixed,
            "options": self.options,
            "output": str(job.output.absolute()),
        }
        with tempfile.TemporaryDirectory() as scratch:
            ask(job, _LAUNCH, "judge", request, scratch)


def packages_of(toolchain: Toolchain) -> Path:
    """torch-mlir's importer runs beside PyTorch, and loads ONNX from here."""
    python = Path(toolchain.tool("python")).resolve()
    return python.parents[1] / "lib" / python.name / "site-packages"


def _export_stage(asked: Request) -> Stage:
    given = {"python=": asked.python, "checkpoint=": asked.checkpoint, "export_dtype=": asked.dtype}
    if option := next(filter(given.__getitem__, given), None):
        raise UserError(f"an ONNX file is built as it is, so it takes no {option}. Leave that out.")
    return Stage(
        "export",
        function=_Export(asked.arguments),
        toolchain=pytorch.TOOLCHAIN,
        needs=[TOOLCHAIN],
        files=[IMPORTER, pytorch.EXPORTER],
    )


def _judge_stage(asked: Request, options: Sequence[str]) -> Stage:
    function = _Judge(asked.arguments, options)
    return Stage("example", function=function, toolchain=TOOLCHAIN, files=[IMPORTER])


FILES = Exporter("onnx", (".onnx",), _export_stage, judge=_judge_stage, fixes=True)
