"""A project that a release saved, with its pins, an override, a script and a tuning file."""

import re
import shutil
from pathlib import Path

import pytest

from support import Project

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/SConstruct"))


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def saved(request, tmp_path):
    project = Project(tmp_path)
    shutil.copytree(request.param, tmp_path, dirs_exist_ok=True)
    return project


def test_all_that_it_stored_is_in_effect(saved):
    done = saved.scons("check")
    assert "agrees with plain loops" in done.stdout
    assert "'prepare' is overridden" in done.stderr
    assert not re.search("warning|tuning.json", done.stderr)

    (copy,) = saved.root.glob("models/net/overrides/net/prepare.mlir")
    (prepared,) = saved.root.glob("build/net/*-prepare.mlir")
    assert prepared.read_bytes() == copy.read_bytes()
    (contracted,) = saved.root.glob("build/net/*-contract.mlir")
    assert "fastmath<contract>" in contracted.read_text()

    (scheduled,) = saved.root.glob("build/net/cpu-x86-64-v3/*-schedule.mlir")
    grids = dict(
        re.findall(r"func @(\w+)\(.*?scf.forall \(.*?\) in \((.*?)\)", scheduled.read_text(), re.S)
    )
    assert grids == {"matmul_48x64x32_f32_004c4c66": "16", "map_4096_f32_688c9c50": "8"}


def test_its_pins_still_build_for_a_gpu(saved):
    assert "agrees with plain loops" in saved.scons("target=sm_80", "check").stdout
