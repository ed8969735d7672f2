"""The Vulkan back end: each kernel's SPIR-V as a checked binary, and host functions that run it."""

from collections.abc import Iterator
from pathlib import Path

from scons_mlir.backends import lowering
from scons_mlir.backends.spirv.stages import HOST_LLVM, to_spirv
from scons_mlir.backends.target import Native, PinnedDriver, Target
from scons_mlir.backends.vulkan.binaries import call_runtime, serialize_and_validate
from scons_mlir.stage import Stage
from scons_mlir.toolchain import Toolchains

_HERE = Path(__file__).parent
_LOADER, _DEVICE_FILES = "libvulkan.so.1", ("dri/renderD*", "nvidia[0-9]*", "dxg")

NAMES = ["vulkan"]

BINARY = Stage("binary", function=serialize_and_validate, needs=["vulkan"], removes=["gpu.module"])

LLVM = Stage("kernel-llvm", passes=[call_runtime, *HOST_LLVM], removes=[*lowering.LOWERED, "gpu"])


def target(name: str) -> Target | None:
    if name not in NAMES:
        return None
    stages = [*to_spirv(), BINARY, LLVM, lowering.TRANSLATE, lowering.LLC]
    device = Native("vulkan", sorted(_HERE.glob("*.cpp")), needs=["vulkan"])
    return Target(
        name, stages, device, PinnedDriver("lavapipe", _lacks_gpu, _LOADER, _DEVICE_FILES)
    )


def _lacks_gpu() -> bool:
    """Judged by the device files and the loader, as asking the drivers would slow every build."""
    if not any(any(Path("/dev").glob(name)) for name in _DEVICE_FILES):
        return True
    import ctypes

    try:
        ctypes.CDLL(_LOADER)
    except OSError:
        return True
    return False


def _diagnose(toolchains: Toolchains) -> Iterator[str]:
    if _lacks_gpu():
        yield "no GPU or no loader, so `run` and `check` use lavapipe"
    else:
        yield "there is a GPU and a loader; a program chooses its device as it starts"


DOCTOR = {"Vulkan": _diagnose}
