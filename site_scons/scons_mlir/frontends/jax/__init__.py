"""The stage that exports a JAX function. `exporter` traces it, and `stablehlo` lowers that."""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

from scons_mlir.errors import UserError
from scons_mlir.frontends import stablehlo
from scons_mlir.frontends.exports import Stored, write_export
from scons_mlir.frontends.interpreter import ask, model_request
from scons_mlir.frontends.jax.recognition import imports_jax
from scons_mlir.frontends.kinds import Exporter, Request
from scons_mlir.ir.syntax import quote
from scons_mlir.job import Job
from scons_mlir.stage import Stage

EXPORTER = Path(__file__).with_name("exporter")
#: JAX reads them as it is imported. The pinned toolchain is shown none.
_SETTINGS = ("JAX_ENABLE_X64", "JAX_DEFAULT_MATMUL_PRECISION", "JAX_DEFAULT_PRNG_IMPL", "XLA_FLAGS")


@dataclass(frozen=True)
class _Export:
    asked: Request

    def __call__(self, job: Job) -> None:
        asked = self.asked
        with tempfile.TemporaryDirectory() as scratch:
            request = model_request(job, asked, scratch)
            for step in ("trace", "read") if asked.python else ("export",):
                python = asked.python if step == "trace" else None
                ask(job, stablehlo.LAUNCH, f"jax.exporter.steps:{step}", request, scratch, python)
            job.reads.variables.update(_SETTINGS if asked.python else ())
            _finish(job, Path(scratch))


def _finish(job: Job, handover: Path) -> None:
    from scons_mlir.frontends.stablehlo.lowering import finish, lower

    module = lower((handover / "read.mlir").read_text(encoding="utf-8"))
    entry = module.functions()[0]
    entry.symbol = "forward"
    entry.attributes["scons_mlir.call"] = quote((handover / "call.json").read_bytes())
    (program := handover / "program.mlir").write_bytes(finish(job, module))
    listed = json.loads((handover / "weights.json").read_bytes()).items()
    weights = {name: Stored(dtype, shape, handover / name) for name, (dtype, shape) in listed}
    write_export(job.output, program, handover / "example.npz", weights)


def _export_stage(asked: Request) -> Stage:
    if asked.dtype:
        raise UserError(
            f"{asked.place} is a JAX model, which export_dtype= does not convert. "
            "Cast its weights and inputs in the function."
        )
    return Stage(
        "export",
        function=_Export(asked),
        toolchain=stablehlo.TOOLCHAIN,
        needs=["new"],
        files=[EXPORTER, *stablehlo.PROGRAM],
    )


FUNCTIONS = Exporter("jax", (".py",), _export_stage, imports_jax)
