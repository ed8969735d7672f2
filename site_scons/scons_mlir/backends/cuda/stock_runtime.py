"""A toolchain's own libmlir_cuda_runtime.so, in place of our functions of the same names."""

import re
from dataclasses import replace

from scons_mlir.backends.target import Native, Target
from scons_mlir.engine.cxx import RUNTIME
from scons_mlir.errors import UserError
from scons_mlir.job import Job
from scons_mlir.stage import Stage

LIBRARY = "libmlir_cuda_runtime.so"
_WRAPPED = ("StreamCreate", "ModuleGetFunction", "LaunchKernel")


def with_stock_runtime(target: Target, toolchain: str) -> Target:
    def stock(ours: Native) -> Native:
        sources = [source for source in ours.sources if source.name != "mgpu.cpp"]
        return replace(
            ours,
            sources=[*sources, RUNTIME / "stock/stock_cuda.cpp"],
            link_flags=[f"-Wl,--wrap=mgpu{name}" for name in _WRAPPED],
            copied={LIBRARY: Stage("copy", function=copy_library, toolchain=toolchain)},
        )

    host_device = target.host_device and stock(target.host_device)
    return replace(target, device=stock(target.device), host_device=host_device)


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
    plain, code = LIBRARY.encode(), path.read_bytes()
    job.output.write_bytes(re.sub(versioned, lambda name: plain.ljust(len(name[0]), b"\0"), code))
