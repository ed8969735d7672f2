"""Toolchains from an archive, and `pack`."""

import gzip
import io
import lzma
import os
import tarfile
import zipfile
from collections.abc import Callable
from pathlib import Path

import pytest

from scons_mlir.errors import UserError
from scons_mlir.toolchain import Toolchain
from toolchain.channel import Channel, Link, Project, archive_keys, contents, tar_of, zstd

OPT = "#!/bin/sh\necho '  LLVM version 20.1.8git'"


def pin(project: Project, data: bytes, version: str = "1", more: str = "") -> Toolchain:
    (project.root / "download").write_bytes(data)
    return project.declare(archive_keys(project.root / "download", version) + more)


@pytest.mark.parametrize("compress", [bytes, gzip.compress, lzma.compress, zstd.compress])
@pytest.mark.parametrize("top", ["", "./", "llvm-20/"])
def test_any_tar_with_or_without_a_top_folder(
    project: Project, compress: Callable[[bytes], bytes], top: str
) -> None:
    files: dict[str, str | Link] = {"bin/a": "#!", "bin/b": Link("a"), "bin/c": ""}
    data = compress(tar_of({top + name: each for name, each in files.items()}))
    prefix = pin(project, data, more='drop = ["bin/c"]').install()
    assert contents(prefix) == {"bin/a", "bin/b"}
    assert os.access(prefix / "bin/b", os.X_OK)


def test_an_address_and_its_mirror(
    project: Project, channel: Channel, monkeypatch: pytest.MonkeyPatch
) -> None:
    file = project.root / "a.zip"
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("top/bin/a", "zipped")
    toolchain = project.declare(archive_keys(file).replace(str(file), f"{channel.url}/gone/a.zip"))
    with pytest.raises(UserError, match=r"a\.zip: the server answered 404.*'archive'"):
        toolchain.install()
    monkeypatch.setenv("SCONS_MLIR_ARCHIVE_MIRROR", f"{channel.url}/mirror")
    channel.pages["/mirror/a.zip"] = b"another file"
    with pytest.raises(UserError, match="its SHA-256 should be"):
        toolchain.install()
    channel.pages["/mirror/a.zip"] = file.read_bytes()
    assert toolchain.tool("a").read_text() == "zipped"


def test_the_stated_version_must_be_that_of_the_tools(project: Project) -> None:
    data = tar_of({"bin/mlir-opt": OPT})
    with pytest.raises(UserError, match=r'Write version = "==20\.1\.8"'):
        pin(project, data, "21.1.8").install()
    assert pin(project, data, "20.1.8").tool("mlir-opt").read_text() == OPT


def zip_with(offset: int, value: int) -> bytes:
    """One byte of its member's entry in the directory is changed."""
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("a", "a")
    data = bytearray(buffer.getvalue())
    data[data.index(b"PK\x01\x02") + offset] = value
    return bytes(data)


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(b"<html>", id="a page"),
        pytest.param(gzip.compress(tar_of({"a": os.urandom(9999).hex()}))[:4000], id="half a tar"),
        pytest.param(b"PK\x03\x04", id="half a zip"),
        pytest.param(zip_with(8, 1), id="a zip with a password"),
        pytest.param(zip_with(10, 9), id="Windows' Deflate64"),
    ],
)
def test_a_file_that_is_no_archive(project: Project, data: bytes) -> None:
    with pytest.raises(UserError, match="download is not a sound tar or zip"):
        pin(project, data).install()


@pytest.mark.parametrize(
    "files",
    [
        {"../../../stray": "x"},
        {"OUTSIDE/stray": "x"},
        {"top/a": "", "top/door": Link("..")},
        {"door": Link("OUTSIDE")},
        {"door": Link("OUTSIDE"), "door/stray": "x"},
        {"top/a": "", "top/door": Link("OUTSIDE"), "top/door/stray": Link("x")},
        {"top": Link("OUTSIDE"), "top/stray": Link("x")},
        {"twin": Link("../../../x", tarfile.LNKTYPE)},
    ],
)
def test_an_archive_cannot_reach_outside_its_folder(
    project: Project, store: Path, tmp_path: Path, files: dict[str, str | Link]
) -> None:
    (outside := tmp_path / "outside").mkdir()
    members = {
        name.replace("OUTSIDE", str(outside)): Link(str(outside))
        if each == Link("OUTSIDE")
        else each
        for name, each in files.items()
    }
    with pytest.raises(UserError, match=r"(is|leads) outside|both a link and a folder"):
        pin(project, tar_of(members)).install()
    assert contents(outside) == contents(store) == set()


@pytest.mark.parametrize("suffix", ["tar.zst", "tar.gz"])
def test_a_packed_folder_is_whole_and_always_the_same(
    project: Project, tmp_path: Path, suffix: str
) -> None:
    (tools := project.root / "mine" / "bin").mkdir(parents=True)
    (tmp_path / "elsewhere").write_text("from outside")
    (tools / "outer").symlink_to(tmp_path / "elsewhere")
    (tools / "inner").symlink_to(tools / "mlir-opt")
    (tools / "mlir-opt").write_text(OPT)
    (tools / "mlir-opt").chmod(0o755)
    project.declare('path = "mine"\nenvironment.KIT = "{prefix}"')
    project.command("pack", "mini", "-o", f"first.{suffix}")
    os.utime(tools / "mlir-opt", (1, 1))
    entry = project.command("pack", "mini", "-o", f"second.{suffix}").stdout
    first, second = (project.root / f"{name}.{suffix}" for name in ("first", "second"))
    assert first.read_bytes() == second.read_bytes()

    assert f'archive = "second.{suffix}"' in entry
    project.manifest.write_text(f"format = 1\n{entry}")
    packed = project.toolchain()
    assert packed.version == "20.1.8"
    assert packed.environment()["KIT"] == str(packed.install())
    assert packed.tool("inner").readlink() == Path("mlir-opt")
    assert not packed.tool("outer").is_symlink()
    assert packed.tool("outer").read_text() == "from outside"
