"""The CMake options of `preset = "llvm"`."""

from scons_mlir.toolchain.manifest import Build

_LLVM = {
    "LLVM_ENABLE_PROJECTS": "mlir;clang;openmp",
    "LLVM_TARGETS_TO_BUILD": "host;RISCV;NVPTX",
    "CMAKE_BUILD_TYPE": "Release",
    "LLVM_ENABLE_ASSERTIONS": "ON",
    "OPENMP_ENABLE_LIBOMPTARGET": "OFF",
    "LLVM_INSTALL_UTILS": "ON",  # FileCheck
    # None of these is installed, and they need more than the pinned tools.
    **{f"LLVM_INCLUDE_{what}": "OFF" for what in ("TESTS", "BENCHMARKS", "EXAMPLES")},
    # Or LLVM would link to those that come with the Python of the bindings.
    **{f"LLVM_ENABLE_{name}": "OFF" for name in ("LIBEDIT", "LIBXML2", "TERMINFO", "ZLIB", "ZSTD")},
    # Releases before 20 count on other headers for it, which libstdc++ 15's no longer bring.
    "CMAKE_CXX_FLAGS": "-include cstdint",
}


def preset_options(build: Build) -> dict[str, str]:
    if not build.preset:
        return {"CMAKE_BUILD_TYPE": "Release"}
    return _LLVM | {
        "MLIR_ENABLE_CUDA_RUNNER": "ON" if build.cuda_runner else "OFF",
        "MLIR_ENABLE_BINDINGS_PYTHON": "ON" if build.python_bindings else "OFF",
    }
