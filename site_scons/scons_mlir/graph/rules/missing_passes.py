"""What to do about a pass that the pinned mlir-opt does not have."""

import contextlib
import re

from scons_mlir.engine.catalog import REPLACEMENTS, passes_of
from scons_mlir.errors import UserError, suggestion
from scons_mlir.graph.project import project
from scons_mlir.job import ToolFailure
from scons_mlir.toolchain import Toolchain

#: Passes of buddy-opt, and the rewrite of ours that does the same.
_BUDDYS = {"gpu-host-register": "host_register", "gpu-bufferize": "allocate_on_device"}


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
    replacement = REPLACEMENTS.get(name, "")
    if name in _BUDDYS:
        advice.append(
            f"It is buddy-opt's: put scons_mlir.rewrites.{_BUDDYS[name]} in its place, or give "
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
        return list(passes_of(toolchain))
    return []
