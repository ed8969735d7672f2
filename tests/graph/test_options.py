"""SCons's own options."""

import shutil

import pytest

from editing_support import Model
from support import CASES, refusal


@pytest.fixture
def model(tmp_path):
    return Model(tmp_path)


def snapshot(model):
    return {path: path.read_bytes() for path in model.root.glob("build/**/*") if path.is_file()}


def test_dry_run_and_question_tell_and_change_nothing(model):
    assert model.try_build("-q").returncode == 1
    model.build()
    (model.root / ".sconsign.dblite").unlink(missing_ok=True)  # as after a kill
    assert model.try_build("-q").returncode == 0
    assert "is up to date" in model.build("-n").stdout
    model.edit('p.change("second", passes=["symbol-dce"])')
    before = snapshot(model)
    assert model.try_build("-q").returncode == 1
    assert [line.split()[0] for line in model.build("-n").stdout.splitlines()] == ["second", "last"]
    model.build("-n", "-c")
    assert snapshot(model) == before


def test_keep_going_builds_what_does_not_follow_the_failure(project):
    project.write("good.mlir", "")
    project.write("bad.mlir", "not MLIR")
    project.write_sconstruct(
        """
        env.MlirOpt("b.mlir", env.MlirOpt("a.mlir", "bad.mlir"))
        env.MlirOpt("c.mlir", "good.mlir")
        """
    )
    refusal(project.try_scons("-j1"))
    assert not (project.root / "c.mlir").exists()
    refusal(project.try_scons("-j1", "-k"))
    assert [path.name for path in project.root.glob("?.mlir")] == ["c.mlir"]


def test_clean_leaves_nothing_but_the_checkpoint_itself(project):
    shutil.copy(CASES / "constant_in_kernel.mlir", project.root / "net.mlir")
    config = project.write("weights/config.json", "{}")
    (config.parent / "model.safetensors").write_bytes((2).to_bytes(8, "little") + b"{}")
    project.write_sconstruct(
        """
        weights = env.MlirCheckpoint("net", "weights")
        env.MlirProgram("net", "net.mlir", checkpoint=weights, target="sm_80")
        """
    )
    project.scons("emulate=yes")
    assert (project.root / "build/net/sm_80/checkpoint").is_symlink()
    project.scons("-c")
    assert list(project.root.glob("build/**/*")) == []
    assert config.exists()
