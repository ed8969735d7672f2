import subprocess
import sys
from pathlib import Path

from support import Project, refusal, stages_run

MODEL = "func.func @f() -> i32 { %c = arith.constant 41 : i32 return %c : i32 }"


def override(project, *words):
    command = [Path(sys.executable).with_name("scons-mlir"), "override", *words]
    return subprocess.run(command, cwd=project.root, capture_output=True, text=True)


def test_a_single_step_is_overridden(tmp_path):
    steps = 'env.MlirOpt("build/1-a.mlir", env.MlirOpt("0-a.mlir", "net.mlir", "-cse"), "-sccp")'
    project = Project(tmp_path, steps)
    project.write("net.mlir", MODEL)
    project.scons()
    assert "several outputs" in refusal(override(project, "mlir-opt"))
    assert "Edit overrides/0-a.mlir" in override(project, "0-a").stdout
    copy, last = tmp_path / "overrides/0-a.mlir", tmp_path / "build/1-a.mlir"
    copy.write_text(copy.read_text().replace("constant 41", "constant 42"))
    assert "is overridden by overrides/0-a.mlir" in project.scons().stderr
    assert "constant 42" in last.read_text()

    project.write("net.mlir", MODEL.replace("41", "43"))
    assert "has changed since" in project.scons().stderr
    assert not override(project, "--keep", copy).returncode
    done = project.scons()
    assert "warning" not in done.stderr
    assert not stages_run(done)

    copy.unlink()
    project.scons()
    assert "constant 43" in last.read_text()
    assert "Edit overrides/build/1-a.mlir" in override(project, last).stdout
