"""Each .mlir file here names its passes in a line `// PASSES:`, and has FileCheck lines.

`// -----` starts another case. One with a line `// ERROR: text` must be refused with that text.
"""

import importlib
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import pytest

from scons_mlir import UserError, backends
from scons_mlir.backends import reference
from scons_mlir.kernels.renaming import Renaming
from scons_mlir.testing import run_passes

HERE = Path(__file__).parent
FILES = sorted(HERE.glob("*/*.mlir"))


def passes_of(file):
    """A name with a colon is one of ours: `passes.guards:guard_sizes`. Others are mlir-opt's."""
    (line,) = re.findall(r"// PASSES: (.*)", file.read_text())
    return [_ours(name) if ":" in name else name for name in line.split("; ")]


def _ours(name):
    module, _, expression = name.partition(":")
    if expression.isidentifier():
        return pkgutil.resolve_name(f"scons_mlir.{name}")
    return eval(expression, vars(importlib.import_module(f"scons_mlir.{module}")))


@pytest.mark.parametrize(
    ("file", "case"),
    [
        pytest.param(file, case, id=f"{file.parent.name}/{file.stem}-{number}")
        for file in FILES
        for number, case in enumerate(file.read_text().split("\n// -----\n"))
    ],
)
def test_pass(file, case, tmp_path):
    if refusal := re.search(r"// ERROR: (.*)", case):
        with pytest.raises(UserError, match=re.escape(refusal[1])):
            run_passes(case, passes_of(file))
        return
    output = run_passes(case, passes_of(file))
    (tmp_path / "checks").write_text(case)
    command = [sys.executable, "-m", "filecheck", tmp_path / "checks"]
    done = subprocess.run(command, input=output, capture_output=True, text=True)
    assert done.returncode == 0, f"{done.stdout}{done.stderr}\n{output}"


def test_every_rewrite_has_a_file():
    def name_of(step):
        step = step.step if isinstance(step, Renaming) else step
        return step.__module__, getattr(step, "__name__", type(step).__name__)

    targets = [backends.find_target(backend.NAMES[0]) for backend in backends.known()]
    pipelines = list(map(backends.tuned, targets))
    for target in (target for target in targets if target.host_device):
        pipelines += [reference.pipeline(name, target) for name in reference.NAMES]
    used = [step for pipeline in pipelines for stage in pipeline for step in stage.passes]
    tested = [step for file in FILES for step in passes_of(file)]
    assert {*map(name_of, filter(callable, used))} <= {*map(name_of, filter(callable, tested))}
