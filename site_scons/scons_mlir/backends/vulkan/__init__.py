"""The Vulkan back end: each kernel's SPIR-V as a checked binary, and host functions that run it."""

from pathlib import Path

from scons_mlir.backends import lowering, spirv
from scons_mlir.backends.target import Native, PinnedDriver, Target
from scons_mlir.backends.vulkan.binaries import call_runtime, serialize_and_validate
from scons_mlir.stage import Stage

_HERE = Path(__file__).parent

NAMES = ["vulkan"]

BINARY = Stage("binary", function=serialize_and_validate, needs=["vulkan"], removes=["gpu.module"])

LLVM = Stage(
    "kernel-llvm", passes=[call_runtime, *spirv.HOST_LLVM], removes=[*lowering.LOWERED, "gpu"]
)

LLC = Stage(
    "kernel-llc",
    tool="llc",
    arguments=["-O1", "-relocation-model=pic", "-filetype=obj"],
    suffix=".o",
)


def target(name: str) -> Target | None:
    if name not in NAMES:
        return None
    stages = [*spirv.to_spirv(), BINARY, LLVM, lowering.TRANSLATE, LLC]
    device = Native("vulkan", sorted(_HERE.glob("*.cpp")), needs=["vulkan"])
    return Target(name, stages, device, PinnedDriver("lavapipe", _lacks_gpu))


def _lacks_gpu() -> bool:
    """Judged by the device files and the loader, as asking the drivers would slow every build."""
    if not any(any(Path("/dev").glob(name)) for name in ("dri/renderD*", "nvidia[0-9]*", "dxg")):
        return True
    import ctypes

    try:
        ctypes.CDLL("libvulkan.so.1")
    except OSError:
        return True
    return False
