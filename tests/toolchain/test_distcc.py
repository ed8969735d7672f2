"""The miniature source build, on distcc daemons of the test's own."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import pytest

import support
from cache_support import dead_port
from machine_support import system_program
from scons_mlir.errors import UserError
from scons_mlir.toolchain.distcc import find_helpers
from toolchain.channel import COMMAND, Project
from toolchain.test_source import SOURCE, build_tools, from_archive, options, pins  # noqa: F401

#: Four files are compiled before the step `gate`, and four after it.
SPREAD = SOURCE | {f"{n}.cpp": f"int f{n}(int x) {{ return x * {n}; }}" for n in range(6)}
SPREAD["CMakeLists.txt"] += """
    target_sources(words PRIVATE 0.cpp 1.cpp 2.cpp)
    target_sources(hello PRIVATE 3.cpp 4.cpp 5.cpp)
    set_property(SOURCE main.cpp 3.cpp 4.cpp 5.cpp
                 PROPERTY OBJECT_DEPENDS ${CMAKE_BINARY_DIR}/passed)
    set_property(SOURCE 0.cpp PROPERTY COMPILE_OPTIONS -g -fdebug-compilation-dir=.)
    target_compile_options(hello PRIVATE "SHELL:-include cstdint")
    install(TARGETS words)
"""


@pytest.fixture(scope="module")
def helper_home() -> Iterator[Path]:
    """The compiler at another path, where distccd can read it after it has ceased to be root."""
    cxx = support.TOOLCHAINS["cxx"].install()
    with tempfile.TemporaryDirectory() as home:
        (copy := Path(home, "toolchains", cxx.name)).mkdir(parents=True)
        parts = [cxx / "bin", cxx / "lib", copy]
        if subprocess.run(["cp", "-al", *parts], capture_output=True).returncode:
            subprocess.run(["cp", "-a", "--remove-destination", *parts], check=True)
        Path(home).chmod(0o755)
        yield Path(home)


class Daemon(contextlib.ExitStack):
    def __init__(self, command: list[str], **variables: object) -> None:
        super().__init__()
        system_program("distccd", "distcc")
        with dead_port() as port:
            self.host = f"127.0.0.1:{port}/1"
        self._log = Path(self.enter_context(tempfile.TemporaryDirectory()), "log")
        environment = os.environ | {name: str(value) for name, value in variables.items()}
        local = ["--listen=127.0.0.1", "--allow=127.0.0.1", f"--port={port}", "--jobs=1"]
        with self._log.open("w") as log:
            process = subprocess.Popen(
                [*command, *local, "--log-level=info"],
                env=environment | {"TMPDIR": "/tmp"},
                stderr=log,
                start_new_session=True,
            )
        self.pid = self.enter_context(process).pid
        self.callback(os.killpg, self.pid, signal.SIGKILL)
        while True:
            assert process.poll() is None, self._log.read_text()
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.02)

    def compiled(self) -> set[str]:
        lines = self._log.read_text().splitlines()
        return {Path(line.split()[-1]).name for line in lines if "COMPILE_OK" in line}


def helper(home: Path) -> Daemon:
    return Daemon([*COMMAND, "distccd", "--"], SCONS_MLIR_HOME=home)


def test_a_build_on_two_helpers_loses_one_and_gives_the_same_bytes(
    pins: Project,  # noqa: F811
    helper_home: Path,
    store: Path,
    monkeypatch: pytest.MonkeyPatch,
) -> None:
    def built() -> tuple[str, bytes, bytes]:
        prefix = pins.toolchain().install()
        files = ((prefix / name).read_bytes() for name in ("bin/hello", "lib/libwords.a"))
        return pins.toolchain().digest, *files

    monkeypatch.delenv("DISTCC_HOSTS", raising=False)
    pins.declare(from_archive(pins, SPREAD) + options(pins))
    alone = built()
    shutil.rmtree(pins.toolchain().prefix)
    shutil.rmtree(store.with_name("ccache"))

    with helper(helper_home) as lost, helper(helper_home) as kept:
        monkeypatch.setenv("DISTCC_HOSTS", f"{lost.host} {kept.host}")
        monkeypatch.setenv("DISTCC_PAUSE_TIME_MSEC", "10")
        (pins.root / "gate").write_text(f"kill -s KILL -- -{lost.pid}")
        assert built() == alone
        assert lost.compiled() & {"words.cpp", "1.cpp", "2.cpp"}
        assert kept.compiled() & {"main.cpp", "3.cpp", "4.cpp", "5.cpp"}
        assert "0.cpp" not in lost.compiled() | kept.compiled()
    (log,) = store.with_name("logs").iterdir()
    assert f"connect to {lost.host.removesuffix('/1')} failed" in log.read_text()
    assert f"ninja -j{len(os.sched_getaffinity(0)) + 2}" in log.read_text()


def test_a_host_without_the_pinned_compiler_is_not_used(
    helper_home: Path,
    tmp_path: Path,
    monkeypatch: pytest.MonkeyPatch,
    capsys: pytest.CaptureFixture[str],
) -> None:
    cxx = support.TOOLCHAINS["cxx"].install()
    (other := helper_home / f"{cxx.name}-clang++").write_text(
        f'#!/bin/sh\nexec {helper_home}/toolchains/{cxx.name}/bin/clang++ "$@" -O0'
    )
    other.chmod(0o755)
    (helper_home / "commands").write_text(f"{other}\n")
    plain = ["distccd", "--daemon", "--no-detach", "--log-stderr"]

    def used(*hosts: str) -> str:
        monkeypatch.setenv("DISTCC_HOSTS", " ".join(hosts))
        return find_helpers(cxx, tmp_path, {"PATH": os.defpath}).environment["DISTCC_HOSTS"]

    with (
        helper(helper_home) as good,
        Daemon(plain) as stock,
        Daemon(plain, DISTCC_CMDLIST=helper_home / "commands") as wrong,
        dead_port() as port,
    ):
        assert used(stock.host, wrong.host, f"127.0.0.1:{port}", good.host) == good.host
        said = capsys.readouterr().err
        assert f"{wrong.host} is not used: its compiler is not the pinned one" in said
        assert said.count("is not used") == 3
        with pytest.raises(UserError, match="Run `scons-mlir toolchain distccd` on each"):
            used(stock.host)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UserError, match="distcc is not installed"):
        used(good.host)
