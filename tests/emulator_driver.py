"""Calls libcuda.so.1 in a process of its own, because errors are sticky and some end it."""

import ctypes
import multiprocessing
import os
from ctypes import byref, c_char_p, c_size_t, c_uint64, c_void_p
from pathlib import Path

import numpy as np


class CudaError(Exception):
    """Its text is the error's name."""


class Driver:
    """Addresses and handles are Python integers, and a kernel's scalars are numpy's."""

    def __init__(self, library: Path) -> None:
        self._library = ctypes.CDLL(str(library))
        self._host_arrays: list[np.ndarray] = []

    def call(self, name: str, *arguments: object) -> None:
        widened = [c_uint64(value) if isinstance(value, int) else value for value in arguments]
        if status := getattr(self._library, name)(*widened):
            text = c_char_p()
            self._library.cuGetErrorName(status, byref(text))
            raise CudaError(text.value.decode())

    def get(self, name: str, *arguments: object) -> int:
        """Calls a function whose first parameter is its result."""
        result = c_uint64()
        self.call(name, byref(result), *arguments)
        return result.value

    def start(self, fatbins: list[bytes]) -> list[int]:
        self.call("cuInit", 0)
        self.call("cuCtxSetCurrent", self.get("cuDevicePrimaryCtxRetain", 0))
        self._modules = [self.get("cuModuleLoadData", fatbin) for fatbin in fatbins]
        return self._modules

    def function(self, name: str, module: int = 0) -> int:
        return self.get("cuModuleGetFunction", self._modules[module], name.encode())

    def free_bytes(self) -> int:
        return self.get("cuMemGetInfo_v2", byref(c_size_t()))

    def end_capture(self, stream: int) -> int:
        graph = c_uint64()
        self.call("cuStreamEndCapture", stream, byref(graph))
        return graph.value

    def milliseconds_between(self, start: int, end: int) -> float:
        result = ctypes.c_float()
        self.call("cuEventElapsedTime", byref(result), start, end)
        return result.value

    def upload(self, array: np.ndarray) -> int:
        address = self.get("cuMemAlloc_v2", array.nbytes)
        self.call("cuMemcpyHtoDAsync_v2", address, array.tobytes(), array.nbytes, 0)
        return address

    def download(self, address: int, count: int, dtype: type = np.float32) -> np.ndarray:
        array = np.empty(count, dtype)
        self.call("cuMemcpyDtoHAsync_v2", array.ctypes.data, address, array.nbytes, 0)
        return array

    def on_host(self, array: np.ndarray) -> int:
        self._host_arrays.append(array.copy())
        return self._host_arrays[-1].ctypes.data

    def constant_on_host(self) -> int:
        text = c_void_p()
        self._library.cuGetErrorName(0, byref(text))
        return text.value

    def read_on_host(self, address: int, count: int) -> np.ndarray:
        return np.frombuffer(ctypes.string_at(address, 4 * count), np.float32)

    def launch(self, kernel, *arguments, grid=1, block=1, shared=0, stream=0, wait=True) -> None:
        function = self.function(kernel) if isinstance(kernel, str) else kernel
        values = [np.array(a, np.uint64 if isinstance(a, int) else None) for a in arguments]
        pointers = (c_void_p * len(values))(*(value.ctypes.data for value in values))
        sizes = [int(n) for size in (grid, block) for n in [*np.atleast_1d(size), 1, 1][:3]]
        self.call("cuLaunchKernel", function, *sizes, shared, stream, pointers, 0)
        if wait:
            self.call("cuCtxSynchronize")

    def run(self, kernel, *arguments, **shape) -> list[np.ndarray]:
        """Launches with a device copy of each array, and returns what those hold afterwards."""
        given = [self.upload(a) if isinstance(a, np.ndarray) else a for a in arguments]
        self.launch(kernel, *given, **shape)
        return [
            self.download(address, array.size, array.dtype).reshape(array.shape)
            for array, address in zip(arguments, given, strict=True)
            if isinstance(array, np.ndarray)
        ]


class RemoteDriver:
    """Has the methods of a `Driver` in another process."""

    def __init__(self, library: Path, log: Path, environment: dict[str, str]) -> None:
        context = multiprocessing.get_context("spawn")
        self._log = log
        log.touch()
        self._pipe, theirs = context.Pipe()
        arguments = library, log, environment, theirs
        self._process = context.Process(target=_serve, args=arguments, daemon=True)
        self._process.start()
        theirs.close()

    def __getattr__(self, method: str):
        def call(*arguments, **keywords):
            self._pipe.send((method, arguments, keywords))
            if isinstance(result := self._pipe.recv(), Exception):
                raise result
            return result

        return call

    def output(self) -> str:
        """Standard output and standard error so far."""
        return self._log.read_text()

    def close(self) -> int:
        self._pipe.close()
        self._process.join()
        return self._process.exitcode


def _serve(library: Path, log: Path, environment: dict[str, str], pipe) -> None:
    os.environ.update(environment)
    with log.open("w") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    driver = Driver(library)
    while True:
        try:
            method, arguments, keywords = pipe.recv()
        except EOFError:
            return
        try:
            result = getattr(driver, method)(*arguments, **keywords)
        except Exception as error:
            result = error
        ctypes.CDLL(None).fflush(None)
        pipe.send(result)
