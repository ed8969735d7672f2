"""Runs ONNX's own node tests through the importer and the compiler, and judges the results.

    .venv/bin/python benchmarks/conformance/onnx_nodes.py [TEST ...]

docs/onnx.md gives the rules. The work is done by `onnx_operators`, in the pinned PyTorch.
"""

import os
import subprocess
import sys
from pathlib import Path

from scons_mlir.frontends import onnx, pytorch
from scons_mlir.toolchain import Toolchains

HERE = Path(__file__).resolve().parent


def main() -> int:
    toolchains = Toolchains.for_project(HERE.parents[1])
    chain = toolchains[pytorch.TOOLCHAIN]
    environment = os.environ | chain.environment()
    environment |= {
        "PYTHONPATH": str(HERE),
        "PYTHONHASHSEED": "0",
        "OMP_NUM_THREADS": "1",  # it forks
        "ONNX_PACKAGES": str(onnx.packages_of(toolchains[onnx.TOOLCHAIN])),
        "ONNX_IMPORTER": str(onnx.IMPORTER),
    }
    command = [str(chain.tool("python")), "-m", "onnx_operators", sys.executable, *sys.argv[1:]]
    return subprocess.run(command, env=environment).returncode


if __name__ == "__main__":
    sys.exit(main())
