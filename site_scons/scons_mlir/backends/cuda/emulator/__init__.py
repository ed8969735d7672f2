"""A stand-in for libcuda.so.1: the C++ sources here, linked with what `STAGES` make of a model."""

from scons_mlir.backends.cuda.emulator.compile import DEVICE_FILES, compile_for_host, write_host_ir
from scons_mlir.stage import Stage

STAGES: list[Stage] = [
    Stage("emulator-llvm", function=write_host_ir, reads=["nvvm", "binary"], suffix=".ll"),
    Stage("emulator-object", function=compile_for_host, files=DEVICE_FILES, suffix=".o"),
]

#: Files under the `new` toolchain's lib/ that the link needs.
LIBRARIES: list[str] = []
