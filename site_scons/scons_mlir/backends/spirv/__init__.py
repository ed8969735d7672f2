"""Kernels through the gpu dialect to SPIR-V, and the target that compiles that for this CPU."""

from scons_mlir.backends import host, lowering
from scons_mlir.backends.spirv.on_cpu import GRIDS, LLVM
from scons_mlir.backends.spirv.stages import to_spirv
from scons_mlir.backends.target import Target

NAMES = ["spirv-cpu"]


def target(name: str) -> Target | None:
    if name not in NAMES:
        return None
    stages = [*to_spirv(), GRIDS, LLVM, lowering.TRANSLATE, host.compile_for("native")]
    return Target(name, stages, host.DEVICE)
