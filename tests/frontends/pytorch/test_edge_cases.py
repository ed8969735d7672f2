import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from pytorch_support import assert_each_element
from support import Executable, Project


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("edge_cases"))
    shutil.copy(Path(__file__).with_name("edge_cases.py"), project.root)
    project.scons("model=edge_cases.py", "target=cpu,sm_80", "emulate=yes", "check")
    return project.root / "build/edge_cases.py"


def test_each_element_is_pytorchs(built, target):
    with np.load(built / "export/pytorch.npz") as recorded:
        inputs, outputs = (
            [recorded[name] for name in recorded if name.startswith(kind)] for kind in ("in", "out")
        )
    results = Executable(built / target / "edge_cases")(*inputs)
    assert_each_element(results, outputs)


def test_the_models_own_indices_are_checked_and_no_others(built):
    messages = re.findall(r'cf\.assert %\w+, "(.*)"', (built / "00-export.mlir").read_text())
    assert {message for message in messages if "index" in message} == {
        "index out of range in index_put for a dimension of size 5",
        "index out of range in index_put for a dimension of size 8",
        "index out of range in index_fill for a dimension of size 8",
        "index out of range in __getitem__ for a dimension of size 5",
    }
