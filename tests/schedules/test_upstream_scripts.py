"""Scripts written as upstream teaches them, on one kernel and on the whole model."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from cuda_support import counted, small_integers
from support import Executable, Project, succeeded

HERE = Path(__file__).parent
MATMUL = (HERE / "matmul.mlir").read_text()
OPEN = """
func.func @mm(%a: tensor<?x?xf32>, %b: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %zero = arith.constant 0.0 : f32
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %m = tensor.dim %a, %c0 : tensor<?x?xf32>
  %n = tensor.dim %b, %c1 : tensor<?x?xf32>
  %e = tensor.empty(%m, %n) : tensor<?x?xf32>
  %f = linalg.fill ins(%zero : f32) outs(%e : tensor<?x?xf32>) -> tensor<?x?xf32>
  %r = linalg.matmul ins(%a, %b : tensor<?x?xf32>, tensor<?x?xf32>)
      outs(%f : tensor<?x?xf32>) -> tensor<?x?xf32>
  return %r : tensor<?x?xf32>
}
"""
#: Each with M, K, N and its element.
MODELS = {
    "matmul": (MATMUL, 64, 32, 64, "f32"),
    "halves": (MATMUL.replace("f32", "f16"), 64, 32, 64, "f16"),
    "layer": ((HERE / "layer.mlir").read_text(), 64, 32, 64, "f32"),
    "odd": (
        MATMUL.replace("64x32", "70x45").replace("32x64", "45x203").replace("64x64", "70x203"),
        *(70, 45, 203, "f32"),
    ),
    "open": (OPEN, 37, 19, 50, "f32"),
}
#: The script, the model, and the grid and the block that a script with mappings asks for.
WITH_ROLES = [
    ("blocks_only", "matmul", (4, 4, 1), (1, 1, 1)),
    ("blocks_then_threads", "matmul", (4, 4, 1), (8, 8, 1)),
    ("blocks_then_threads", "odd", (13, 5, 1), (8, 8, 1)),
    ("mapped_by_upstream", "matmul", (4, 4, 1), (8, 8, 1)),
    ("workgroup_memory", "matmul", (4, 4, 1), (1, 1, 1)),
    ("print", "matmul", None, None),
    ("vectorized", "matmul", None, None),
    ("whole_module", "matmul", None, None),
]
WITH_NAMES = [
    ("tutorial", "matmul", (4, 4, 1), (4, 4, 1)),
    ("tutorial", "open", None, (4, 4, 1)),
    ("tutorial_map", "matmul", (4, 4, 1), (4, 4, 1)),
    ("tutorial_vec", "matmul", (4, 4, 1), (4, 4, 1)),
    ("mma_sync", "halves", (4, 2, 1), (64, 2, 1)),
    ("mma_promoted", "halves", (8, 4, 1), (32, 1, 1)),
    ("promoted", "odd", (13, 3, 1), (16, 8, 1)),
    ("warps_and_lanes", "matmul", (6, 1, 1), (96, 1, 1)),
    ("own_launch", "layer", (4, 4, 1), (8, 8, 1)),
    ("as_parallel", "matmul", (2, 4, 1), (8, 4, 1)),
    ("packed", "odd", None, None),
    ("split_reduction", "odd", None, None),
    ("split_reduction", "open", None, None),
    ("padded", "matmul", None, None),
    ("fused_layer", "layer", None, None),
]
CASES = [
    (target, scope, *case)
    for target in ("sm_80", "cpu")
    for scope, cases in (("kernel", WITH_ROLES + WITH_NAMES), ("model", WITH_NAMES))
    for case in cases
    if target == "sm_80" or not case[-1]
]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    lines = []
    for target, scope, script, model, _, _ in CASES:
        file = str(HERE / "scripts" / f"{script}.mlir")
        given = f"transform={file!r}" if scope == "model" else f"schedules={{'mat*': {file!r}}}"
        name = f"{scope}_{script}_{model}"
        lines.append(f"env.MlirProgram({name!r}, '{model}.mlir', target={target!r}, {given})")
    project = Project(tmp_path_factory.mktemp("upstream"), "\n".join(lines))
    for name, (text, *_) in MODELS.items():
        project.write(f"{name}.mlir", text)
    return project.root / "build", project.try_scons("-k", "emulate=yes")


@pytest.mark.parametrize(("target", "scope", "script", "model", "grid", "block"), CASES, ids=str)
def test_results_and_launches(built, monkeypatch, target, scope, script, model, grid, block):
    name = f"{scope}_{script}_{model}"
    program = Executable(built[0] / name / target / name)
    assert program.path.exists(), built[1].stderr
    _, m, k, n, element = MODELS[model]
    a, b = small_integers((m, k), element), small_integers((k, n), element, seed=1)
    inputs, expected = [a, b], a @ b
    if model == "layer":
        inputs.append(small_integers((n,), element, seed=2))
        expected = np.maximum(expected + inputs[-1], 0)
    (result,) = program(*inputs) if target == "cpu" else counted(monkeypatch, program, *inputs)[0]
    np.testing.assert_array_equal(result, expected)
    if block:
        (ptx,) = program.path.parent.glob("*-ptx.ptx")
        assert re.search(rf"\.(max|req)ntid {', '.join(map(str, block))}\n", ptx.read_text())
        assert ("mma.sync" in ptx.read_text()) == script.startswith("mma")
    if grid:
        (launches,) = program.path.parent.glob("*-outline.mlir")
        sizes = f"{list(block)}, known_grid_size = {list(grid)}"
        assert sizes.replace("[", "array<i32: ").replace("]", ">") in launches.read_text()


def test_prints_and_remarks_reach_the_user(built):
    said = succeeded(built[1]).stdout + built[1].stderr
    assert "IR printer: HELLO ]]]\n%" in said
    assert "remark: HELLO" in said


def test_sizes_that_do_not_fit_stop_a_scheduled_model(built):
    program = Executable(built[0] / "model_tutorial_open/sm_80/model_tutorial_open")
    inputs = np.ones((20, 8), np.float32), np.ones((9, 20), np.float32)
    done = program.try_run(*program.input_options(inputs))
    assert done.returncode and "needs to be equal differ" in done.stderr


def test_a_launcher_that_allocates_is_not_replayed(built, monkeypatch):
    name = "kernel_split_reduction_odd"
    program = Executable(built[0] / name / "sm_80" / name)
    counts = program.path.with_name("repeated.json")
    monkeypatch.setenv("SCONS_MLIR_EMULATOR_COUNTS", str(counts))
    program.run("--random", "--benchmark", "3")
    assert json.loads(counts.read_text())["graph_launches"] == 0
