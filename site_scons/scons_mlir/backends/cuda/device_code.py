"""From kernels in the NVVM dialect to fatbins: by way of LLVM IR and PTX, each a stage's file."""

import functools
import os
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

from scons_mlir import ir
from scons_mlir.backends.cuda.chip import CHIPS, Chip
from scons_mlir.backends.cuda.device_module import DeviceAndHost, merge_gpu_modules
from scons_mlir.backends.cuda.extents import extents_as_llvm
from scons_mlir.backends.cuda.miscompiled import avoid_miscompilation, may_be_miscompiled
from scons_mlir.engine.per_kernel import attempt
from scons_mlir.errors import UserError
from scons_mlir.ir import attributes
from scons_mlir.ir.syntax import quote
from scons_mlir.ir.units import llvm, ptx
from scons_mlir.job import Job, ToolFailure
from scons_mlir.job.units import Units
from scons_mlir.stage import Makes, Stage

_NO_KERNELS = b'target triple = "nvptx64-nvidia-cuda"\n'
#: The characters of MLIR that are worth their own run of LLVM's optimiser.
_UNIT = 40_000
ENTRY = re.compile(r"^(?:\.\w+ +)?\.entry ([\w$]+)\(", re.MULTILINE)


def attach_target(chip: str) -> str:
    return f"nvvm-attach-target{{chip={chip} features=+ptx{CHIPS[chip].ptx} O=3}}"


def to_binary(chip: Chip, source: str, per_kernel: bool = False) -> list[Stage]:
    """They follow the stage `source`, whose gpu.modules have a target."""
    llc = ["-O3", f"-mcpu={chip.name}", f"-mattr=+ptx{CHIPS[chip.name].ptx}"]
    stage = functools.partial(Stage, makes=Makes.DEVICE_CODE, per_kernel=per_kernel)
    both, assemble = [source, "ptx"], Assemble(chip)
    return [
        stage("device-llvm", function=write_llvm_ir, needs=["cuda"], suffix=".ll"),
        stage("ptx", tool="llc", arguments=llc, toolchain="nvptx", suffix=".ptx"),
        stage("binary", function=assemble, reads=both, needs=["cuda"], removes=["gpu.module"]),
    ]


def write_llvm_ir(job: Job) -> None:
    """Translated, linked with libdevice and optimised."""
    job.output.write_bytes(
        attempt(job, _llvm_ir_by_unit) or _llvm_ir(job, _device(job, job.source))
    )


def _llvm_ir_by_unit(job: Job, units: Units) -> bytes:
    def translate(text: str) -> bytes:
        return _llvm_ir(job, _device(job, text) if may_be_miscompiled(text) else text)

    made = units.map(translate, DeviceAndHost(job.source).device_units(_UNIT))
    return llvm.join([each.decode() for each in made]).encode()


def _device(job: Job, text: Path | str) -> str | None:
    """One gpu.module that LLVM can compile."""
    file = job.read(text)
    if not (device := merge_gpu_modules(file)):
        return None
    file.ops = [device]
    avoid_miscompilation(file)
    return job.opt(file).decode()


def _llvm_ir(job: Job, device: str | None) -> bytes:
    if not device:
        return _NO_KERNELS
    compiled = job.opt(device, ["gpu-module-to-binary{format=llvm}"], generic=True, needs=["cuda"])
    (binary,) = ir.parse(compiled.decode()).ops
    bitcode = attributes.binary_code(binary)
    return job.run("opt", "-S", stdin=bitcode) + extents_as_llvm(device).encode()


@dataclass(frozen=True)
class Assemble:
    """Puts a gpu.binary for each unit of the PTX in the place of the gpu.modules."""

    chip: Chip

    def __call__(self, job: Job) -> None:
        if len(job.sources) != 2:
            raise UserError("it reads two stages: the one with the gpu.modules, and their PTX")
        job.output.write_bytes(attempt(job, self._by_unit) or self._as_one(job))

    def _by_unit(self, job: Job, units: Units) -> bytes:
        file, texts = DeviceAndHost(job.source), ptx.divide(_ptx_of(job))
        objects = map(self._object, units.map(functools.partial(self._fatbin, job), texts))
        binaries = zip(map(ENTRY.findall, texts), objects, strict=True)
        return file.with_binaries(list(binaries)).encode()

    def _as_one(self, job: Job) -> bytes:
        file = job.read(job.source)
        if device := merge_gpu_modules(file):
            device.name, device.regions, device.attributes = "gpu.binary", [], {}
            device.properties = {
                "sym_name": quote(device.symbol),
                "objects": f"[{self._object(self._fatbin(job, _ptx_of(job)))}]",
                "offloadingHandler": "#gpu.select_object",
            }
        return job.opt(file)

    def _object(self, fatbin: bytes) -> str:
        """cuobjdump looks in this section."""
        return (
            f'#gpu.object<#nvvm.target<chip = "{self.chip.name}">, '
            f'properties = {{section = ".nv_fatbin"}}, {quote(fatbin)}>'
        )

    def _fatbin(self, job: Job, code: str) -> bytes:
        """With machine code, and with the PTX: for later GPUs, and for the emulator."""
        number = self.chip.name.removeprefix("sm_")
        with tempfile.TemporaryDirectory() as folder:
            cubin, text, fatbin = (Path(folder, name) for name in ("cubin", "ptx", "fatbin"))
            text.write_text(code, "ascii", "replace")  # ptxas takes only ASCII, even in comments
            try:
                job.run("ptxas", f"-arch=sm_{number}", "-O3", text, "-o", cubin, toolchain="cuda")
            except ToolFailure as failure:
                named = str(failure).replace(str(text), str(job.sources[1]))
                failure.args = (named.replace(str(cubin), os.devnull),)
                raise
            text.write_text("\n" + text.read_text())  # fatbinary drops the first line
            images = [
                f"--image3=kind={kind},sm={number},file={path}"
                for kind, path in (("elf", cubin), ("ptx", text))
            ]
            job.run("fatbinary", "-64", *images, f"--create={fatbin}", toolchain="cuda")
            return fatbin.read_bytes()


def _ptx_of(job: Job) -> str:
    return job.sources[1].read_text("utf-8-sig", "replace")
