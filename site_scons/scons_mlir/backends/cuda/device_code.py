"""From kernels in the NVVM dialect to fatbins: by way of LLVM IR and PTX, each a stage's file."""

import functools

from scons_mlir.backends.cuda.chip import CHIPS, Chip
from scons_mlir.job import Job
from scons_mlir.stage import Makes, Stage


def attach_target(chip: str) -> str:
    return f"nvvm-attach-target{{chip={chip} features=+ptx{CHIPS[chip].ptx} O=3}}"


def to_binary(chip: Chip, source: str, per_kernel: bool = False) -> list[Stage]:
    """They follow the stage `source`, whose gpu.modules have a target."""
    llc = ["-O3", f"-mcpu={chip.name}", f"-mattr=+ptx{CHIPS[chip.name].ptx}"]
    stage = functools.partial(Stage, makes=Makes.DEVICE_CODE, per_kernel=per_kernel)
    both, assemble = [source, "ptx"], functools.partial(_assemble, chip)
    return [
        stage("device-llvm", function=_write_llvm_ir, needs=["cuda"], suffix=".ll"),
        stage("ptx", tool="llc", arguments=llc, toolchain="nvptx", suffix=".ptx"),
        stage("binary", function=assemble, reads=both, needs=["cuda"], removes=["gpu.module"]),
    ]


def _write_llvm_ir(job: Job) -> None:
    from scons_mlir.backends.cuda.device_llvm import write_llvm_ir

    write_llvm_ir(job)


def _assemble(chip: Chip, job: Job) -> None:
    from scons_mlir.backends.cuda.fatbins import assemble

    assemble(chip, job)
