"""From parallel loops on memrefs to an object file."""

from scons_mlir import passes
from scons_mlir.backends.reference import launches
from scons_mlir.backends.reference.checks import report_failed_asserts
from scons_mlir.backends.reference.host_register import register_buffers
from scons_mlir.backends.reference.wrappers import wrap_entries
from scons_mlir.passes import float_math
from scons_mlir.stage import Stage

# NVVM and LLVM have no integer powers, and floating ones only for 32-bit exponents.
POWERS = "convert-math-to-funcs{min-width-of-fpowi-exponent=64}"

TO_BRANCHES = [
    "convert-complex-to-standard",
    "convert-vector-to-scf",
    "expand-realloc",
    "expand-strided-metadata",
    "affine-expand-index-ops",
    "lower-affine",
    "arith-expand{include-bf16}",
    "convert-scf-to-cf",
    "memref-expand",
    "convert-vector-to-llvm",  # now, as MLIR cannot read back the vector.print that ends a line
]

MATH = [*float_math.TO_LLVM, "convert-complex-to-llvm"]
MEMREFS = "finalize-memref-to-llvm{use-generic-functions}"  # the runtime's allocator

HOST = [*TO_BRANCHES, *MATH, MEMREFS, "convert-func-to-llvm"]

FINISH = ["convert-to-llvm", "reconcile-unrealized-casts", "canonicalize", "cse"]
LOWERED = [*passes.LLVM.removes, "vector"]

OUTLINE = Stage(
    "outline",
    passes=[
        "scf-forall-to-parallel",
        "lower-affine",
        "func.func(gpu-map-parallel-loops)",
        launches.fit_grid_limits,
        "convert-parallel-loops-to-gpu",
        POWERS,
        "canonicalize",
        "gpu-kernel-outlining",
    ],
    removes=["gpu.launch"],
)

HOST_REGISTER = Stage("host-register", passes=[register_buffers, launches.make_transfers_async])

WRAPPERS = Stage("wrappers", passes=[report_failed_asserts, wrap_entries, *float_math.REWRITES])

TRANSLATE = passes.TRANSLATE.change(shared=False)

LLC = Stage(
    "llc", tool="llc", arguments=["-filetype=obj", "-relocation-model=pic", "-O3"], suffix=".o"
)

FOR_CPU = [
    WRAPPERS.change(passes=[launches.refuse_gpu_ops, *WRAPPERS.passes]),
    Stage("llvm", passes=[POWERS, *HOST, *FINISH], removes=LOWERED),
    TRANSLATE,
    LLC,
]
