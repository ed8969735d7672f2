"""What to do about a pass that the pinned mlir-opt does not have."""

import contextlib
import re
import subprocess

from scons_mlir.errors import UserError, suggestion
from scons_mlir.graph.project import project
from scons_mlir.job import ToolFailure
from scons_mlir.toolchain import Toolchain

_ONE_SHOT = "one-shot-bufferize{bufferize-function-boundaries}"
_PER_DIALECT = ("arith", "bufferization", "finalizing", "func", "linalg", "scf", "tensor", "vector")
_TO_BINARY = "nvvm-attach-target{chip=sm_80}, then gpu-module-to-binary"

#: Passes of older releases, and what took their place.
_REPLACEMENTS = {
    **{f"{dialect}-bufferize": _ONE_SHOT for dialect in _PER_DIALECT},
    "buffer-deallocation": "buffer-deallocation-pipeline",
    "test-lower-to-nvvm": "gpu-lower-to-nvvm-pipeline",
    "gpu-to-cubin": _TO_BINARY,
    "convert-memref-to-llvm": "finalize-memref-to-llvm",
    "convert-linalg-to-llvm": "convert-linalg-to-loops",
    "convert-scf-to-std": "convert-scf-to-cf",
    "convert-std-to-llvm": "convert-func-to-llvm",
    "linalg-init-tensor-to-alloc-tensor": "empty-tensor-to-alloc-tensor",
    "sparse-compiler": "sparsifier",
    "test-transform-dialect-interpreter": "transform-interpreter, or a Transform(file)",
}
#: Passes of buddy-opt, and the pipeline of ours that does the same.
_BUDDYS = {"gpu-host-register": "reference", "gpu-bufferize": "reference-gpu-first"}


def advise_on_missing_pass(failure: ToolFailure) -> str:
    """Empty if that is not what went wrong."""
    if re.search(r"unable to schedule pass .* to run on 'builtin.module'", failure.diagnostic):
        return "mlir-opt does not nest this pass by itself. Write it as 'func.func(<pass>)'."
    found = re.search(
        r"'([\w-]+)' does not refer to a registered pass|Unknown command line argument '-+([\w-]+)",
        failure.diagnostic,
    )
    if not found or failure.call.program.name != "mlir-opt":
        return ""
    name, own = found[1] or found[2], failure.toolchain
    advice = [f"{own.description} has no pass '{name}'."]
    known = _passes_of(own)
    replacement = _REPLACEMENTS.get(name, "")
    if name in _BUDDYS:
        advice.append(
            f"It is buddy-opt's: pipeline={_BUDDYS[name]} does the same with stock tools, or give "
            f'the stage tool="path/to/buddy-opt", arguments=["--{name}"].'
        )
    elif re.split(r"[{,]", replacement)[0] in known:
        advice.append(f"Use {replacement} instead.")
    toolchains = [project().toolchains[other] for other in project().toolchains]
    if others := [each for each in toolchains if each.installed and name in _passes_of(each)]:
        advice.append(f'toolchain="{others[0].name}" ({others[0].description}) has it.')
    if len(advice) == 1:
        close = suggestion(name, known)
        fallback = "If it is yours, list its source in plugins=."
        advice.append(close if close.startswith("Did") else fallback)
    return " ".join(advice)


def _passes_of(toolchain: Toolchain) -> list[str]:
    with contextlib.suppress(UserError, OSError):
        command = [str(toolchain.tool("mlir-opt")), "--help"]
        done = subprocess.run(command, env=toolchain.environment(), capture_output=True, text=True)
        return re.findall(r"^ {6}--([\w-]+)", done.stdout, re.MULTILINE)
    return []
