"""Offline mode, and `vendor`."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import support
from scons_mlir.cli import main, vendor
from scons_mlir.errors import UserError
from scons_mlir.toolchain.offline import is_offline
from toolchain.channel import Channel, Project

COMMIT = "1" * 40


@pytest.fixture
def vendored(
    project: Project, channel: Channel, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> Path:
    """A folder to fill. The Python packages need an index, so benchmarks/offline.sh tries them."""
    channel.publish("library", "1", {"lib/a": "a"})
    channel.publish("tool", "1", {"bin/tool": "#!"}, ["library"])
    project.pin()
    monkeypatch.chdir(project.root)
    monkeypatch.setattr(vendor, "gather_wheels", lambda root, folder: None)
    return tmp_path / "a usb stick"


def fill(folder: Path) -> None:
    assert main(["toolchain", "vendor", str(folder), "--only=mini"]) == 0


def test_offline_mode_names_what_is_missing(
    project: Project, channel: Channel, vendored: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    channel.requests.clear()
    monkeypatch.setenv("SCONS_MLIR_OFFLINE", "1")
    with pytest.raises(UserError, match=r"mini .* lacks library-1-0\.conda, tool-1-0\.conda"):
        project.toolchain().install()
    with pytest.raises(UserError, match=r"cannot lock .* offline"):
        project.pin(version="==1")
    assert channel.requests == []


def test_toolchains_come_from_the_folder_and_are_checked(
    project: Project, channel: Channel, vendored: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    fill(vendored)
    (file,) = vendored.rglob("tool-1-0.conda")
    file.write_text("damaged on the way")
    monkeypatch.setenv("SCONS_MLIR_VENDOR", str(vendored))
    with pytest.raises(UserError, match=r"lacks a sound copy of tool-1-0\.conda\."):
        project.toolchain().install()
    monkeypatch.delenv("SCONS_MLIR_VENDOR")
    fill(vendored)
    assert sorted(channel.downloads) == ["library-1-0.conda", *["tool-1-0.conda"] * 2]

    channel.requests.clear()
    monkeypatch.setenv("SCONS_MLIR_VENDOR", str(vendored.rename(vendored.with_name("moved"))))
    assert project.toolchain().tool("tool").read_text() == "#!"
    assert channel.requests == []


def test_the_checkpoints_of_every_model_are_gathered(
    project: Project, channel: Channel, vendored: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    theirs = support.Project(project.root)
    hub = vendored.with_name("hub")
    for model in "ab":
        script = f'Import("env")\nenv.MlirCheckpoint("{model}", "lab/{model}@{COMMIT}")'
        theirs.write(f"models/{model}/SConscript", script)
        (snapshot := hub / f"models--lab--{model}/snapshots/{COMMIT}").mkdir(parents=True)
        (snapshot / "config.json").write_text(json.dumps({"name": model}))
        (snapshot / "model.safetensors").write_bytes((2).to_bytes(8, "little") + b"{}")
    (project.root / "SConstruct").rename(project.root / "sconstruct.py")  # SCons takes that too
    monkeypatch.setenv("HF_HUB_CACHE", str(hub))
    monkeypatch.setenv("HF_ENDPOINT", channel.url)
    script = (
        "import sys; from scons_mlir.cli import main, vendor;"
        "vendor.gather_wheels = lambda *_: None; sys.exit(main())"
    )
    command = [sys.executable, "-c", script, "toolchain", "vendor", vendored, "--only=mini"]
    subprocess.run(command, env=os.environ | {"HF_HUB_OFFLINE": "1"}, check=True)
    shutil.rmtree(hub)

    monkeypatch.setenv("SCONS_MLIR_OFFLINE", "1")
    assert "lacks the checkpoint lab/b" in support.refusal(theirs.try_scons("model=b", "build"))
    monkeypatch.setenv("SCONS_MLIR_VENDOR", str(vendored))
    channel.requests.clear()
    for model in "ab":
        theirs.scons(f"model={model}", "build")
        described = json.loads((project.root / f"build/{model}/checkpoint.json").read_text())
        assert described["files"]["config.json"] == {"name": model}
    assert channel.requests == []


def test_a_folder_that_vendor_has_not_filled(
    project: Project, vendored: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("SCONS_MLIR_VENDOR", str(vendored))
    with pytest.raises(UserError, match="has not finished filling"):
        project.toolchain().install()


@pytest.mark.parametrize("text", ['{"package": []}', '{"format": 2}'])
def test_a_mark_that_is_not_ours_is_kept(vendored: Path, text: str) -> None:
    vendored.mkdir()
    (mark := vendored / "vendor.json").write_text(text)
    assert main(["toolchain", "vendor", str(vendored), "--only=mini"]) == 1
    assert (list(vendored.iterdir()), mark.read_text()) == ([mark], text)


@pytest.mark.parametrize("value", ["1", "TRUE", "y", "", "0", "False", "OFF"])
def test_the_wrapper_is_offline_when_we_are(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch, value: str
) -> None:
    monkeypatch.setenv("SCONS_MLIR_OFFLINE", value)
    monkeypatch.delenv("SCONS_MLIR_VENDOR", raising=False)
    monkeypatch.setenv("PYTHON", "false")  # so that it installs nothing
    wrapper = shutil.copy(support.ROOT / "sconsw", tmp_path)
    done = subprocess.run([wrapper], capture_output=True, text=True)
    assert ("SCONS_MLIR_OFFLINE is set" if is_offline() else "setting up") in done.stderr
