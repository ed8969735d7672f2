"""Checkouts of this project in different places build llama to the same bytes.

With OTHER_PYTHON set to a Python that has our dependencies, all but the first use that one.
"""

import json
import os
import shutil
import subprocess
import sys

import pytest

import cache_support
from scons_mlir.system.files import sha256
from support import ROOT, TOOLCHAINS, stages_run, succeeded

LLAMA = ("model=llama", "target=cpu,sm_80")
OTHER_PYTHON = os.environ.get("OTHER_PYTHON") or sys.executable


def check_out(source, folder):
    for name in ("site_scons", "models", "toolchains"):
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(source / name, folder / name, symlinks=True, ignore=ignore)
    shutil.copy(source / "SConstruct", folder)
    return folder


def scons(folder, *arguments, python=sys.executable, umask=0o022, **environment):
    done = subprocess.run(
        [python, "-m", "SCons", "-Q", *LLAMA, *arguments],
        cwd=folder,
        env=os.environ | {name: str(value) for name, value in environment.items()},
        umask=umask,
        capture_output=True,
        text=True,
    )
    return succeeded(done)


def visible_files(folder):
    build = folder / "build"
    names = (file.relative_to(build) for file in build.rglob("*") if file.is_file())
    return {str(name): sha256(build / name) for name in names if "/." not in f"/{name}"}


def home_with_toolchains(home):
    """Hard links where possible, as a tool would see through a symbolic one."""
    for name in ("old", "new", "cuda"):
        prefix = TOOLCHAINS[name].install()
        same_disk = prefix.stat().st_dev == home.parent.stat().st_dev
        copy = os.link if same_disk else shutil.copy2
        shutil.copytree(prefix, home / "toolchains" / prefix.name, True, copy_function=copy)
    return home


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = check_out(ROOT, tmp_path_factory.mktemp("first"))
    scons(folder)
    return folder


def test_a_build_from_nothing_gives_the_same_bytes_anywhere(first, tmp_path):
    second = check_out(first, tmp_path / "an other" / "chéckout")
    home = home_with_toolchains(tmp_path / "its home")
    (tmp_path / "temporary").mkdir()
    scons(
        second,
        *("cache=off", "-j5"),
        python=OTHER_PYTHON,
        umask=0o077,
        SCONS_MLIR_HOME=home,
        TMPDIR=tmp_path / "temporary",
        LC_ALL="POSIX",
        TZ="Pacific/Kiritimati",
        PYTHONHASHSEED=1,
    )
    shutil.rmtree(home)
    files = visible_files(first)
    assert {"llama/cpu/llama", "llama/sm_80/llama", "llama/sm_80/llama.build.json"} <= set(files)
    assert visible_files(second) == files


def test_a_shared_cache_spares_a_new_machine_every_toolchain(first, tmp_path):
    uploader, second = (check_out(first, tmp_path / name) for name in ("uploader", "second"))
    with cache_support.nginx(tmp_path / "nginx") as nginx, cache_support.dead_port() as port:
        scons(uploader, f"cache={nginx.url}", "upload=yes", SCONS_MLIR_CACHE_TIMEOUT=60)
        done = scons(
            second,
            f"cache={nginx.url}",
            python=OTHER_PYTHON,
            SCONS_MLIR_HOME=tmp_path / "home",
            SCONS_MLIR_CACHE_TIMEOUT=60,
            SCONS_MLIR_CONDA_MIRROR=f"http://127.0.0.1:{port}",
            HF_ENDPOINT=f"{nginx.url}/hub",
        )
        assert not [path for _, path, _ in nginx.requests() if path.startswith("/hub")]
    assert done.stderr == ""  # so no progress bar either
    assert set(stages_run(done)) == {"locate", "checkpoint", "weights", "record"}
    assert not (tmp_path / "home/toolchains").exists()
    assert visible_files(second) == visible_files(first)


def test_the_record_says_what_made_the_executable(first):
    folder = first / "build/llama/sm_80"
    text = (folder / "llama.build.json").read_text()
    record = json.loads(text)
    assert (record["format"], record["target"], record["pipeline"]) == (1, "sm_80", "tuned")
    assert record["toolchains"] == {
        name: {"version": TOOLCHAINS[name].description, "digest": TOOLCHAINS[name].digest}
        for name in ("cuda", "new", "nvptx", "old")
    }
    pinned = "{name}@{revision}".format(**record["checkpoint"])
    assert pinned in (first / "models/llama/SConscript").read_text()
    assert record["outputs"] == [{"file": "llama", "sha256": sha256(folder / "llama")}]
    assert {stage["file"]: stage["sha256"] for stage in record["stages"]} == {
        file.name: sha256(file) for each in (folder, folder.parent) for file in each.glob("[0-9]*")
    }
    assert '"/' not in text
