"""From the kernels to an object file that holds their SPIR-V."""

from scons_mlir.backends import lowering
from scons_mlir.backends.spirv.stages import HOST_LLVM, to_spirv
from scons_mlir.backends.vulkan.binaries import call_runtime, serialize_and_validate
from scons_mlir.stage import Stage

BINARY = Stage("binary", function=serialize_and_validate, needs=["vulkan"], removes=["gpu.module"])

LLVM = Stage("kernel-llvm", passes=[call_runtime, *HOST_LLVM], removes=[*lowering.LOWERED, "gpu"])

LLC = Stage(
    "kernel-llc",
    tool="llc",
    arguments=["-O1", "-relocation-model=pic", "-filetype=obj"],
    suffix=".o",
)

STAGES = [*to_spirv(), BINARY, LLVM, lowering.TRANSLATE, LLC]
