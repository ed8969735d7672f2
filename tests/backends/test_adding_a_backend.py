"""The back end that docs/backends.md shows, built from the page's own text."""

import dataclasses
import re

import numpy as np

from scons_mlir.backends.target import Target
from support import CASES, ROOT

PAGE = (ROOT / "docs/backends.md").read_text()


def test_the_example_runs_a_model(project):
    for language, file in (("python", "__init__.py"), ("cpp", "device.cpp")):
        (code,) = re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)
        project.write(f"site_scons/serial/{file}", code)
    project.write_sconstruct("""
        import serial
        from scons_mlir import backends
        backends._BACKENDS.append(serial)
        env.MlirModels()
    """)
    with np.load(CASES / "named_softmax.npz") as case:
        (result,) = project.build_file(CASES / "named_softmax.mlir", "serial")(case["in0"])
        np.testing.assert_allclose(result, case["out0"], rtol=1e-5)


def test_the_page_has_every_field_of_a_target():
    listed = re.findall(r"^\| `(\w+)` \|", PAGE.partition("## `Target`")[2], re.MULTILINE)
    assert {"name", *listed} == {field.name for field in dataclasses.fields(Target)}
