"""From parallel loops on memrefs to an object file."""

from scons_mlir.backends import cuda
from scons_mlir.backends.cuda.chip import Chip
from scons_mlir.backends.cuda.device_code import to_binary
from scons_mlir.backends.cuda.miscompiled import keep_signs_of_zeros
from scons_mlir.backends.cuda.printing import promote_printed_integers
from scons_mlir.reference.checks import report_failed_asserts
from scons_mlir.reference.host_register import register_buffers
from scons_mlir.reference.launches import (
    expand_global_ids,
    fit_grid_limits,
    make_transfers_async,
    refuse_gpu_ops,
)
from scons_mlir.reference.wrappers import wrap_entries
from scons_mlir.stage import Stage

# NVVM and LLVM have no integer powers, and floating ones only for 32-bit exponents.
_POWERS = "convert-math-to-funcs{min-width-of-fpowi-exponent=64}"

_TO_BRANCHES = [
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

_MATH = ["convert-math-to-llvm", "convert-math-to-libm", "convert-complex-to-llvm"]
_MEMREFS = "finalize-memref-to-llvm{use-generic-functions}"  # the runtime's allocator

_HOST = [*_TO_BRANCHES, *_MATH, _MEMREFS, "convert-func-to-llvm"]

_FINISH = ["convert-to-llvm", "reconcile-unrealized-casts", "canonicalize", "cse"]
_LOWERED = ["arith", "cf", "func", "math", "memref", "scf", "vector"]
_LOWERED += ["builtin.unrealized_conversion_cast"]

OUTLINE = Stage(
    "outline",
    passes=[
        "scf-forall-to-parallel",
        "lower-affine",
        "func.func(gpu-map-parallel-loops)",
        fit_grid_limits,
        "convert-parallel-loops-to-gpu",
        _POWERS,
        "canonicalize",
        "gpu-kernel-outlining",
    ],
    removes=["gpu.launch"],
)

HOST_REGISTER = Stage("host-register", passes=[register_buffers, make_transfers_async])

WRAPPERS = Stage("wrappers", passes=[report_failed_asserts, wrap_entries])

TRANSLATE = Stage("translate", tool="mlir-translate", arguments=["--mlir-to-llvmir"], suffix=".ll")

LLC = Stage(
    "llc", tool="llc", arguments=["-filetype=obj", "-relocation-model=pic", "-O3"], suffix=".o"
)

FOR_CPU = [
    WRAPPERS.change(passes=[refuse_gpu_ops, *WRAPPERS.passes]),
    Stage("llvm", passes=[_POWERS, *_HOST, *_FINISH], removes=_LOWERED),
    TRANSLATE,
    LLC,
]


def for_gpu(chip: str) -> list[Stage]:
    redux = int(chip != "sm_75")
    nvvm = Stage(
        "nvvm",
        passes=[
            expand_global_ids,
            promote_printed_integers,
            keep_signs_of_zeros,
            *_TO_BRANCHES,
            f"gpu.module(strip-debuginfo, convert-gpu-to-nvvm{{has-redux={redux}}},"
            " reconcile-unrealized-casts, canonicalize)",
            # The host's math too: MLIR misreads #arith.fastmath in a file that has #llvm.fastmath.
            *_MATH,
            _MEMREFS,
            "convert-arith-to-llvm",
        ],
        removes=["gpu.func", "math", "scf"],
    )
    llvm = Stage(
        "llvm", passes=[cuda.attach_target(chip), *_HOST, "gpu-to-llvm", *_FINISH], removes=_LOWERED
    )
    device_code = to_binary(Chip(chip), llvm.name)
    return [OUTLINE, HOST_REGISTER, nvvm, WRAPPERS, llvm, *device_code, TRANSLATE, LLC]
