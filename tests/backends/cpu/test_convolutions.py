"""Depthwise, grouped and transposed convolutions, against PyTorch."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from pytorch_support import run_in_torch
from support import Executable, Project

HERE = Path(__file__).parent
# Wide vectors are compiled for this machine, which may lack them: LLVM then uses two narrow ones.
SCONSTRUCT = """
from scons_mlir.backends import find_target
here = find_target("cpu").kernel_stages[-1]
env.MlirProgram("net", "convolutions.py", target="cpu-haswell")
env.MlirProgram("net", "convolutions.py", target="cpu-x86-64-v4",
                edit=lambda stages: stages.replace(here.name, here))
"""
DEPTHWISE = """
func.func @main(%x: tensor<1x3x12x12xf32>, %a: tensor<16x3x3x3xf32> {scons_mlir.weight = "a"},
    %b: tensor<16x3x3xf32> {scons_mlir.weight = "b"}) -> tensor<1x16x8x8xf32> {
  %s = arith.constant dense<0.0> : tensor<1x16x10x10xf32>
  %t = arith.constant dense<0.0> : tensor<1x16x8x8xf32>
  %0 = linalg.conv_2d_nchw_fchw ins(%x, %a : tensor<1x3x12x12xf32>, tensor<16x3x3x3xf32>)
    outs(%s : tensor<1x16x10x10xf32>) -> tensor<1x16x10x10xf32>
  %1 = linalg.depthwise_conv_2d_nchw_chw ins(%0, %b : tensor<1x16x10x10xf32>, tensor<16x3x3xf32>)
    outs(%t : tensor<1x16x8x8xf32>) -> tensor<1x16x8x8xf32>
  return %1 : tensor<1x16x8x8xf32>
}
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("convolutions"), SCONSTRUCT)
    shutil.copy(HERE / "convolutions.py", project.root)
    project.scons()
    run_in_torch(project.root, "import convolutions; convolutions.save_cases()")
    return project.root


@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize("target", ["cpu-haswell", "cpu-x86-64-v4"])
def test_results_are_pytorchs(built, target, batch):
    x, y, *expected = np.load(built / f"{batch}.npz").values()
    results = Executable(built / "build/net" / target / "net")(x, y)
    for got, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(got, wanted, 1e-4, 1e-4)


def test_vectors_run_along_the_channels_of_each_group(built):
    kernels = next(built.glob("build/net/cpu-haswell/*-kernels.mlir")).read_text()
    assert {"Nx10x13x12x4x3x3x4", "Nx5x7x3x16x3x3x16"} <= {
        *re.findall(r"@window_(\w+)_f32", kernels)
    }


def test_a_kernel_that_was_stored_with_the_release_stays_in_effect(project):
    released = "window_16x8x8x3x3_f32_642e310b"
    project.write("net.mlir", DEPTHWISE)
    project.write_sconstruct('env.MlirProgram("net", "net.mlir", target="cpu-haswell")')

    def build(tuned):
        winners = {tuned: {"schedule": "registers", "parameters": {"ahead": 1234}}}
        targets = {"cpu-haswell": winners}
        project.write("net.tuning.json", json.dumps({"format": 1, "targets": targets}))
        said = project.scons("until=choose").stderr
        return said, next(project.root.glob("build/net/cpu-haswell/*-choose.mlir")).read_text()

    said, chosen = build(released)
    assert (
        f"keeps its former kernels, as you have a schedule, tuning or override for {released}"
        in said
    )
    assert "ahead = 1234" in chosen

    said, chosen = build("window_1_f32_00000000")
    assert "former" not in said
    assert released not in chosen

    said, chosen = build(re.findall(r"@(window_(?:16x8x8|8x8x16)x3x3_\w+)", chosen)[0])
    assert "former" not in said
    assert "ahead = 1234" in chosen
