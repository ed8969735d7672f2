"""`package`, and what a build knows about its checkpoint's folder."""

import json
import os
import shutil
import struct
import subprocess
import tarfile

import numpy as np
import pytest

import llama_support
from machine_support import lacking
from scons_mlir.system.files import sha256
from support import TOOLCHAINS, Executable, Project, refusal, save_weights, succeeded

GLIBC = [
    "ld-linux-x86-64.so.2",
    "libc.so.6",
    "libm.so.6",
    "libdl.so.2",
    "libpthread.so.0",
    "librt.so.1",
]
PROMPT = ["--prompt", "What is the capital of France?", "--tokens", "8"]
NET = """
    func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
      %y = arith.addf %x, %x : tensor<4xf32>
      return %y : tensor<4xf32>
    }
"""


def unpack(archive, folder):
    folder.mkdir(parents=True)
    subprocess.run(["tar", "-xf", archive, "-C", folder], check=True)
    return folder


def run_with_only_glibc(root, *command):
    """In a chroot with the toolchain's glibc 2.28, the oldest that we promise, and /proc."""
    sysroot = TOOLCHAINS["new"].install() / "x86_64-conda-linux-gnu/sysroot"
    for name in ("lib64", "proc"):
        (root / name).mkdir(exist_ok=True)
    for name in GLIBC:
        shutil.copy(sysroot / "lib64" / name, root / "lib64")
    script = 'mount --rbind /proc "$0/proc" && exec chroot "$0" "$@"'
    enter = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, root]
    options = {"env": {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}, "capture_output": True}
    probe = subprocess.run([*enter, "/lib64/libc.so.6"], text=True, **options)
    if probe.returncode:
        lacking(f"needs a chroot in a user namespace: {probe.stderr}")
    assert "version 2.28" in probe.stdout
    return subprocess.run([*enter, *command], text=True, **options)


def test_llama_runs_from_its_archive_with_only_glibc(project, tmp_path):
    project.scons(llama_support.MODEL, "target=cpu", "package")
    expected = Executable(project.root / "build/llama/cpu/llama").run(*PROMPT).stdout
    root = tmp_path / "sandbox"
    unpack(project.root / "build/llama/cpu/llama-cpu.tar", root / "any where")
    shutil.rmtree(project.root / "build")
    done = succeeded(run_with_only_glibc(root, "/any where/llama-cpu/llama", *PROMPT))
    assert done.stdout == expected
    assert "Paris" in expected
    shutil.rmtree(root / "any where")


def test_a_gpu_archive_needs_only_glibc_and_a_driver(project, tmp_path):
    net = project.build_text(NET, "sm_80")
    project.scons("model=net.mlir", "target=sm_80", "package")
    root = unpack(net.path.with_name("net-sm_80.tar"), tmp_path / "sandbox")
    assert {file.name for file in root.glob("net-sm_80/*")} == {
        "net",
        "net.build.json",
        "net.py",
        "libnet.so",
    }
    assert "driver" in refusal(run_with_only_glibc(root, "/net-sm_80/net", "--random"))
    shutil.copy(net.path.with_name("emulator") / "libcuda.so.1", root / "lib64")
    succeeded(run_with_only_glibc(root, "/net-sm_80/net", "--random"))


class WithWeights(Project):
    def __init__(self, root):
        sconstruct = """
            weights = env.MlirCheckpoint("net", env.MlirVariable("checkpoint", "./tiny", ""))
            env.MlirProgram("net", "net.mlir", checkpoint=weights)
        """
        super().__init__(root, sconstruct)
        self.write("net.mlir", NET)
        self.write("tiny/config.json", "{}")
        self.write("tiny/optimizer.pt", "not needed to run")
        self.write("tiny/model.safetensors.index.json", '{"weight_map": {"w": "one.safetensors"}}')
        save_weights(root / "tiny/one.safetensors", {"w": np.float32([1])})
        self.archive = root / "build/net/cpu/net-cpu.tar"
        self.link = root / "build/net/cpu/checkpoint"


def test_archives_made_apart_are_the_same_and_hold_only_what_is_needed(tmp_path):
    first, second = WithWeights(tmp_path / "first"), WithWeights(tmp_path / "the second")
    os.utime(second.root / "tiny/config.json", (1, 1))
    (second.root / "tiny/config.json").chmod(0o600)
    first.scons("package")
    second.scons("package")
    assert sha256(first.archive) == sha256(second.archive)
    with tarfile.open(first.archive) as archive:
        assert [name.removeprefix("net-cpu/") for name in archive.getnames()] == [
            *("checkpoint/config.json", "checkpoint/model.safetensors.index.json"),
            *("checkpoint/one.safetensors", "libnet.so", "net", "net.build.json", "net.py"),
        ]
        record = json.load(archive.extractfile("net-cpu/net.build.json"))
    assert record["checkpoint"] == {"name": "tiny", "revision": None}


def test_new_weights_of_the_same_shape_are_packaged_again(tmp_path):
    project = WithWeights(tmp_path)
    project.scons("package")
    project.scons("-q", "package")
    save_weights(tmp_path / "tiny/one.safetensors", {"w": np.float32([2])})
    project.scons("package")
    with tarfile.open(project.archive) as archive:
        packed = archive.extractfile("net-cpu/checkpoint/one.safetensors").read()
    assert packed.endswith(struct.pack("<f", 2))


def test_a_checkpoint_that_is_moved_emptied_or_deleted_is_noticed(tmp_path):
    project, moved = WithWeights(tmp_path), tmp_path / "moved"
    project.scons()
    (tmp_path / "tiny").rename(moved)
    assert "is not a folder" in refusal(project.try_scons())
    project.scons("checkpoint=./moved")
    assert project.link.resolve() == moved
    project.link.unlink()
    project.link.symlink_to(tmp_path)
    project.scons("checkpoint=./moved")
    assert project.link.resolve() == moved
    (moved / "one.safetensors").unlink()
    assert "lacks one.safetensors" in refusal(project.try_scons("checkpoint=./moved"))


@pytest.mark.parametrize("loss", ["moved", "emptied"])
def test_a_change_to_the_hub_cache_is_noticed(tmp_path, loss):
    project, commit = WithWeights(tmp_path), "c0ffee00" * 5
    snapshot = f"models--team--tiny/snapshots/{commit}"
    shutil.copytree(tmp_path / "tiny", tmp_path / "hub" / snapshot)

    def build(hub):
        environment = {"HF_HUB_CACHE": str(tmp_path / hub), "HF_HUB_OFFLINE": "1"}
        return project.try_scons(f"checkpoint=team/tiny@{commit}", environment=environment)

    succeeded(build("hub"))
    if loss == "moved":
        (tmp_path / "hub").rename(tmp_path / "new hub")
        succeeded(build("new hub"))
        assert project.link.resolve() == tmp_path / "new hub" / snapshot
    else:
        (tmp_path / "hub" / snapshot / "one.safetensors").unlink()
        assert "lacks one.safetensors" in refusal(build("hub"))


def test_cleaning_removes_the_archive_and_the_link_but_no_weights(tmp_path):
    project = WithWeights(tmp_path)
    project.scons("package")
    project.scons("-c")
    assert not project.archive.exists()
    assert not project.link.is_symlink()
    assert (tmp_path / "tiny/one.safetensors").exists()
