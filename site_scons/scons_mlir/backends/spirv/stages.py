"""From the kernels to SPIR-V, which the targets spirv-cpu and vulkan share."""

from scons_mlir.backends import lowering, scheduling
from scons_mlir.backends.spirv import gaps
from scons_mlir.backends.spirv.arithmetic import expand_functions, order_zeros
from scons_mlir.backends.spirv.arithmetic.narrow import widen_types
from scons_mlir.backends.spirv.choice import TEMPLATES, pick_schedule
from scons_mlir.backends.spirv.interface import add_entry_points, declare_environment
from scons_mlir.backends.spirv.outline import outline_kernels
from scons_mlir.sparse.encoding import refuse_sparse_kernels
from scons_mlir.stage import Stage

# The functions that convert-math-to-funcs writes branch in ways that SPIR-V does not allow.
BUFFERIZE = scheduling.BUFFERIZE.change(
    passes=[step for step in scheduling.BUFFERIZE.passes if "math-to-funcs" not in str(step)]
)

OUTLINE = Stage(
    "outline",
    passes=[
        refuse_sparse_kernels,
        "convert-complex-to-standard",
        "expand-strided-metadata",
        "affine-expand-index-ops",
        "lower-affine",
        "canonicalize",
        outline_kernels,
        gaps.split_complex_selects,
        gaps.index_ops_to_arith,
        order_zeros,
        "canonicalize",
        "cse",
    ],
    removes=["scf.forall"],
)

ARITHMETIC = Stage(
    "arithmetic",
    passes=[
        "gpu.module(math-uplift-to-fma)",  # only where the kernel allows it
        "arith-expand",
        "canonicalize",
        widen_types,
        expand_functions,
        "canonicalize",
        "cse",
    ],
)

SPIRV = Stage(
    "spirv",
    passes=[
        declare_environment,
        gaps.guard_empty_loops,
        gaps.hide_saturating_differences,
        "gpu.module(convert-math-to-spirv)",
        "convert-gpu-to-spirv{use-64bit-index}",
        add_entry_points,
    ],
)

HOST_LLVM = [*lowering.TO_BRANCHES, *lowering.TO_LLVM]


def to_spirv() -> list[Stage]:
    choose = scheduling.choose_stage(pick_schedule, TEMPLATES)
    return [choose, scheduling.APPLY, BUFFERIZE, OUTLINE, ARITHMETIC, SPIRV]
