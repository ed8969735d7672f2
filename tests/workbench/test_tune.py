"""`tune`, from a schedule that is so poor that no noise can hide it."""

import json
import shutil

import numpy as np
import pytest

from scons_mlir.workbench.stub import Stub
from support import Executable, Project, refusal

SCONSTRUCT = 'env.MlirProgram("net", "net.mlir", schedules={"reduce_*": "poor.mlir"})'

# It walks down the columns of a row-major matrix. Its other form is fast, and wrong.
POOR = """
{% from "steps.mlir" import any, distribute, find, in_registers %}
{% if tunable("cheats", false, true) %}
{{ distribute(kernel, tile) }}
{{ in_registers(loop, lanes, vectors) }}
%zero = transform.structured.match ops{["arith.constant"]} attributes {value = 0.0 : f32}
    in %kernel : ({{ any }}) -> {{ any }}
%one = transform.structured.replace %zero { %c = arith.constant 1.0 : f32 }
    : ({{ any }}) -> {{ any }}
{% else %}
%reduce = {{ find("reduce") }}
%steps:2 = transform.structured.tile_using_for %reduce tile_sizes [0, 1]
    : ({{ any }}) -> ({{ any }}, {{ any }})
{% endif %}
"""


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("tune"), SCONSTRUCT)
    model = Stub("reductions").instantiate("reduction_2d_static", "f32", [256, 1024])
    project.write("net.mlir", model)
    project.write("poor.mlir", POOR)
    project.printed = project.scons("tune", "args=--budget 1 --threads 1").stdout
    return project


def copy_of(project, folder):
    shutil.copytree(project.root, folder, ignore=shutil.ignore_patterns("build", ".sconsign*"))
    return Project(folder, SCONSTRUCT)


def schedule_in(project):
    done = project.scons("until=choose", "show")
    return done.stdout.partition('scons_mlir.schedule = "')[2].partition('"')[0], done.stderr


def test_it_recovers_from_a_poor_schedule_and_drops_a_wrong_one(tuned):
    assert "times as fast; now 'registers'" in tuned.printed
    assert "1 gave wrong numbers" in tuned.printed
    schedule, said = schedule_in(tuned)
    assert schedule == "registers"
    assert "poor.mlir is not used until you edit it" in said
    tuned.scons()
    x = np.random.default_rng(0).random((256, 1024), np.float32)
    (sums,) = Executable(tuned.root / "build/net/cpu/net")(x)
    np.testing.assert_allclose(sums, x.sum(1), rtol=1e-5)


def test_a_second_checkout_builds_the_same_bytes(tuned, tmp_path):
    other = copy_of(tuned, tmp_path / "other")
    for name in ("poor.mlir", "net.tuning.json"):
        file = other.root / name
        file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    for project in (tuned, other):
        project.scons()
    assert len({(p.root / "build/net/cpu/net").read_bytes() for p in (tuned, other)}) == 1


def test_an_edited_script_serves_again(tuned, tmp_path):
    other = copy_of(tuned, tmp_path / "other")
    other.write("poor.mlir", POOR + "// another idea\n")
    schedule, said = schedule_in(other)
    assert schedule == "poor"
    assert "poor.mlir is newer than its line in net.tuning.json" in said


@pytest.mark.parametrize("edit", [{"lanes": 0}, {"tile": ["wide"]}])
def test_a_bad_value_in_the_tuning_file_is_blamed_on_it(tuned, tmp_path, edit):
    other = copy_of(tuned, tmp_path / "other")
    stored = json.loads((other.root / "net.tuning.json").read_text())
    ((kernel, winner),) = stored["targets"]["cpu"].items()
    winner["parameters"] |= edit
    other.write("net.tuning.json", json.dumps(stored))
    said = refusal(other.try_scons("until=choose"))
    assert f"net.tuning.json: the parameters of {kernel} do not work" in said


def test_a_tuning_file_that_no_longer_fits(tuned, tmp_path):
    other = copy_of(tuned, tmp_path / "other")
    stored = json.loads((other.root / "net.tuning.json").read_text())
    (winner,) = stored["targets"]["cpu"].values()
    winner["parameters"]["gone"] = 1
    stored["targets"]["cpu"]["map_3_f32_00000000"] = winner
    other.write("net.tuning.json", json.dumps(stored))
    schedule, said = schedule_in(other)
    assert schedule == "poor"
    assert "Run `tune` again" in said
    assert "lacks, such as map_3_f32_00000000" in said

    for text, message in (
        (json.dumps(stored | {"format": 2}), "has format 2"),
        ('{"format": 1,\n<<<<<<<', "net.tuning.json:2: "),
        ("[]", "is not a tuning file"),
    ):
        other.write("net.tuning.json", text)
        assert message in refusal(other.try_scons("until=choose"))
