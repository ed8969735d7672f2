"""Kernels through the gpu dialect to SPIR-V, and the target that compiles that for this CPU."""

from scons_mlir.backends import cpu, lowering
from scons_mlir.backends.target import Target

NAMES = ["spirv-cpu"]


def target(name: str) -> Target | None:
    host = cpu.target("cpu") if name in NAMES else None
    if not host:
        return None
    from scons_mlir.backends.spirv.stages import GRIDS, LLVM, to_spirv  # slow to import

    compile = host.kernel_stages[-1]
    return Target(name, [*to_spirv(), GRIDS, LLVM, lowering.TRANSLATE, compile], host.device)
