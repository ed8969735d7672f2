"""The stages that make PTX and assemble it, and that what they ship is right."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from editing_support import override
from support import CASES, ROOT, Executable, refusal, stages_run, succeeded

HERE = Path(__file__).parent
MISCOMPILED = ["f16_pairs", "f16_pairs_on_sm_120", "signed_i8_compare"]
NET = """
    func.func @f(%x: tensor<8xf32>) -> tensor<8xf32> {
      %two = arith.constant dense<2.0> : tensor<8xf32>
      %root = math.sqrt %x : tensor<8xf32>
      %sum = arith.addf %root, %two : tensor<8xf32>
      return %sum : tensor<8xf32>
    }"""
X = np.arange(8, dtype=np.float32)
TWO, THREE = "0f40000000", "0f40400000"


def build_net(project, edit="lambda p: p", *arguments):
    project.write("net.mlir", NET)
    project.write_sconstruct(f'env.MlirProgram("net", "net.mlir", target="sm_80", edit={edit})')
    return project.scons("emulate=yes", *arguments)


def test_the_emulator_runs_an_override_of_the_ptx(project):
    build_net(project)
    net = Executable(project.root / "build/net/sm_80/net")
    np.testing.assert_array_equal(net(X)[0], np.sqrt(X) + 2)
    succeeded(override(project.root, "ptx"))
    (copy,) = project.root.glob("overrides/**/ptx.ptx")
    edited = re.sub(r"(?m)^(//.*)?\n", "", copy.read_text().replace(TWO, THREE))
    assert edited.startswith(".version")
    copy.write_text(edited.replace("\n", "\r\n"), "utf-8-sig")
    assert {"device-llvm", "nvvm"}.isdisjoint(stages_run(build_net(project)))
    np.testing.assert_array_equal(net(X)[0], np.sqrt(X) + 3)

    copy.write_text(edited.replace(THREE, "three"))
    line = edited[: edited.index(THREE)].count("\n") + 1
    assert re.search(rf"-ptx\.ptx, line {line};.*three", refusal(project.try_scons()))


@pytest.mark.parametrize("format", ["fatbin", "isa"])
def test_upstreams_own_binaries_run_too(project, format):
    stage = f'Stage("binary", passes=["gpu-module-to-binary{{format={format}}}"], needs=["cuda"])'
    build_net(project, f'lambda p: p.replace("binary", {stage})')
    (result,) = Executable(project.root / "build/net/sm_80/net")(X)
    np.testing.assert_allclose(result, np.sqrt(X) + 2, rtol=1e-6)


def test_a_stage_before_binary_changes_the_kernels(project):
    script = project.write("three.sh", "#!/bin/sh\nexec sed s/2.000000e+00/3.0/")
    script.chmod(0o755)
    build_net(project, 'lambda p: p.insert(Stage("three", tool="./three.sh"), before="binary")')
    (result,) = Executable(project.root / "build/net/sm_80/net")(X)
    np.testing.assert_array_equal(result, np.sqrt(X) + 3)


@pytest.mark.parametrize(
    ("name", "chip"), [*zip(MISCOMPILED, ["sm_80", "sm_120", "sm_80"], strict=True)]
)
def test_check_finds_the_faults_of_llvm_21(project, name, chip):
    for suffix in (".mlir", ".npz"):
        shutil.copy(CASES / f"{name}{suffix}", project.root / f"net{suffix}")
    project.write_sconstruct(
        'env.MlirProgram("net", "net.mlir", edit=lambda p: p.change("ptx", toolchain="new"))'
    )
    assert "disagrees" in refusal(project.try_scons(f"target={chip}", "emulate=yes", "check"))


@pytest.mark.parametrize("pipeline", ["tuned", "reference"])
@pytest.mark.parametrize(
    "model",
    [*(CASES / f"{name}.mlir" for name in MISCOMPILED), HERE / "wmma_on_emulator.mlir"],
    ids=lambda path: path.stem,
)
def test_what_ships_is_right_for_every_chip(project, model, pipeline):
    chips = "sm_75,sm_80,sm_90,sm_120" if pipeline == "tuned" else "sm_120"
    project.scons(
        f"model={model}", f"target={chips}", f"pipeline={pipeline}", "emulate=yes", "check"
    )


@pytest.mark.parametrize("chip", ["sm_75", "sm_80", "sm_90", "sm_120"])
def test_printf_of_a_narrow_integer(project, chip):
    printing = project.build_file(HERE / "printf_of_i8.mlir", chip)
    assert printing.run().stdout == "5 7\n"


def test_printed_integers_take_the_width_and_sign_of_their_conversion(project):
    text = (HERE / "printf_of_i8.mlir").read_text().replace("constant 5", "constant -5")
    call = r'gpu.printf "%%%d %u %ld %d %d %3d\\n", '
    call += "%small, %small, %small, %yes, %one, %wide : i8, i8, i8, i1, index, i64"
    text = re.sub(r"gpu.printf .*", f"%yes = arith.constant true\n{call}", text)
    assert project.build_text(text, "sm_80").run().stdout == "%-5 251 -5 1 1   7\n"


@pytest.mark.parametrize(
    "arguments",
    [
        ["--sample=100", "--target=sm_80"],
        ["--sample=100", "--target=sm_120", "--seed=1"],
        ["--target=sm_90", "sitofp_i1_*"],
        ["--target=sm_75", "sqrt_*_by_2", "divf_*_by_2", "fpto*_i1_by_2", "m??imumf_*_by_2"],
    ],
    ids=" ".join,
)
def test_a_sample_of_the_sweep_matches_numpy(tmp_path, arguments):
    command = [sys.executable, ROOT / "benchmarks/gpu/sweep.py", "--work", tmp_path, *arguments]
    assert (
        "match NumPy" in succeeded(subprocess.run(command, capture_output=True, text=True)).stdout
    )
