"""Quantization, ONNX's pooling and resizing, folded constants and memory layouts."""

import pickle
import shutil
from pathlib import Path

import pytest

from pytorch_support import assert_each_element, run_in_torch
from support import Project


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("meanings"))
    shutil.copy(Path(__file__).with_name("dialect_meanings.py"), project.root)
    run_in_torch(project.root, "import dialect_meanings; dialect_meanings.main()")
    return project


@pytest.mark.parametrize("importer", ["fx", "onnx", "script"])
def test_each_entry_gives_what_pytorch_computes(written, importer):
    program = written.build_file(f"{importer}.mlir", "cpu")
    calls = pickle.loads((written.root / "calls.pickle").read_bytes())
    for name in [name for file, name in calls if file == importer]:
        print(name)  # shown on failure
        inputs, expected = calls[importer, name]
        assert_each_element(program(*inputs, options=["--entry", name]), expected, 1e-6)
