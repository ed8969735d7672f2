"""The Vulkan back end: each kernel's SPIR-V as a checked binary, and host functions that run it."""

from pathlib import Path

from scons_mlir.backends.target import Native, PinnedDriver, Target

_HERE = Path(__file__).parent

NAMES = ["vulkan"]


def target(name: str) -> Target | None:
    if name not in NAMES:
        return None
    from scons_mlir.backends.vulkan.stages import STAGES  # slow to import

    device = Native("vulkan", sorted(_HERE.glob("*.cpp")), needs=["vulkan"])
    return Target(name, STAGES, device, PinnedDriver("lavapipe", _lacks_gpu))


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
