"""Runs PyTorch's operator database through the export and the compiler, and judges the results.

    .venv/bin/python benchmarks/conformance/pytorch.py [OPERATOR ...]

docs/inputs.md gives the rules. The work is done by `torch_operators`, in the pinned PyTorch.
"""

import os
import subprocess
import sys
from pathlib import Path

from scons_mlir.frontends.pytorch import EXPORTER, TOOLCHAIN
from scons_mlir.toolchain import Toolchains

HERE = Path(__file__).resolve().parent


def main() -> int:
    chain = Toolchains.for_project(HERE.parents[1])[TOOLCHAIN]
    environment = os.environ | chain.environment()
    environment |= {
        "PYTHONPATH": os.pathsep.join([str(HERE), str(EXPORTER.parent)]),
        "PYTHONHASHSEED": "0",
        "OMP_NUM_THREADS": "1",  # it forks
    }
    command = [str(chain.tool("python")), "-m", "torch_operators", sys.executable, *sys.argv[1:]]
    return subprocess.run(command, env=environment).returncode


if __name__ == "__main__":
    sys.exit(main())
