import shutil
from pathlib import Path

import numpy as np
import pytest

from pytorch_support import assert_close, run_in_torch
from support import Executable, Project, refusal

SIZES = [(1, 1), (3, 33)]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("operators"))
    shutil.copy(Path(__file__).with_name("operators.py"), project.root)
    project.scons("model=operators.py", "target=cpu,sm_80", "emulate=yes")
    run_in_torch(
        project.root,
        f"""
        import numpy, operators, torch
        module = operators.model()[0].eval().requires_grad_(False)
        for batch, length in {SIZES}:
            inputs = operators.inputs(batch, length)
            numpy.savez(f"in{{length}}", *inputs)
            numpy.savez(f"out{{length}}", **module(*inputs))
        """,
    )
    return project.root


def arrays(file):
    with np.load(file) as archive:
        return dict(archive)


@pytest.mark.parametrize("length", [length for _, length in SIZES])
def test_sizes_other_than_the_examples_give_pytorchs_results(built, target, length):
    program = Executable(built / "build/operators.py" / target / "operators")
    results = program(*arrays(built / f"in{length}.npz").values())
    for got, (name, expected) in zip(
        results, arrays(built / f"out{length}.npz").items(), strict=True
    ):
        assert got.dtype == expected.dtype, name
        if expected.dtype.kind == "f":
            assert_close(got, expected)
        else:
            np.testing.assert_array_equal(got, expected, err_msg=name)


@pytest.mark.parametrize(
    ("lengths", "message"),
    [
        ((41, 41, 82), "dimension 1 of x must be at most 40"),
        ((5, 4, 10), "dimension 1 of ids must equal dimension 1 of x"),
        ((5, 5, 12), "dimension 0 of pixels must be 2*n, where n is dimension 1 of x"),
    ],
)
def test_sizes_that_the_export_does_not_cover_are_refused(built, lengths, message):
    program = Executable(built / "build/operators.py/cpu/operators")
    x, ids, pixels = lengths
    inputs = np.zeros((1, x, 8), "f4"), np.zeros((1, ids), "i8"), np.zeros(pixels, "u1")
    assert message in refusal(program.try_run(*program.input_options(inputs)))


def test_the_linalg_has_nothing_that_would_defeat_fusion(built):
    text = (built / "build/operators.py/00-export.mlir").read_text()
    assert "tensor.reshape" not in text
    assert "xf64>" not in text
    assert text.count("linalg.matmul") == 2
    assert text.count('.weight = "') == 8  # the tied one once, and no count of batches
