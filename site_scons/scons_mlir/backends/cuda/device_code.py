"""From kernels in the NVVM dialect to a fatbin: by way of LLVM IR and PTX, each a stage's file."""

import functools
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

from scons_mlir import ir
from scons_mlir.backends.cuda.chip import CHIPS, Chip
from scons_mlir.backends.cuda.device_module import merge_gpu_modules
from scons_mlir.backends.cuda.extents import extents_as_llvm
from scons_mlir.backends.cuda.miscompiled import avoid_miscompilation
from scons_mlir.errors import UserError
from scons_mlir.ir import attributes
from scons_mlir.ir.syntax import quote
from scons_mlir.job import Job, ToolFailure
from scons_mlir.stage import Makes, Stage

_NO_KERNELS = b'target triple = "nvptx64-nvidia-cuda"\n'


def attach_target(chip: str) -> str:
    return f"nvvm-attach-target{{chip={chip} features=+ptx{CHIPS[chip].ptx} O=3}}"


def to_binary(chip: Chip, source: str) -> list[Stage]:
    """They follow the stage `source`, whose gpu.modules have a target."""
    llc = ["-O3", f"-mcpu={chip.name}", f"-mattr=+ptx{CHIPS[chip.name].ptx}"]
    stage = functools.partial(Stage, makes=Makes.DEVICE_CODE)
    both, assemble = [source, "ptx"], Assemble(chip)
    return [
        stage("device-llvm", function=write_llvm_ir, needs=["cuda"], suffix=".ll"),
        stage("ptx", tool="llc", arguments=llc, toolchain="nvptx", suffix=".ptx"),
        stage("binary", function=assemble, reads=both, needs=["cuda"], removes=["gpu.module"]),
    ]


def write_llvm_ir(job: Job) -> None:
    """Translated, linked with libdevice and optimised."""
    file = job.read(job.source)
    if not (device := merge_gpu_modules(file)):
        job.output.write_bytes(_NO_KERNELS)
        return
    file.ops = [device]
    avoid_miscompilation(file)
    passes = ["gpu-module-to-binary{format=llvm}"]
    compiled = job.opt(file, passes, generic=True, needs=["cuda"])
    (binary,) = ir.parse(compiled.decode()).ops
    bitcode = attributes.binary_code(binary)
    job.output.write_bytes(job.run("opt", "-S", stdin=bitcode) + extents_as_llvm(device).encode())


@dataclass(frozen=True)
class Assemble:
    """Puts a gpu.binary in the place of the gpu.modules."""

    chip: Chip

    def __call__(self, job: Job) -> None:
        if len(job.sources) != 2:
            raise UserError("it reads two stages: the one with the gpu.modules, and their PTX")
        file = job.read(job.source)
        if device := merge_gpu_modules(file):
            # cuobjdump looks in this section.
            object = (
                f'#gpu.object<#nvvm.target<chip = "{self.chip.name}">, '
                f'properties = {{section = ".nv_fatbin"}}, {quote(self._fatbin(job))}>'
            )
            device.name, device.regions, device.attributes = "gpu.binary", [], {}
            device.properties = {
                "sym_name": quote(device.symbol),
                "objects": f"[{object}]",
                "offloadingHandler": "#gpu.select_object",
            }
        job.output.write_bytes(job.opt(file))

    def _fatbin(self, job: Job) -> bytes:
        """With machine code, and with the PTX: for later GPUs, and for the emulator."""
        source, number = job.sources[1], self.chip.name.removeprefix("sm_")
        with tempfile.TemporaryDirectory() as folder:
            cubin, ptx, fatbin = (Path(folder, name) for name in ("cubin", "ptx", "fatbin"))
            # ptxas takes only ASCII, even in comments.
            ptx.write_text(source.read_text("utf-8-sig", "replace"), "ascii", "replace")
            try:
                job.run("ptxas", f"-arch=sm_{number}", "-O3", ptx, "-o", cubin, toolchain="cuda")
            except ToolFailure as failure:
                named = str(failure).replace(str(ptx), str(source))
                raise UserError(named.replace(str(cubin), os.devnull)) from None
            ptx.write_text("\n" + ptx.read_text())  # fatbinary drops the first line
            images = [
                f"--image3=kind={kind},sm={number},file={path}"
                for kind, path in (("elf", cubin), ("ptx", ptx))
            ]
            job.run("fatbinary", "-64", *images, f"--create={fatbin}", toolchain="cuda")
            return fatbin.read_bytes()
