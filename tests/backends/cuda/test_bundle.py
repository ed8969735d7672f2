"""The bundle for a GPU machine, run on the emulator with nothing but PyTorch."""

import shutil
import subprocess
import sys
import tarfile

import pytest

from scons_mlir.workbench.stub import Stub
from support import ROOT, TOOLCHAINS, refusal, succeeded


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
    for name in ("reduction", "matmul", "resnet18", "llama"):
        assert f"\n{name}: the " in said
    for row in ("matmul | cuBLAS", "resnet18 | torch.compile", "llama decode | torch.compile"):
        assert f"| {row} | - |" in said


def test_it_fails_when_one_program_is_wrong(bundle, project):
    right = Stub("reductions").instantiate("reduction_2d_static", "f32", [12, 4567])
    wrong = project.build_text(right.replace("constant 0.0", "constant 0.1"), "sm_80").path
    shutil.copy(wrong, bundle / "reduction/program")
    shutil.copy(wrong.parent / "emulator/libcuda.so.1", bundle / "reduction/emulator")
    (bundle / "resnet18/program").unlink()
    done = run(bundle, "--emulate", "reduction", "resnet18", "matmul")
    assert "these trials could not finish: resnet18\n" in done.stderr
    assert "these programs are wrong: reduction\n" in refusal(done)
    assert "reduction: WRONG: the result is" in done.stdout
    assert "matmul: the result is within" in done.stdout
