"""The emitter on loops that no dense model has, with two threads in each team."""

from pathlib import Path

import numpy as np
import pytest

from support import Executable, Project, refusal

LOOPS = Path(__file__).with_name("loops.mlir")
NOTHING = "func.func @f(%x: f32) -> f32 { return %x : f32 }"

SCONSTRUCT = """
def take_loops(job):
    job.output.write_bytes(job.opt(job.files[0]))

def as_on_a_gpu(job):  # on a CPU, Kokkos would choose teams of one
    code = job.source.read_text().replace("Kokkos::AUTO", "2")
    job.output.write_text(code.replace("constexpr (runs_on_host)", "constexpr (false)"))

def edit(pipeline):
    pipeline = pipeline.replace("split", Stage("split", function=take_loops, files=["loops.mlir"]))
    pipeline = pipeline.insert(Stage("gpu-like", function=as_on_a_gpu), after="emit")
    return pipeline.drop("choose").drop("schedule")

env.MlirProgram("net", "net.mlir", target="kokkos", edit=edit)
"""


def with_loops(root, text):
    project = Project(root, SCONSTRUCT)
    project.write("net.mlir", NOTHING)
    project.write("loops.mlir", text)
    return project


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = with_loops(tmp_path_factory.mktemp("loops"), LOOPS.read_text())
    project.scons()
    return Executable(project.root / "build/net/kokkos/net")


def run(built, entry, *inputs):
    return built(*inputs, options=["--entry", entry, "--threads", "2"])[0]


def test_a_team_shares_a_sparse_row(built):
    random = np.random.default_rng(0)
    matrix = random.integers(1, 9, (30, 50)) * (random.random((30, 50)) < 0.3) * 1.0
    matrix[[0, 7, 29]] = 0
    x = random.integers(-5, 5, 50) * 1.0
    rows, columns = np.nonzero(matrix)
    starts = np.searchsorted(rows, np.arange(31))
    found = run(built, "sparse_product", starts, columns.copy(), matrix[rows, columns], x)
    np.testing.assert_array_equal(found, 1 + matrix @ x)


def test_a_team_sees_what_its_threads_wrote(built):
    x = np.random.default_rng(1).normal(size=(5, 40)).astype("f4")
    x[1], x[2, 33] = -np.inf, np.nan
    with np.errstate(invalid="ignore"):
        expected = x[:, ::-1] - x.max(1, keepdims=True)
    np.testing.assert_array_equal(run(built, "normalized", x), expected)


@pytest.mark.parametrize(("bounds", "fibonacci"), [((2, 15), 377), ((9, 4), 0)])
def test_bounds_from_memory(built, bounds, fibonacci):
    x = np.arange(16, dtype="i4") ** 2
    taken = x[slice(*bounds, 3)]
    expected = [1 + taken.sum(), np.bitwise_xor.reduce(taken), fibonacci]
    np.testing.assert_array_equal(run(built, "searched", np.array(bounds), x), expected)


def test_off_the_host_a_grid_is_one_range(built):
    x = np.random.default_rng(2).normal(size=(3, 4, 5)).astype("f4") - 9
    expected = x.transpose(2, 0, 1) + x[:, :, 0].max()
    np.testing.assert_array_equal(run(built, "turned", x), expected)
    code = next(built.path.parent.glob("*-gpu-like.*")).read_text()
    assert all(part in code for part in ("constexpr (false)", "_grid<2>(", "_grid<3>("))


def test_nested_loops_are_two_levels_of_parallelism(built):
    code = next(built.path.parent.glob("*-emit.cpp")).read_text()
    product = code.partition("void kernel_rows(")[2].partition("\n}")[0]
    for part in ("Teams(", "Kokkos::TeamVectorRange(", "parallel_reduce(", "Kokkos::single("):
        assert part in product
    assert "wait_and_read" not in product


@pytest.mark.parametrize(
    ("name", "op"),
    [
        (
            "'memref.atomic_rmw'",
            "memref.atomic_rmw addf %one, %y[%i] : (f64, memref<?xf64>) -> f64",
        ),
        ("'vector.print'", "vector.print %one : f64"),
    ],
)
def test_an_op_that_the_emitter_lacks_is_named(tmp_path, name, op):
    text = LOOPS.read_text().replace("memref.store %one, %y[%i] : memref<?xf64>", op)
    assert name in refusal(with_loops(tmp_path, text).try_scons("until=emit"))
