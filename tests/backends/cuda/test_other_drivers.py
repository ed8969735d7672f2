"""Drivers that are too old, or cannot do what a program needs."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from emulator_support import emulator_for, run_stage
from scons_mlir.engine.cxx import Compile, Link
from scons_mlir.stage import Stage
from support import CASES, Project, refusal, succeeded

INVALID_IMAGE, NO_BINARY_FOR_GPU, UNSUPPORTED_PTX_VERSION, OUT_OF_MEMORY = 200, 209, 222, 2


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("driver")
    emulator = emulator_for("sm_80", tmp_path_factory.getbasetemp())
    compile = Stage("compile", function=Compile([f'-DEMULATOR="{emulator}"']), needs=["cuda"])
    compiled = run_stage(compile, [Path(__file__).with_name("other_driver.c")], folder / "driver.o")
    link = Stage("link", function=Link(2, [], ["-shared", "-Wl,--no-as-needed"]))
    run_stage(link, [compiled, emulator], folder / "libcuda.so.1")

    def run(*command, **shortcomings):
        variables = {name.upper(): str(value) for name, value in shortcomings.items()}
        environment = os.environ | variables | {"LD_LIBRARY_PATH": str(folder)}
        return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)

    return run


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("project"))


@pytest.fixture(scope="module")
def program(project):
    return project.build_file(CASES / "constant_in_kernel.mlir", "sm_80").path


@pytest.mark.parametrize(
    ("version", "error", "message"),
    [
        (
            11080,
            INVALID_IMAGE,
            "11.8, and this program needs one for CUDA 12.0, which is 525 or later",
        ),
        (11080, NO_BINARY_FOR_GPU, "too old"),
        (
            12020,
            UNSUPPORTED_PTX_VERSION,
            "supports CUDA 12.2, and this program needs one for CUDA 12.9.",
        ),
        (12020, NO_BINARY_FOR_GPU, "Build with this GPU's target="),
        (12020, INVALID_IMAGE, "CUDA_ERROR_INVALID_IMAGE while loading the kernels"),
        (11080, OUT_OF_MEMORY, "CUDA_ERROR_OUT_OF_MEMORY while loading the kernels"),
    ],
)
def test_a_driver_that_is_too_old_is_told_apart(run, program, version, error, message):
    assert message in refusal(run(program, "--random", driver_version=version, load_error=error))


def test_an_old_driver_that_takes_the_kernels_is_used(run, program):
    succeeded(run(program, "--random", driver_version=11080))


def test_the_doctor_names_the_driver_that_is_needed(run):
    doctor = Path(sys.executable).with_name("scons-mlir"), "doctor"
    done = run(*doctor, driver_version=11080)
    assert refusal(done)
    assert "problem: it is too old" in done.stdout
    assert "CUDA 12.0, which is 525 or later" in done.stdout
    assert "too old" not in run(*doctor, driver_version=12000).stdout


def test_host_pointers_are_not_given_to_a_gpu_that_cannot_use_them(run, project):
    model = CASES / "constant_in_kernel.mlir"
    project.scons(f"model={model}", "target=sm_80", "pipeline=reference")
    program = project.root / "build" / model.name / "sm_80-reference" / model.stem
    assert "cannot use the host's address of registered memory" in refusal(run(program, "--random"))
