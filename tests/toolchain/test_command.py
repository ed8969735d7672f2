"""`scons-mlir toolchain`, run as a user runs it."""

import os
import pty
import subprocess
from pathlib import Path

import pytest

from scons_mlir.errors import UserError
from scons_mlir.toolchain import Toolchains
from toolchain.channel import COMMAND, Channel, Project

TOOL = '#!/bin/sh\nprintf "%s\\n" "$@" "$PATH" "$LC_ALL" "$TMPDIR" "$KIT" "${LEAK-clean}"\nexit 7'


def run(folder: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run([*COMMAND, *arguments], cwd=folder, capture_output=True, text=True)


@pytest.fixture
def root(project: Project, channel: Channel) -> Path:
    channel.publish("tool", "1", {"bin/tool": TOOL})
    channel.publish("kit", "3", {"bin/helper": "#!"})
    kit = '[toolchain.kit]\nversion = "==3"\npackages = ["kit"]\nenvironment.KIT = "{prefix}/x"'
    project.pin(kit)
    return project.root


def test_lock_upgrade_install_and_list(root: Path, channel: Channel, store: Path) -> None:
    channel.publish("tool", "2", {"bin/tool": TOOL})
    assert run(root, "lock").stdout == "the lock is up to date\n"
    assert run(root, "lock", "--upgrade", "mini").stdout.startswith("locked mini at 2:")
    assert run(root, "install", "mini").returncode == 0
    (prefix,) = store.glob("mini-*")
    assert [line.split(maxsplit=3) for line in run(root, "list").stdout.splitlines()[:3]] == [
        ["mini", "tool", "2", str(prefix)],
        ["kit", "kit", "3", "not installed"],
        ["old", "MLIR", "17.0.6", "not installed (default)"],
    ]


def test_which_prints_only_the_path_from_any_folder_of_the_project(root: Path, store: Path) -> None:
    (root / "models").mkdir()
    printed = run(root / "models", "which", "mini", "tool").stdout
    (prefix,) = store.glob("mini-*")
    assert printed == f"{prefix}/bin/tool\n"
    assert run(root, "which", "mini").stdout == f"{prefix}\n"


def test_run_gives_the_tool_its_arguments_and_the_pinned_environment(
    root: Path, store: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("LEAK", "leaked")
    monkeypatch.setenv("TMPDIR", str(root))
    done = run(root, "run", "mini,kit", "--", "tool", "--help", "--", "a b")
    (mini,), (kit,) = store.glob("mini-*"), store.glob("kit-*")
    environment = [f"{mini}/bin", "C", str(root), f"{kit}/x", "clean"]
    assert done.stdout.splitlines() == ["--help", "--", "a b", *environment]
    assert done.returncode == 7


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("install mini kti", "there is no toolchain 'kti'. Did you mean 'kit'?"),
        ("lock --upgrade mimi", "Did you mean 'mini'?"),
        ("which mini toll", "has no tool 'toll'. Did you mean 'tool'?"),
        ("run mini -- sh", "has no tool 'sh'"),
        ("run mini -- /bin/sh", "has no tool '/bin/sh'"),
        ("run mini,kit -- helper", "has no tool 'helper'"),
        ("run mini --", "name a tool"),
    ],
)
def test_a_mistake_is_one_line(root: Path, arguments: str, message: str) -> None:
    done = run(root, *arguments.split())
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.splitlines()[-1].startswith("error: ")
    assert message in done.stderr


def test_lock_leaves_the_default_pins_alone(tmp_path: Path) -> None:
    (tmp_path / "SConstruct").touch()
    assert "start from a copy of" in run(tmp_path, "lock").stderr


def test_a_terminal_gets_a_bar(root: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("TERM", "xterm")
    screen, terminal = pty.openpty()
    subprocess.run([*COMMAND, "install", "mini"], cwd=root, stderr=terminal, check=True)
    shown = os.read(screen, 1 << 16).decode()
    os.close(screen)
    os.close(terminal)
    assert " bytes" in shown


@pytest.mark.parametrize(
    "name", ["toolchains.toml", "toolchains/toolchain.toml", "Toolchains/Toolchains.TOML"]
)
def test_a_misplaced_manifest_never_gives_our_pins(tmp_path: Path, name: str) -> None:
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text('format = 1\n[toolchain.new]\npath = "mine"')
    with pytest.raises(UserError, match=f"{name} is not read. Move it to"):
        Toolchains.for_project(tmp_path)


def test_a_link_to_a_lost_manifest_never_gives_our_pins(project: Project) -> None:
    project.manifest.symlink_to("lost")
    with pytest.raises(UserError, match="cannot read"):
        project.toolchain("new")


def test_lock_tells_what_it_removes(root: Path, project: Project) -> None:
    project.write()
    assert run(root, "lock").stdout == "removed kit from the lock\n"
