"""The reference pipelines' way from parallel loops to an object file, through NVVM."""

from scons_mlir.backends.cuda.chip import Chip
from scons_mlir.backends.cuda.device_code import attach_target, to_binary
from scons_mlir.backends.cuda.printing import promote_printed_integers
from scons_mlir.backends.reference import lowering
from scons_mlir.backends.reference.launches import expand_global_ids
from scons_mlir.passes.float_math import expand_whole_powers, keep_signs_of_zeros
from scons_mlir.stage import Stage


def reference_stages(chip: str) -> list[Stage]:
    redux = int(chip != "sm_75")
    nvvm = Stage(
        "nvvm",
        passes=[
            expand_global_ids,
            promote_printed_integers,
            keep_signs_of_zeros,
            expand_whole_powers,
            *lowering.TO_BRANCHES,
            f"gpu.module(strip-debuginfo, convert-gpu-to-nvvm{{has-redux={redux}}},"
            " reconcile-unrealized-casts, canonicalize)",
            # The host's math too: MLIR misreads #arith.fastmath in a file that has #llvm.fastmath.
            *lowering.MATH,
            lowering.MEMREFS,
            "convert-arith-to-llvm",
        ],
        removes=["gpu.func", "math", "scf"],
    )
    llvm = Stage(
        "llvm",
        passes=[attach_target(chip), *lowering.HOST, "gpu-to-llvm", *lowering.FINISH],
        removes=lowering.LOWERED,
    )
    stages = [lowering.OUTLINE, lowering.HOST_REGISTER, nvvm, lowering.WRAPPERS, llvm]
    return [*stages, *to_binary(Chip(chip), llvm.name), lowering.TRANSLATE, lowering.LLC]
