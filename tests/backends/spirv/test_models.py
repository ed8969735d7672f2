"""The small inputs that break a naive pipeline, and the other ways to build, on both targets."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from support import CASES, Executable, Project, succeeded

TARGETS = ["spirv-cpu", "vulkan"]
#: The others differ only in their front end, which all targets share.
NAMES = sorted(path.stem for path in CASES.glob("*.mlir") if "tosa" not in path.stem)


@pytest.fixture(scope="module")
def build_folder(tmp_path_factory):
    sconstruct = f"""
        for name in {NAMES}:
            env.MlirProgram(name, {str(CASES)!r} + f"/{{name}}.mlir", target={TARGETS})
        env.MlirModule("softmax", {str(CASES / "named_softmax.mlir")!r}, target={TARGETS})
    """
    project = Project(tmp_path_factory.mktemp("cases"), sconstruct)
    project.scons("emulate=yes")
    return project.root / "build"


def recorded(name):
    with np.load(CASES / f"{name}.npz") as arrays:
        return [[arrays[key] for key in sorted(arrays) if kind in key] for kind in ("in", "out")]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", NAMES)
def test_case(build_folder, target, name):
    inputs, expected = recorded(name)
    results = Executable(build_folder / name / target / name)(*inputs)
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(result, wanted, rtol=1e-5, atol=1e-6, strict=True)


@pytest.mark.parametrize("target", TARGETS)
def test_a_python_module(build_folder, target):
    script = f"""if True:
        import numpy, softmax
        case = numpy.load({str(CASES / "named_softmax.npz")!r})
        numpy.testing.assert_allclose(softmax.forward(case["in0"]), case["out0"], rtol=1e-5)
    """
    environment = os.environ | {"PYTHONPATH": str(build_folder / "softmax" / target)}
    command = [sys.executable, "-c", script]
    done = succeeded(subprocess.run(command, env=environment, capture_output=True, text=True))
    assert ("running on lavapipe" in done.stderr) == (target == "vulkan")


def test_awkward_forms_agree_with_plain_loops(project):
    forms = Path(__file__).with_name("forms.mlir")
    done = project.scons("-s", f"model={forms}", "target=vulkan", "emulate=yes", "check")
    assert done.stdout.count("agrees with plain loops") == forms.read_text().count("func.func")
    assert "runs on lavapipe" in done.stderr
