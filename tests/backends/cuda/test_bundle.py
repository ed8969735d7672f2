"""The bundle for a GPU machine, run on the emulator with nothing but PyTorch."""

import re
import shutil
import subprocess
import sys
import tarfile

import pytest

from scons_mlir.workbench.stub import Stub
from support import CASES, ROOT, TOOLCHAINS, refusal, succeeded


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    work = tmp_path_factory.mktemp("work")
    command = [sys.executable, ROOT / "benchmarks/gpu/make_bundle.py", "--small", "--work", work]
    succeeded(subprocess.run(command, capture_output=True, text=True))
    return work / "gpu-bundle.tar.gz"


@pytest.fixture
def bundle(archive, tmp_path):
    with tarfile.open(archive) as file:
        file.extractall(tmp_path / "a folder", filter="data")
    return tmp_path / "a folder/gpu-bundle"


def run(bundle, *arguments):
    torch = TOOLCHAINS["torch"]
    command = [torch.tool("python"), bundle / "run.py", *arguments]
    return subprocess.run(command, env=torch.environment(), capture_output=True, text=True)


def test_it_checks_and_times_every_program(bundle):
    said = succeeded(run(bundle, "--emulate")).stdout
    assert "cases: 12 of 12 are right on the emulator" in said
    for name in ("reduction", "matmul", "resnet18", "attention", "bert", "llama"):
        assert f"\n{name}: the " in said
    for row in (
        "matmul | cuBLAS",
        "resnet18 | torch.compile",
        "llama decode after 80 | torch.compile",
    ):
        assert f"| {row} | - |" in said


def test_it_fails_when_one_program_is_wrong(bundle, project):
    right = Stub("reductions").instantiate("reduction_2d_static", "f32", [12, 4567])
    wrong = project.build_text(right.replace("constant 0.0", "constant 0.1"), "sm_80").path
    shutil.copy(wrong, bundle / "reduction/program")
    (bundle / "resnet18/program").unlink()
    done = run(bundle, "--emulate", "reduction", "resnet18", "matmul")
    assert "these trials could not finish: resnet18\n" in done.stderr
    assert "these programs are wrong: reduction\n" in refusal(done)
    assert "reduction: WRONG: the result is" in done.stdout
    assert "matmul: the result is within" in done.stdout


def test_it_names_the_cases_on_which_the_gpu_and_the_emulator_disagree(bundle, project):
    """A second copy of the emulator plays the GPU, and there one program is another."""
    gpu = shutil.copytree(bundle / "emulator", project.root / "gpu")

    def run_cases():
        command, environment = [sys.executable, bundle / "cases.py"], {"LD_LIBRARY_PATH": str(gpu)}
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    assert "12 of 12 are right on the GPU and on the emulator" in succeeded(run_cases()).stdout
    model = (CASES / "bf16_on_host.mlir").read_text()
    wrong = project.build_text(model.replace("constant 0.0", "constant 9.0"), "sm_80").path
    program = bundle / "cases/bf16_on_host/program"
    right = program.rename(project.root / "right")
    program.write_text(
        f'#!/bin/sh\n[ "$LD_LIBRARY_PATH" = {gpu} ] && exec {wrong} "$@"\nexec {right} "$@"'
    )
    program.chmod(0o755)
    done = run_cases()
    assert "these cases are wrong: bf16_on_host\n" in refusal(done)
    assert re.findall(r"case bf16_on_host: ([^:]*)", done.stdout) == [
        "WRONG on the GPU",
        "the GPU and the emulator DISAGREE",
    ]
