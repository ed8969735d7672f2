"""A toolchain's own libmlir_cuda_runtime.so, in place of our functions of the same names."""

import re
from dataclasses import dataclass, replace

from scons_mlir.backends.target import Native, Target
from scons_mlir.cxx import RUNTIME
from scons_mlir.errors import UserError
from scons_mlir.job import Job

LIBRARY = "libmlir_cuda_runtime.so"
LINK_FLAGS = [
    f"-Wl,--wrap=mgpu{name}" for name in ("StreamCreate", "ModuleGetFunction", "LaunchKernel")
]


@dataclass(frozen=True)
class StockDevice(Native):
    toolchain: str = "new"


def with_stock_runtime(target: Target, toolchain: str) -> Target:
    ours = target.device
    sources = [source for source in ours.sources if source.name != "mgpu.cpp"]
    if sources == list(ours.sources):  # it launches no CUDA kernels
        return target
    sources.append(RUNTIME / "stock/stock_cuda.cpp")
    device = StockDevice(**vars(replace(ours, sources=sources)), toolchain=toolchain)
    return replace(target, device=device)


def copy_library(job: Job) -> None:
    """The copy loses the version in its soname, which is not known before it is installed."""
    (toolchain,) = job.toolchains.values()
    path = toolchain.install() / "lib" / LIBRARY
    if not path.is_file():
        raise UserError(
            f"toolchain '{toolchain.name}' ({toolchain.description}) has no lib/{LIBRARY}. Name "
            "one that was built with MLIR_ENABLE_CUDA_RUNNER, or leave out cuda_runtime=."
        )
    versioned = re.escape(LIBRARY).encode() + rb"\.[\w.-]+(?=\0)"
    job.output.write_bytes(
        re.sub(
            versioned, lambda name: LIBRARY.encode().ljust(len(name[0]), b"\0"), path.read_bytes()
        )
    )
