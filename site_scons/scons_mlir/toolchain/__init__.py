"""Pinned toolchains, each installed the first time it is used.

Every build reads the pins, so the modules that solve, download and unpack load only when needed.
"""

from scons_mlir.toolchain.project import Toolchains
from scons_mlir.toolchain.toolchain import Toolchain

__all__ = ["Toolchain", "Toolchains"]
