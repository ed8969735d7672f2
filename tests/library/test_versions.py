"""A program that an earlier build left, with the weights and the files of a later one."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from editing_support import override
from support import Executable, Project, refusal, save_weights, succeeded

NET = """
func.func @f(%x: tensor<1xf32>, %w: tensor<1xf32> {scons_mlir.weight = "w"}) -> tensor<1xf32> {
  %y = arith.OP %x, %w : tensor<1xf32>
  return %y : tensor<1xf32>
}
"""
WRITTEN = """
weights = env.MlirCheckpoint("net", env.MlirVariable("checkpoint", "./weights", ""))
env.MlirProgram("net", "net.mlir", checkpoint=weights)
"""
GENERATED = """
import json
def generate(job):
    op = json.loads(job.source.read_bytes())["files"]["config.json"]["op"]
    job.output.write_text(job.files[0].read_text().replace("OP", op))
weights = env.MlirCheckpoint("net", "./weights", settings=SETTINGS)
export = Stage("export", function=generate, files=["net.mlir"], toolchain=None)
env.MlirProgram("net", weights, export=export, checkpoint=weights)
"""
OTHER_VERSION = "another version of the model"


class Net(Project):
    def train(self, w, folder="weights", **config):
        save_weights(self.root / folder / "model.safetensors", {"w": np.float32([w])})
        self.write(f"{folder}/config.json", json.dumps(config))
        return self.root / folder

    def module_says(self, *checkpoint):
        script = "import net, sys; print(net.Model(*sys.argv[1:]).f([10])[0])"
        command, folder = (
            [sys.executable, "-B", "-c", script, *checkpoint],
            self.root / "build/net/cpu",
        )
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        return float(done.stdout) if done.returncode == 0 else done.stderr

    def program_says(self):
        return Executable(self.root / "build/net/cpu/net")(np.float32([10]))[0]


def test_an_old_program_refuses_the_weights_of_a_later_model(tmp_path):
    net = Net(tmp_path, WRITTEN)
    net.write("net.mlir", NET.replace("OP", "mulf"))
    net.train(2)
    earlier = net.train(7, "earlier")
    net.scons("module")
    net.train(3)
    assert (net.module_says(), net.module_says(net.train(4, "later"))) == (30, 40)

    net.train(2)
    net.scons(
        "module", "checkpoint=" + str(shutil.copytree(tmp_path / "weights", tmp_path / "kept"))
    )
    net.write("net.mlir", NET.replace("OP", "addf"))
    net.scons("checkpoint=./kept")
    assert (net.module_says(), net.program_says()) == (20, 12)

    net.train(5, "kept")
    for folder in ("./kept", "./weights"):  # written in place, then linked anew
        net.scons(f"checkpoint={folder}")
        assert OTHER_VERSION in net.module_says()
        assert OTHER_VERSION in net.module_says(tmp_path / folder)
    assert OTHER_VERSION in net.module_says(net.train(4, "never built"))
    assert net.module_says(earlier) == 70

    net.write("net.mlir", NET.replace("OP", "subf"))
    net.train(1)
    net.scons("module")
    assert net.module_says() == 9
    assert OTHER_VERSION in refusal(Executable(tmp_path / "build/net/cpu/net").try_run("--random"))

    net.write("net.mlir", NET.replace("OP", "addf"))  # the executable is up to date again
    net.scons()
    assert net.program_says() == 11

    net.write(
        "net.mlir",
        NET.replace("OP", "addf").replace("%x: tensor<1xf32>,", "%n: i8, %x: tensor<1xf32>,"),
    )
    net.scons("library")
    assert "Build the module again" in net.module_says()


def test_a_module_of_another_name_refuses_them_before_any_build(tmp_path):
    net = Net(
        tmp_path,
        WRITTEN.replace('MlirProgram("net"', 'MlirModule("net"')
        + 'env.MlirProgram("app", "net.mlir", checkpoint=weights)',
    )
    net.write("net.mlir", NET.replace("OP", "mulf"))
    net.train(2)
    net.scons()
    net.write("net.mlir", NET.replace("OP", "addf"))
    net.train(5)
    assert OTHER_VERSION in net.module_says()
    net.write("net.mlir", "// only a comment\n" + NET.replace("OP", "mulf"))
    net.scons()
    assert net.module_says() == 50


def test_older_weights_that_are_moved_into_place_are_refused_after_an_override(tmp_path):
    net = Net(tmp_path, WRITTEN)
    net.write("net.mlir", NET.replace("OP", "mulf"))
    other = net.train(5, "other")
    os.utime(other / "model.safetensors", (1e9, 1e9))
    own = net.train(2)
    net.scons("module")
    succeeded(override(tmp_path, "fuse"))
    copy = tmp_path / "overrides/net/fuse.mlir"
    copy.write_text(copy.read_text().replace("mulf", "addf"))
    own.rename(tmp_path / "before")
    other.rename(own)
    net.scons()
    assert net.program_says() == 15
    assert OTHER_VERSION in net.module_says()


EDITED = """
def swap(job):
    job.output.write_text(job.source.read_text().replace("mulf", open("op").read()))
edit = lambda p: p.insert(Stage("swap", function=swap), after="fuse")
""" + WRITTEN.replace("=weights)", "=weights, edit=edit)")


def test_a_stage_of_the_users_makes_another_model(tmp_path):
    net = Net(tmp_path, EDITED)
    net.write("net.mlir", NET.replace("OP", "mulf"))
    net.write("op", "mulf")
    net.train(2)
    net.scons("module")
    net.write("op", "addf")
    net.scons()
    assert (net.module_says(), net.program_says()) == (20, 12)
    assert OTHER_VERSION in net.module_says(net.train(5, "other"))
    net.scons("module")
    assert net.module_says(tmp_path / "other") == 15

    net.write_sconstruct(EDITED.replace('open("op").read()', '"subf"'))  # and nobody builds it
    net.train(5)
    assert OTHER_VERSION in net.module_says()


def test_two_targets_with_a_stage_of_the_users_both_take_new_weights(tmp_path):
    stage = 'Stage("swap", passes=["cse"]), after="llvm"'
    net = Net(tmp_path, EDITED.replace('Stage("swap", function=swap), after="fuse"', stage))
    net.write("net.mlir", NET.replace("OP", "mulf"))
    net.train(2)
    net.scons()
    net.scons("target=kokkos")
    net.train(3)
    assert net.program_says() == 30
    net.write("net.mlir", NET.replace("OP", "addf"))
    net.scons("target=kokkos")
    assert OTHER_VERSION in refusal(Executable(tmp_path / "build/net/cpu/net").try_run("--random"))


def test_a_moved_project_does_not_run_on_random_weights(tmp_path):
    net = Net(tmp_path / "before", WRITTEN)
    net.write("net.mlir", NET.replace("OP", "mulf"))
    net.train(2)
    net.scons()
    moved = net.root.rename(tmp_path / "after")
    assert "checkpoint" in refusal(Executable(moved / "build/net/cpu/net").try_run("--random"))


@pytest.mark.parametrize("settings", ["None", 'lambda config: {("new.op", "op"): "mulf"}'])
def test_settings_that_went_into_the_model_must_agree(tmp_path, settings):
    net = Net(tmp_path, GENERATED.replace("SETTINGS", settings))
    net.write("net.mlir", NET)
    net.train(2, op="mulf", step=1)
    net.scons("module")
    assert net.module_says(net.train(3, "later", op="mulf", step=2)) == 30
    assert net.module_says(net.train(4, "silent")) == 40
    net.train(5, op="addf")
    assert "config.json: op is not what" in net.module_says()
