"""Whether the pinned toolchains know a chip, which is seen before anything is fetched."""

import re

from scons_mlir.backends.cuda.chip import CHIPS
from scons_mlir.engine.pins import THEN_LOCK, pin_of
from scons_mlir.errors import UserError
from scons_mlir.job.releases import major
from scons_mlir.stage import Makes, Pipeline
from scons_mlir.toolchain import Toolchain, Toolchains


def require_chip(name: str, pipeline: Pipeline, toolchains: Toolchains) -> None:
    """LLVM would only warn of a chip that it does not know, and compile for another."""
    making = [stage for stage in pipeline if stage.makes == Makes.DEVICE_CODE]
    if making and making[-1].needs:
        for llvm in filter(None, (stage.toolchain for stage in making)):
            _require(name, toolchains[llvm], toolchains[making[-1].needs[0]])


def _require(name: str, llvm: Toolchain, cuda: Toolchain) -> None:
    chip = CHIPS[name]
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
