"""A user's own quantised weights stay packed, and give PyTorch's results."""

import re
from pathlib import Path

import numpy as np
import pytest

from support import Project, tool

MODEL = Path(__file__).with_name("quantized_model.py")
#: Of the layers that are large enough to matter, as stored.
STORED_BYTES = 520 * 512 + 96 * 96 * 9


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("quantized"))


def example(project):
    with np.load(next(project.root.glob("build/*/export/pytorch.npz"))) as arrays:
        inputs, results = (sorted(n for n in arrays if n.startswith(s)) for s in ("in", "out"))
        return [arrays[n] for n in inputs], [arrays[n] for n in results]


def assert_rows_agree(got, expected, share):
    sizes = np.abs(expected).max(axis=-1, keepdims=True)
    assert (np.abs(got - expected) <= share * sizes).all()


@pytest.mark.parametrize(
    ("target", "activations"),
    [
        ("cpu", "f32"),
        ("cpu", "int16"),
        ("cpu-x86-64-v2", "int16"),
        ("sm_80", "f32"),
        ("kokkos", "f32"),
    ],
)
def test_results_are_pytorchs_and_no_floats_are_kept(project, target, activations):
    program = project.build_file(MODEL, target, f"activations={activations}", "build", "check")
    (x, image), expected = example(project)
    for rows in (1, 7, 30):
        *results, _ = program(x[:rows], image)
        for got, wanted in zip(results, expected, strict=False):
            assert_rows_agree(got, wanted[:rows], 1e-5 if activations == "f32" else 3e-4)
    hoisted = next(program.path.parent.glob("*-hoist.mlir")).read_text()
    kept = re.findall(r"memref.global .* : memref<([\dx]+)xf32>", hoisted)
    assert 4 * sum(np.prod([*map(int, shape.split("x"))]) for shape in kept) < STORED_BYTES
    if target.startswith("cpu"):
        code = tool("new", "llvm-objdump", "-d", program.path)
        products = re.findall(r"<matmul_Nx\w+\.range>:\n(?:.+\n)+", code)
        in_integers = [each for each in products if re.search("pmaddwd|vpdpwssd", each)]
        assert len(in_integers) == (5 if activations == "int16" else 0)  # all but the odd one


def test_what_is_not_finite_spoils_its_own_row_alone(project):
    program = project.build_file(MODEL, "cpu", "activations=int16", "build", "check")
    (x, image), expected = example(project)
    x[5, 100], x[6, 3] = np.nan, np.inf
    grouped = program(x, image)[1]
    assert not np.isfinite(grouped[5:7]).any()
    assert_rows_agree(grouped[7:], expected[1][7:], 3e-4)


@pytest.mark.parametrize("cpu", ["x86-64-v4", "sandybridge"])
def test_other_processors_get_instructions_that_they_have(project, cpu):
    program = project.build_file(MODEL, f"cpu-{cpu}", "activations=int16")
    dots = re.findall(r"pmaddwd.*%([yz])mm", tool("new", "llvm-objdump", "-d", program.path))
    assert ("z" in dots) if cpu == "x86-64-v4" else not dots
