"""Scatters, sorts and scans against PyTorch, with fixed and with open sizes."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from emulator_support import every_emulation
from pytorch_support import assert_each_element, run_in_torch
from support import Executable, Project

#: The lengths of `x`, and the numbers of updates.
FIXED, OTHERS = (33001, 700), [(5, 0), (6, 1), (300, 70)]
#: Vulkan stands for the targets that take a GPU's steps and have no others.
OPEN_TARGETS = ["cpu", "sm_80", "vulkan"]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    sconstruct = f"""
        fixed = env.MlirExport("fixed", "whole_kernels.py")
        env.MlirProgram("fixed", fixed, target=["cpu", "sm_80"])
        open = env.MlirExport("open", "whole_kernels.py", function="with_open_sizes")
        env.MlirProgram("open", open, target={OPEN_TARGETS})
        env.MlirProgram("plain", open, pipeline="reference")
    """
    project = Project(tmp_path_factory.mktemp("whole"), sconstruct)
    shutil.copy(Path(__file__).with_name("whole_kernels.py"), project.root)
    project.scons("emulate=yes")
    run_in_torch(
        project.root,
        f"""
        import numpy, whole_kernels
        for length, count in {[FIXED, *OTHERS]}:
            inputs = whole_kernels.inputs(length, count)
            numpy.savez(f"in{{length}}", *inputs)
            numpy.savez(f"out{{length}}", **whole_kernels.Whole()(*inputs))
        """,
    )
    return project.root


def arrays(built, kind, length):
    with np.load(built / f"{kind}{length}.npz") as archive:
        return list(archive.values())


def assert_agrees(built, name, folder, length):
    results = Executable(built / "build" / name / folder / name)(*arrays(built, "in", length))
    assert_each_element(results, arrays(built, "out", length), atol=2e-3)


def test_fixed_sizes(built, target):
    assert_agrees(built, "fixed", target, FIXED[0])


@pytest.mark.parametrize("name", OPEN_TARGETS)
def test_open_sizes(built, name, monkeypatch):
    assert_agrees(built, "open", name, FIXED[0])
    for _ in every_emulation(name, monkeypatch):
        for length, _ in OTHERS:
            assert_agrees(built, "open", name, length)


def test_the_plain_bodies_mean_the_same(built):
    for length, _ in OTHERS:
        assert_agrees(built, "plain", "cpu-reference", length)


def test_the_number_of_threads_changes_no_bit(built):
    program, inputs = Executable(built / "build/open/cpu/open"), arrays(built, "in", FIXED[0])
    alone, shared = (program(*inputs, options=["--threads", count]) for count in "15")
    assert [each.tobytes() for each in alone] == [each.tobytes() for each in shared]


def test_a_graphs_edges_are_grouped_once_and_its_messages_are_not_stored(built):
    program = next((built / "build/fixed/cpu").glob("*-split.mlir")).read_text()
    assert program.count("call @scatter_ranges") == 1
    assert "alloc() {alignment = 64 : i64} : memref<700x20x" not in program
