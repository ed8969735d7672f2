"""A module's name, and the module in a wheel and in a package."""

import shutil
import subprocess
import sys
import sysconfig
import zipfile
from email import message_from_bytes
from pathlib import Path

import numpy as np
import pytest

from scons_mlir.commands.library.naming import module_name
from support import Project, save_weights, stages_run, succeeded

NET = """
func.func @f(%x: tensor<1xf32>, %w: tensor<1xf32> {scons_mlir.weight = "w"}) -> tensor<1xf32> {
  %y = arith.mulf %x, %w : tensor<1xf32>
  return %y : tensor<1xf32>
}
"""
SCONSTRUCT = 'env.MlirProgram("json", "net.mlir", checkpoint=env.MlirCheckpoint("json", "./w"))'
CALL = "import json, json_model; print(json.dumps(json_model.f([10]).tolist()))"


def run(*command, **options):
    return succeeded(subprocess.run(command, capture_output=True, text=True, **options)).stdout


def trained(root, w):
    project = Project(root, SCONSTRUCT)
    project.write("net.mlir", NET)
    project.write("w/config.json", "{}")
    save_weights(root / "w/model.safetensors", {"w": np.float32([w])})
    return project


def wheel_of(project):
    (wheel,) = project.root.glob("build/json/cpu/*.whl")
    return wheel


@pytest.mark.parametrize(
    "name", ["transformers", "sklearn", "random", "imp", "compression", "trio"]
)
def test_a_module_never_takes_a_name_that_is_in_use(name):
    assert module_name(name, [Path.cwd()]) == f"{name}_model"


def test_the_models_source_and_its_installed_module_leave_it_its_name(tmp_path, monkeypatch):
    for folder, text in (("project", ""), ("site", '"""A compiled model. Written by scons-mlir')):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "mine.py").write_text(text)
        monkeypatch.syspath_prepend(tmp_path / folder)
    assert module_name("mine", [tmp_path / "project"]) == "mine"
    assert module_name("mine", []) == "mine_model"


def test_a_library_hides_no_package_of_its_name(tmp_path):
    project = trained(tmp_path / "project", 2)
    project.write_sconstruct(SCONSTRUCT.replace("json", "mine"))
    (site := tmp_path / "site/libmine").mkdir(parents=True)
    (site / "__init__.py").write_text("from .part import WORD")
    (site / "part.py").write_text("WORD = 'real'")
    installed = {"PYTHONPATH": str(site.parent)}
    project.scons("module", "library", "package", environment=installed)
    run("tar", "-xf", project.root / "build/mine/cpu/mine-cpu.tar", cwd=tmp_path)
    script = "import mine, libmine; print(libmine.WORD, mine.f([10])[0])"
    for folder in (project.root / "build/mine/cpu", tmp_path / "mine-cpu"):
        assert (folder / "libmine.so").exists()
        path = {"PYTHONPATH": f"{folder}:{site.parent}"}
        assert run(sys.executable, "-c", script, env=path) == "real 20.0\n"
    project.scons("-c")
    assert not [*project.root.glob("build/mine/cpu/libmine*")]


def test_a_wheel_installs_and_outlives_its_project(tmp_path):
    first, second = trained(tmp_path / "first", 2), trained(tmp_path / "the second", 2)
    assert "the module is called json_model" in first.scons("module", "wheel").stderr
    second.scons("wheel")
    assert wheel_of(first).read_bytes() == wheel_of(second).read_bytes()
    assert wheel_of(first).name.endswith("-py3-none-manylinux_2_28_x86_64.whl")
    with zipfile.ZipFile(wheel_of(first)) as wheel:
        (metadata,) = (name for name in wheel.namelist() if name.endswith("METADATA"))
        assert message_from_bytes(wheel.read(metadata))["Requires-Dist"].startswith("numpy")
    assert stages_run(second.scons("wheel")) == []
    wheel_of(second).unlink()
    assert stages_run(second.scons("wheel")) == ["wheel"]
    trained(second.root, 3).scons("wheel")

    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    python = tmp_path / "venv/bin/python"
    (site,) = tmp_path.glob("venv/lib/*/site-packages")
    (site / "numpy.pth").write_text(sysconfig.get_path("platlib"))
    for project, expected in ((first, "[20.0]\n"), (second, "[30.0]\n")):
        run(
            sys.executable,
            "-m",
            "pip",
            "--python",
            python,
            "install",
            "--no-index",
            wheel_of(project),
        )
        shutil.rmtree(project.root)
        assert run(python, "-c", CALL) == expected


def test_a_package_has_the_module(tmp_path):
    project = trained(tmp_path / "project", 2)
    project.scons("package")
    run("tar", "-xf", project.root / "build/json/cpu/json-cpu.tar", cwd=tmp_path)
    shutil.rmtree(project.root)
    assert run(sys.executable, "-c", CALL, cwd=tmp_path / "json-cpu") == "[20.0]\n"
