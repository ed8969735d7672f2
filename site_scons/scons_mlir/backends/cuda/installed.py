"""What the installed NVIDIA driver says of itself and of its GPUs."""

import ctypes
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

from scons_mlir.backends.cuda.chip import CHIPS
from scons_mlir.errors import UserError
from scons_mlir.job.releases import major
from scons_mlir.toolchain import Toolchains

#: The first release of the driver that runs the machine code of each major version of CUDA.
FIRST_DRIVERS = {11: 450, 12: 525, 13: 580}

_NO_DEVICE = 100  # CUDA_ERROR_NO_DEVICE
_CAPABILITY = (75, 76)  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR and _MINOR


class Gpu(NamedTuple):
    name: str
    #: 80 for sm_80.
    capability: int


class Driver:
    def __init__(self) -> None:
        """Raises OSError if none is installed."""
        self._library = ctypes.CDLL("libcuda.so.1")

    def cuda_version(self) -> tuple[int, int]:
        """The latest CUDA that it supports."""
        version = self._ask("cuDriverGetVersion", ctypes.c_int())
        return version // 1000, version % 1000 // 10

    def gpus(self) -> list[Gpu]:
        if (status := self._library.cuInit(0)) == _NO_DEVICE:
            return []
        self._check("cuInit", status)
        return list(map(self._gpu, range(self._ask("cuDeviceGetCount", ctypes.c_int()))))

    def _gpu(self, number: int) -> Gpu:
        device = self._ask("cuDeviceGet", ctypes.c_int(), number)
        name = self._ask("cuDeviceGetName", ctypes.create_string_buffer(256), 255, device)
        major, minor = (
            self._ask("cuDeviceGetAttribute", ctypes.c_int(), each, device) for each in _CAPABILITY
        )
        return Gpu(name.decode(errors="replace"), 10 * major + minor)

    def _ask(self, function: str, answer: Any, *arguments: int) -> Any:
        self._check(function, getattr(self._library, function)(ctypes.byref(answer), *arguments))
        return answer.value

    def _check(self, function: str, status: int) -> None:
        if status:
            name = ctypes.c_char_p()
            self._library.cuGetErrorName(status, ctypes.byref(name))
            error = name.value.decode() if name.value else f"error {status}"
            raise UserError(
                f"the driver answers {function} with {error}. See what nvidia-smi says; after an "
                "update of the driver, restart the machine."
            )


def diagnose(toolchains: Toolchains) -> Iterator[str | UserError]:
    try:
        driver = Driver()
    except OSError as error:
        yield f"no NVIDIA driver ({error})"
        yield "NVIDIA targets still build, and `run` and `check` use the emulator"
        return
    yield "the NVIDIA driver supports CUDA {}.{}".format(*driver.cuda_version())
    cuda_tools = toolchains["cuda"]
    if (needed := major(cuda_tools.version)) and driver.cuda_version()[0] < needed:
        release = f", which is {FIRST_DRIVERS[needed]} or later" if needed in FIRST_DRIVERS else ""
        yield UserError(
            f"it is too old for what {cuda_tools.description} builds. That needs a driver for CUDA "
            f"{needed}.0{release}. Update the driver, or pin an earlier toolchain 'cuda'."
        )
    gpus = driver.gpus()
    if not gpus:
        hidden = os.environ.get("CUDA_VISIBLE_DEVICES")
        why = "" if hidden is None else f" (CUDA_VISIBLE_DEVICES is '{hidden}')"
        yield UserError(f"it finds no GPU{why}. To run NVIDIA targets here, add emulate=yes.")
    chips = [int(name[3:]) for name in CHIPS if name[3:].isdigit()]
    for gpu in gpus:
        about = f"{gpu.name}, sm_{gpu.capability}"
        if fitting := [chip for chip in chips if chip <= gpu.capability]:
            own = f"sm_{gpu.capability}a"  # faster, but for no other GPU
            yield f"{about}: build with target={own if own in CHIPS else f'sm_{max(fitting)}'}"
        else:
            yield UserError(f"{about} is older than sm_{min(chips)}. Use target=cpu.")
