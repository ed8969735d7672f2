"""Toolchains that are a folder of the user's."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import support
from scons_mlir.errors import UserError
from toolchain.channel import Project

DOUBLE = """
func.func @double(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = arith.addf %x, %x : tensor<4xf32>
  return %y : tensor<4xf32>
}
"""


def write_tool(path: Path, script: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


@pytest.fixture
def folder(project: Project) -> Path:
    folder = project.root / "my llvm"
    write_tool(folder / "bin/buddy-opt", "echo LLVM version 22.0.0git")
    for name in (
        "lib/libMLIR.so",
        "lib/triple/libomp.so.5",
        "lib/IR/CMakeFiles/a.o",
        "build.ninja",
    ):
        write_tool(folder / name, "1")
    return folder


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("bin/buddy-opt", True),
        ("bin/another", True),
        ("lib/libMLIR.so", True),
        ("lib/triple/libomp.so.5", True),
        ("lib/IR/CMakeFiles/a.o", False),
        ("build.ninja", False),
    ],
)
def test_it_is_signed_by_its_tools_and_libraries(
    project: Project, folder: Path, name: str, counts: bool
) -> None:
    before = project.declare('path = "my llvm"').digest
    write_tool(folder / name, "2")
    assert (project.toolchain().digest != before) == counts


def test_neither_its_place_nor_its_times_count(project: Project, folder: Path) -> None:
    digest = project.declare('path = "my llvm"').digest
    os.utime(folder / "lib/libMLIR.so", (1, 1))
    moved = shutil.move(folder, project.root.with_name("moved"))
    assert project.declare(f'path = "{moved}"').digest == digest


def test_its_tools_tell_its_version(project: Project, folder: Path) -> None:
    assert project.declare('path = "my llvm"\nversion = ">=21"').version == "22.0.0"
    with pytest.raises(UserError, match=r"must have a version ==21\.\*, and .* has 22\.0\.0"):
        _ = project.declare('path = "my llvm"\nversion = "==21.*"').digest
    with pytest.raises(UserError, match="must have a version"):
        project.toolchain().tool("buddy-opt")
    write_tool(folder / "bin/buddy-opt", "echo no version")
    assert project.declare('path = "my llvm"\nversion = "<22,!=20.0,>=20.1"').version == "20.1"


def test_a_local_cuda_toolkit_is_found_as_ours_is(tmp_path: Path) -> None:
    folder = support.TOOLCHAINS["cuda"].install()
    cuda = Project(tmp_path).declare(f'path = "{folder}"', "cuda")
    assert cuda.description.startswith(f"CUDA {support.TOOLCHAINS['cuda'].version}.")
    assert cuda.environment()["CUDA_ROOT"] == str(folder)


def test_a_missing_folder_troubles_only_what_uses_it(project: Project) -> None:
    project.declare('path = "unbuilt"')
    assert "not installed" in project.command("list").stdout.splitlines()[0]
    assert "unbuilt, and there is no bin there" in support.refusal(project.command("which", "mini"))


def test_a_changed_tool_rebuilds_its_stages_and_no_others(tmp_path: Path) -> None:
    theirs = support.Project(
        tmp_path,
        """
        env.MlirStage("a.mlir", "in.mlir", Stage("mine", tool="say", toolchain="mine"))
        env.MlirStage("b.mlir", "in.mlir", Stage("ours", passes=["cse"]))
        """,
    )
    theirs.write("in.mlir", DOUBLE)
    Project(tmp_path).declare('path = "mine"', "mine")
    for word, expected in [("one", ["mine", "ours"]), ("one", []), ("two", ["mine"])]:
        write_tool(tmp_path / "mine/bin/say", f"echo // {word}")
        done = theirs.scons("cache=off", ".")
        assert sorted(support.stages_run(done)) == expected
        assert (tmp_path / "a.mlir").read_text() == f"// {word}\n"


def test_a_bare_llvm_serves_as_new(tmp_path: Path) -> None:
    """It has no C++ compiler, sysroot or OpenMP."""
    theirs = support.Project(tmp_path)
    theirs.write("double.mlir", DOUBLE)
    for name in ("mlir-opt", "mlir-translate", "llc", "opt"):
        real = support.TOOLCHAINS["new"].tool(name)
        write_tool(
            tmp_path / "llvm/bin" / name, f'echo {name} >>"{tmp_path}/ran"; exec "{real}" "$@"'
        )
    pins = Project(tmp_path)
    new = pins.declare('path = "llvm"\nenvironment.KIT = "{prefix}/lib"', "new")
    assert new.environment()["KIT"] == f"{tmp_path}/llvm/lib"
    assert pins.command("which", "new").stdout == f"{tmp_path}/llvm\n"
    assert pins.command("which", "new", "llc").stdout == f"{tmp_path}/llvm/bin/llc\n"
    theirs.scons("model=double.mlir", "target=cpu")
    assert {"mlir-opt", "mlir-translate"} <= set((tmp_path / "ran").read_text().split())
    np.save(tmp_path / "x.npy", np.arange(4, dtype=np.float32))
    executable = tmp_path / "build/double.mlir/cpu/double"
    subprocess.run([executable, "--input", "x.npy", "--output", "out"], cwd=tmp_path, check=True)
    assert np.load(tmp_path / "out/0.npy").tolist() == [0, 2, 4, 6]
