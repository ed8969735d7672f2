from collections.abc import Iterator
from pathlib import Path

import pytest

from scons_mlir.toolchain import download
from toolchain.channel import Channel, Project


@pytest.fixture
def channel(monkeypatch: pytest.MonkeyPatch) -> Iterator[Channel]:
    with Channel() as server:
        server.start()
        monkeypatch.setenv("SCONS_MLIR_CONDA_MIRROR", server.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(download, "RETRY_DELAYS", (0, 0))
        yield server
        server.shutdown()


@pytest.fixture
def store(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """Where toolchains are installed, in an empty home whose path has spaces."""
    monkeypatch.setenv("SCONS_MLIR_HOME", str(tmp_path / "a spacious home"))
    return tmp_path / "a spacious home" / "toolchains"


@pytest.fixture
def project(tmp_path: Path, channel: Channel, store: Path) -> Project:
    return Project(tmp_path / "project")
