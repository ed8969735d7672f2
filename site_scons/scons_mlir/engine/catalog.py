"""Which passes a release of MLIR has."""

import functools
import re
import subprocess

from scons_mlir.toolchain import Toolchain

_ONE_SHOT = "one-shot-bufferize{bufferize-function-boundaries}"
_PER_DIALECT = ("arith", "bufferization", "finalizing", "func", "linalg", "scf", "tensor", "vector")
_TO_BINARY = "nvvm-attach-target{chip=sm_80}, then gpu-module-to-binary"

#: Passes of older releases, and what took their place.
REPLACEMENTS = {
    **{f"{dialect}-bufferize": _ONE_SHOT for dialect in _PER_DIALECT},
    "buffer-deallocation": "buffer-deallocation-pipeline",
    "test-lower-to-nvvm": "gpu-lower-to-nvvm-pipeline",
    "gpu-to-cubin": _TO_BINARY,
    "convert-memref-to-llvm": "finalize-memref-to-llvm",
    "convert-linalg-to-llvm": "convert-linalg-to-loops",
    "convert-scf-to-std": "convert-scf-to-cf",
    "convert-std-to-llvm": "convert-func-to-llvm",
    "linalg-init-tensor-to-alloc-tensor": "empty-tensor-to-alloc-tensor",
    "sparse-compiler": "sparsifier",
    "test-transform-dialect-interpreter": "transform-interpreter, or a Transform(file)",
}


@functools.cache
def passes_of(toolchain: Toolchain) -> dict[str, set[str]]:
    """With the names of each one's options. The toolchain is installed if it is not."""
    command = [str(toolchain.tool("mlir-opt")), "--help"]
    done = subprocess.run(command, env=toolchain.environment(), capture_output=True, text=True)
    passes: dict[str, set[str]] = {}
    options: set[str] = set()
    for is_option, name in re.findall(r"^ {6}(  )?--?([\w-]+)", done.stdout, re.MULTILINE):
        if is_option:
            options.add(name)
        else:
            options = passes.setdefault(name, set())
    return passes
