"""From StableHLO to linalg, in two steps.

`reader` runs in JAX's toolchain, and has StableHLO's own passes lower what they get right. It keeps
the other ops, which `lowering` then replaces by the patterns in `operators`.
"""

import tempfile
from pathlib import Path

from scons_mlir.frontends.interpreter import ask
from scons_mlir.frontends.kinds import Dialect
from scons_mlir.frontends.mlir.source import LARGEST_CODE, check_code, is_bytecode, open_source
from scons_mlir.frontends.stablehlo.recognition import is_serialized_export, is_stablehlo
from scons_mlir.job import Job
from scons_mlir.stage import Stage

TOOLCHAIN = "jax"
READER = Path(__file__).with_name("reader")
LAUNCH = READER / "launch.py"
#: What the program is made of. It shares some modules with PyTorch's exporter.
PROGRAM = [
    READER,
    *(READER.parents[1] / "pytorch/exporter" / name for name in ("reads.py", "refusal.py")),
]


def _lower_file(job: Job) -> None:
    from scons_mlir.frontends.stablehlo.lowering import finish, lower

    if not (is_export := is_serialized_export(job.source)):
        text = open_source(job.source)
        if not is_bytecode(text) and len(text) <= LARGEST_CODE:
            check_code(text[:], job.source)
    with tempfile.TemporaryDirectory() as scratch:
        read = Path(scratch, "read.mlir")
        request = {"source": str(job.source.absolute()), "is_export": is_export, "read": str(read)}
        ask(job, LAUNCH, "stablehlo.reader.files:read_file", request, scratch)
        job.output.write_bytes(finish(job, lower(read.read_text(encoding="utf-8"))))


STABLEHLO = Dialect(
    is_stablehlo,
    Stage(
        "stablehlo-to-linalg",
        function=_lower_file,
        toolchain=TOOLCHAIN,
        needs=["new"],
        files=PROGRAM,
    ),
)
