"""Whether the pinned toolchains know a chip, which is seen before anything is fetched."""

import re
from typing import NamedTuple

from scons_mlir.engine.pins import THEN_LOCK, pin_of
from scons_mlir.errors import UserError
from scons_mlir.job.releases import major
from scons_mlir.stage import Makes, Pipeline
from scons_mlir.toolchain import Toolchain, Toolchains


class _Chip(NamedTuple):
    #: The first releases that know it.
    llvm: int
    cuda: tuple[int, int]
    #: The CUDA that renamed it, and the new name.
    renamed: tuple[int, str] | None = None


_CHIPS = {
    **dict.fromkeys(("sm_75", "sm_80", "sm_86"), _Chip(13, (11, 1))),
    "sm_87": _Chip(16, (11, 4)),
    **dict.fromkeys(("sm_89", "sm_90"), _Chip(16, (11, 8))),
    "sm_90a": _Chip(18, (12, 0)),
    **dict.fromkeys(("sm_100", "sm_120"), _Chip(20, (12, 8))),
    "sm_101": _Chip(20, (12, 8), (13, "sm_110")),
    **dict.fromkeys(("sm_103", "sm_121"), _Chip(21, (12, 9))),
    **dict.fromkeys(("sm_88", "sm_110"), _Chip(22, (13, 0))),
}


def require_chip(name: str, pipeline: Pipeline, toolchains: Toolchains) -> None:
    """LLVM would only warn of a chip that it does not know, and compile for another."""
    making = [stage for stage in pipeline if stage.makes == Makes.DEVICE_CODE]
    if making and making[-1].needs:
        for llvm in filter(None, (stage.toolchain for stage in making)):
            _require(name, toolchains[llvm], toolchains[making[-1].needs[0]])


def _require(name: str, llvm: Toolchain, cuda: Toolchain) -> None:
    if not (chip := _CHIPS.get(name)):
        return
    cuda_version = tuple(map(int, re.findall(r"\d+", cuda.version)[:2]))
    lacking = {}
    if (major(llvm.version) or chip.llvm) < chip.llvm:
        lacking[llvm.description] = pin_of(llvm, chip.llvm)
    if cuda_version and cuda_version < chip.cuda:
        lacking[f"the ptxas of {cuda.description}"] = pin_of(cuda, "{}.{}".format(*chip.cuda))
    if lacking:
        raise UserError(
            f"target {name} is not known to {' or to '.join(lacking)}. "
            f"Pin {' and '.join(lacking.values())} {THEN_LOCK}."
        )
    if chip.renamed and cuda_version >= chip.renamed[:1]:
        raise UserError(
            f"{cuda.description} calls {name} {chip.renamed[1]}. Build for that target, or pin "
            f"{pin_of(cuda, chip.renamed[0] - 1)} {THEN_LOCK}."
        )
