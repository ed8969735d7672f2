"""What the back ends that end in LLVM have in common."""

from scons_mlir.stage import Stage

CLEAN_UP = ["func.func(resolve-shaped-type-result-dims, canonicalize, cse)"]

BUFFERIZE = ["one-shot-bufferize", "canonicalize", "cse", "canonicalize"]

#: For a back end that still works on linalg ops afterwards.
TO_BUFFERS = Stage("kernel-bufferize", passes=BUFFERIZE, removes=["tensor"], per_kernel=True)

TO_LOOPS = [
    "func.func(promote-buffers-to-stack{max-alloc-size-in-bytes=16384 "
    "max-rank-of-allocated-memref=0})",
    "convert-linalg-to-loops",
    "fold-memref-alias-ops",
    "canonicalize",
    "convert-math-to-funcs{min-width-of-fpowi-exponent=64}",  # integer powers
]

#: From loops and views to branches and plain arithmetic.
TO_BRANCHES = [
    "convert-complex-to-standard",
    "convert-vector-to-scf{full-unroll}",
    "expand-strided-metadata",
    "affine-expand-index-ops",
    "lower-affine",
    "arith-expand{include-bf16}",
    "convert-scf-to-cf",
]

#: From there to LLVM's dialect, with the kernel ABI.
TO_LLVM = [
    "convert-func-to-llvm{use-bare-ptr-memref-call-conv}",
    "convert-to-llvm",
    "reconcile-unrealized-casts",
    "canonicalize",
]

LOWERED = ["arith", "func", "math", "memref", "vector", "builtin.unrealized_conversion_cast"]

TRANSLATE = Stage(
    "kernel-translate", tool="mlir-translate", arguments=["--mlir-to-llvmir"], suffix=".ll"
)

#: For host functions that only launch kernels.
LLC = Stage(
    "kernel-llc",
    tool="llc",
    arguments=["-O1", "-relocation-model=pic", "-filetype=obj"],
    suffix=".o",
)
