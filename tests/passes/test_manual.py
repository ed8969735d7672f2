"""Does what docs/rewrites.md says, with the page's own code."""

import os
import re
import subprocess
import sys

import pytest

from scons_mlir import UserError
from scons_mlir.ir import rewrite
from scons_mlir.testing import run_passes
from support import ROOT, refusal, stages_run

PAGE = (ROOT / "docs/rewrites.md").read_text()
REWRITE, SCRIPT, TEST = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
(MODEL,) = re.findall(r"```mlir\n(.*?)```", PAGE, re.DOTALL)


def test_the_rewrite_runs_in_a_build_and_again_after_an_edit(project):
    project.write("site_scons/doubling.py", REWRITE)
    project.write("net.mlir", MODEL)
    project.write_sconstruct(SCRIPT)
    assert "agrees" in project.scons("check").stdout
    assert "arith.addf" in project.scons("-s", "until=doubling", "show").stdout

    project.write("site_scons/doubling.py", REWRITE.replace("arith.mulf", "arith.divf"))
    assert stages_run(project.scons("until=doubling", "cache=off")) == ["doubling"]
    assert "arith.addf" not in project.scons("-s", "until=doubling", "show").stdout

    project.write("site_scons/doubling.py", REWRITE.replace('("arith.mulf")', ""))
    assert re.search(r"doubling.py:\d+: rewrite takes names of ops", refusal(project.try_scons()))


@pytest.mark.parametrize(("factor", "status"), [("2", 0), ("3", 1)])
def test_its_test_passes_and_can_fail(project, factor, status):
    project.write("site_scons/doubling.py", REWRITE.replace("== 2", f"== {factor}"))
    project.write("tests/doubling.mlir", MODEL)
    project.write("tests/test_doubling.py", TEST)
    environment = os.environ | {"PYTHONPATH": "site_scons"}
    command = [sys.executable, "-m", "pytest"]
    done = subprocess.run(command, cwd=project.root, env=environment, capture_output=True)
    assert done.returncode == status, done.stdout


@pytest.mark.parametrize("result", [lambda op: [], lambda op: op, lambda op: 2.0])
def test_a_pattern_must_return_values(result):
    with pytest.raises(UserError, match=r"a pattern on 'arith\.mulf' must return its 1 new result"):
        run_passes(MODEL, [rewrite("arith.mulf")(lambda build, op: result(op))])
