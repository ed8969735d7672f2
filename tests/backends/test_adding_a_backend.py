"""The back end that docs/backends.md shows, built from the page's own text."""

import dataclasses
import re
import subprocess
import sys

import numpy as np
import pytest

from scons_mlir.backends.target import Target
from support import CASES, ROOT, succeeded

PAGE = (ROOT / "docs/backends.md").read_text()


def test_the_example_runs_a_model(project):
    for language, file in (("python", "__init__.py"), ("cpp", "device.cpp")):
        (code,) = re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)
        project.write(f"site_scons/serial/{file}", code)
    (registration,) = re.findall(r"```py\n(.*?)```", PAGE, re.DOTALL)
    project.write_sconstruct(f"{registration}env.MlirModels()")
    with np.load(CASES / "named_softmax.npz") as case:
        (result,) = project.build_file(CASES / "named_softmax.mlir", "serial")(case["in0"])
        np.testing.assert_allclose(result, case["out0"], rtol=1e-5)


def test_the_page_has_every_field_of_a_target():
    listed = re.findall(r"^\| `(\w+)` \|", PAGE.partition("## `Target`")[2], re.MULTILINE)
    assert {*listed} == {field.name for field in dataclasses.fields(Target)}


@pytest.mark.parametrize(
    ("target", "packages"),
    [("cpu", {"cpu"}), ("sm_80", {"cuda"}), ("kokkos", {"kokkos"}), ("spirv-cpu", {"spirv"})],
)
def test_a_build_imports_only_its_own_back_end(project, target, packages):
    project.write_sconstruct("import sys\nenv.MlirModels()\nprint(*sys.modules)")
    command = [sys.executable, "-m", "SCons", "-n", "model=matmul", f"target={target}"]
    done = succeeded(subprocess.run(command, cwd=project.root, capture_output=True, text=True))
    assert {*re.findall(r"backends\.(cpu|cuda|kokkos|spirv|vulkan)\b", done.stdout)} == packages
