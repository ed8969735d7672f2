"""A user's own schedule: its faults are reported at their lines, and any tile size will do."""

import numpy as np
import pytest

from scons_mlir.workbench.stub import Stub
from support import Executable, Project, refusal

# The macros make more lines than they take, so a line of the result is not that of the file.
START = """\
{% from "steps.mlir" import any, distribute, find %}
{# A comment
   of two lines #}
{{ distribute(kernel, [4]) }}
"""
NO_MATMUL = """\
%found = transform.structured.match ops{["linalg.matmul"]} COMMENT
    in %kernel : ({{ any }}) -> {{ any }}
"""


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    sconstruct = 'env.MlirProgram("net", "net.mlir", schedules={"cpu:*": "my script.mlir"})'
    project = Project(tmp_path_factory.mktemp("scripts"), sconstruct)
    project.write("net.mlir", Stub("matmul").instantiate("matvec", "f32", [8, 40]))

    def build(lines, *arguments):
        text = "\ufeff" + (START + lines + "\n// The end.\n").replace("\n", "\r\n")
        (project.root / "my script.mlir").write_bytes(text.encode())
        return project.try_scons("until=schedule", *arguments)

    return build


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("transform.nonsense %kernel", "5: custom op 'transform.nonsense' is unknown"),
        ("\n{{ nothing }}", "6: 'nothing' is undefined"),
        ("{{ 1 // 0 }}", "5: integer division"),
        ('{% include "gone.mlir" %}', "5: there is no file gone.mlir"),
        ("{% if %}", "5: Expected an expression"),
        (NO_MATMUL.replace("COMMENT", ""), "5: this matches nothing"),
        ('%found = {{ find("lunch") }}', "5: this matches nothing"),
        (
            "\n\n%tiled:2 = transform.structured.tile_using_for %kernel tile_sizes [2]\n"
            "    : ({{ any }}) -> ({{ any }}, {{ any }})",
            "7: only ops implementing TilingInterface",
        ),
    ],
)
def test_faults(build, lines, message):
    assert f"my script.mlir:{message}" in refusal(build(lines))


def test_a_match_may_be_declared_empty(build):
    assert build(NO_MATMUL.replace("COMMENT", "// may match nothing")).returncode == 0


def test_a_pattern_with_a_target_leaves_other_targets_alone(build):
    assert build("transform.nonsense", "target=sm_80").returncode == 0


SHORT_TILES = """
{% from "steps.mlir" import any, distribute, step_through %}
{{ distribute(kernel, [4]) }}
{{ step_through(kernel, [3]) }}
%lanes = transform.param.constant {lanes = 64, combiner = "arith.addf"} -> !transform.any_param
transform.annotate %steps#1 "scons_mlir.shared_by" = %lanes : {{ any }}, !transform.any_param
"""


def test_tiles_need_not_divide_their_loops(project, target):
    project.write("net.mlir", Stub("matmul").instantiate("matvec", "f32", [13, 500]))
    project.write("short.mlir", SHORT_TILES)
    project.write_sconstruct(
        'env.MlirProgram("net", "net.mlir", schedules={"matvec*": "short.mlir"})'
    )
    project.scons(f"target={target}", "emulate=yes")
    random = np.random.default_rng(0)
    matrix, x = random.random((13, 500), np.float32), random.random(500, np.float32)
    (y,) = Executable(project.root / "build/net" / target / "net")(matrix, x)
    np.testing.assert_allclose(y, matrix @ x, rtol=1e-5)


def test_a_temporary_that_fits_no_stack_is_allocated(project, target):
    model = Stub("reductions").instantiate("reduction_2d_static", "f32", [20000, 3])
    project.write("net.mlir", model)
    project.write("empty.mlir", "")
    project.write_sconstruct('env.MlirProgram("net", "net.mlir", schedules={"*": "empty.mlir"})')
    project.scons(f"target={target}", "emulate=yes")
    rows = np.random.default_rng(0).random((20000, 3), np.float32)
    (sums,) = Executable(project.root / "build/net" / target / "net")(rows)
    np.testing.assert_allclose(sums, rows.sum(1), rtol=1e-5)
