"""What the installed NVIDIA driver says of itself and of its GPUs."""

import ctypes
from typing import Any, NamedTuple

from scons_mlir.errors import UserError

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
