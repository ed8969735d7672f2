import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest

from scons_mlir.errors import UserError
from scons_mlir.system.home import home
from toolchain.channel import COMMAND, Channel, Project, contents, reply

PATIENCE = 60  # seconds; only a failing test waits this long


def start_installer(project: Project) -> subprocess.Popen[str]:
    command = [*COMMAND, "install", "mini"]
    return subprocess.Popen(command, cwd=project.root, stderr=subprocess.PIPE, text=True)


class Gate:
    """Holds a download until it is opened."""

    def __init__(self) -> None:
        self.reached = threading.Event()
        self.opened = threading.Event()

    def __call__(self, request: BaseHTTPRequestHandler, body: bytes) -> None:
        self.reached.set()
        self.opened.wait(PATIENCE)
        reply(request, body)


def test_a_toolchain_is_installed_once(
    project: Project, channel: Channel, store: Path, capsys: pytest.CaptureFixture[str]
) -> None:
    file = channel.publish("tool", "1", {"bin/tool": "#!"})
    toolchain = project.pin()
    with ThreadPoolExecutor(4) as pool:
        prefixes = set(pool.map(lambda _: toolchain.install(), range(8)))
    assert prefixes == {store / f"mini-{toolchain.digest[:16]}"}
    assert channel.downloads == [file]
    assert capsys.readouterr() == ("", "installing toolchain mini (tool 1): 0 MB to download\n")


def test_packages_download_side_by_side(project: Project, channel: Channel) -> None:
    both = threading.Barrier(2, timeout=PATIENCE)

    def wait_for_the_other(request: BaseHTTPRequestHandler, body: bytes) -> None:
        both.wait()
        reply(request, body)

    channel.faults[channel.publish("library", "1", {"a": ""})] = [wait_for_the_other]
    channel.faults[channel.publish("tool", "1", {"b": ""}, ["library"])] = [wait_for_the_other]
    project.pin().install()
    assert not both.broken


def test_a_second_process_waits_for_the_first(project: Project, channel: Channel) -> None:
    gate = Gate()
    file = channel.publish("tool", "1", {"bin/tool": "#!"})
    channel.faults[file] = [gate]
    toolchain = project.pin()
    with start_installer(project) as first:
        assert gate.reached.wait(PATIENCE)
        with start_installer(project) as second:
            assert second.stderr
            said = second.stderr.readline()
            gate.opened.set()
    assert "waiting for another process" in said
    assert (first.returncode, second.returncode) == (0, 0)
    assert contents(toolchain.install()) == {"bin/tool"}
    assert channel.downloads == [file]


def test_a_killed_installer_is_cleared_up_after(
    project: Project, channel: Channel, store: Path
) -> None:
    def kill(request: BaseHTTPRequestHandler, body: bytes) -> None:
        installer.kill()

    channel.faults[channel.publish("tool", "1", {"bin/tool": "#!"})] = [kill]
    toolchain = project.pin()
    installer = start_installer(project)
    installer.communicate()
    assert installer.returncode < 0
    assert not toolchain.installed
    assert list(store.glob(".*.partial"))
    prefix = toolchain.install()
    assert [path for path in store.iterdir() if path.is_dir()] == [prefix]


def test_two_pins_of_one_name_share_a_store(project: Project, channel: Channel) -> None:
    for version in "12":
        channel.publish("tool", version, {"bin/tool": f"#!{version}"})
    tools = [project.pin(version=f"=={version}").tool("tool") for version in "12"]
    assert [tool.read_text() for tool in tools] == ["#!1", "#!2"]


def test_a_home_that_cannot_be_written(project: Project, channel: Channel, store: Path) -> None:
    channel.publish("tool", "1", {"bin/tool": "#!"})
    toolchain = project.pin()
    store.write_text("in the way")
    with pytest.raises(UserError, match="SCONS_MLIR_HOME chooses another place"):
        toolchain.install()


def test_the_home_is_in_the_cache_folder_unless_chosen(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("SCONS_MLIR_HOME", "")
    assert home() == tmp_path / "scons-mlir"
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SCONS_MLIR_HOME", "here")
    assert home() == tmp_path / "here"
