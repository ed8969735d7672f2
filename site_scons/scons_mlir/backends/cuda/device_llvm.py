"""From kernels in the NVVM dialect to LLVM IR."""

from pathlib import Path

from scons_mlir import ir
from scons_mlir.backends.cuda.device_module import DeviceAndHost, merge_gpu_modules
from scons_mlir.backends.cuda.extents import extents_as_llvm
from scons_mlir.backends.cuda.miscompiled import avoid_miscompilation, may_be_miscompiled
from scons_mlir.engine.per_kernel import attempt
from scons_mlir.ir import attributes
from scons_mlir.ir.units import llvm
from scons_mlir.job import Job
from scons_mlir.job.units import Units

_NO_KERNELS = b'target triple = "nvptx64-nvidia-cuda"\n'
#: The characters of MLIR that are worth their own run of LLVM's optimiser.
_UNIT = 40_000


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
