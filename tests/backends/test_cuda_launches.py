"""Which kernels share a launch, and which sizes the device reads for itself."""

import re
from pathlib import Path

import numpy as np
import pytest

from cuda_support import counted, machine_code, small_integers
from support import Executable, Project, refusal

MODEL = Path(__file__).with_name("cuda_launches.mlir")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("launches")).build_file(MODEL, "sm_80")


@pytest.fixture
def run(built, monkeypatch):
    return lambda entry, *inputs: counted(monkeypatch, built, *inputs, options=["--entry", entry])


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype("f4")


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def launches(counts):
    return sum(kernel["launches"] for kernel in counts["kernels"].values())


@pytest.mark.parametrize(
    ("entry", "shape"), [("softmax", (300, 50)), ("open_softmax", (2, 3, 301))]
)
def test_a_softmax_is_one_launch(run, entry, shape):
    (result,), counts = run(entry, normal(*shape))
    np.testing.assert_allclose(result, softmax(normal(*shape)), rtol=1e-5)
    assert launches(counts) == 1


def test_kernels_that_need_all_rows_stay_apart(run):
    x = normal(300, 200)
    (result,), counts = run("centred_columns", x)
    np.testing.assert_allclose(result, x - x.sum(0), atol=1e-4)
    assert launches(counts) == 2


def test_every_block_repeats_a_small_start_in_shared_memory(run):
    x, a, b = normal(200), normal(301, 200), normal(170, 200)
    (p, q), counts = run("projections", x, a, b)
    np.testing.assert_allclose(np.r_[p, q], np.r_[a, b] @ softmax(x), atol=1e-5)
    (kernel,) = counts["kernels"].values()
    assert kernel["writes"] == p.nbytes + q.nbytes


@pytest.mark.parametrize("last", [0, 40, 699, 5000])
def test_a_clamped_size_stays_on_the_device(run, last):
    x = normal(4, 700)
    (result,), counts = run("clamped", x, np.int32(last))
    np.testing.assert_allclose(result, softmax(x[:, : last + 1]).max(1), rtol=1e-5)
    assert (launches(counts), counts["downloaded_bytes"]) == (1, result.nbytes)
    (kernel,) = counts["kernels"].values()
    assert kernel["traffic"] <= 3 * x[:, : last + 1].nbytes + 512


@pytest.mark.parametrize("count", [0, 77, 9001])
def test_kernels_of_their_own_read_their_sizes_too(run, count):
    x = small_integers((24, 50000), "f32")
    (sums, products), counts = run("clamped_and_long", x, np.int32(count))
    np.testing.assert_array_equal(sums, x[:, :count].sum(1))
    np.testing.assert_array_equal(products, x[:, :count] @ x[:, :count].T)
    assert counts["downloaded_bytes"] == sums.nbytes + products.nbytes


def test_a_size_that_may_be_wrong_is_still_checked(built, run):
    x = normal(4, 700)
    (result,), _ = run("unclamped", x, np.int32(41))
    np.testing.assert_allclose(result, softmax(x[:, :41]).max(1), rtol=1e-5)
    inputs = built.input_options([x, np.int32(701)])
    assert "outside its tensor" in refusal(built.try_run("--entry", "unclamped", *inputs))


@pytest.mark.parametrize(
    ("entry", "x"), [("odd_sum", normal(7, 331)), ("open_sum", normal(1003).astype("f2"))]
)
def test_elements_move_16_bytes_at_a_time_up_to_a_remainder(built, run, entry, x):
    (result,), counts = run(entry, x, 2 * x)
    np.testing.assert_array_equal(result, x + 2 * x)
    (name,) = counts["kernels"]
    assert len(re.findall(r"(LDG|STG)\.E\.128", machine_code(built)[name])) >= 3


def test_a_schedule_that_straddles_rows_gets_its_own_launch(project, monkeypatch):
    project.write("net.mlir", MODEL.read_text().partition("func.func @open_softmax")[0])
    project.write(
        "mine.mlir", '{% from "steps.mlir" import distribute %}{{ distribute(kernel, [0, 1]) }}'
    )
    project.write_sconstruct(
        'env.MlirProgram("net", "net.mlir", target="sm_80", schedules={"map_*": "mine.mlir"})'
    )
    done = project.scons("emulate=yes")
    assert "cannot share one" in done.stdout + done.stderr
    net = Executable(project.root / "build/net/sm_80/net")
    (result,), counts = counted(monkeypatch, net, normal(300, 50))
    np.testing.assert_allclose(result, softmax(normal(300, 50)), rtol=1e-5)
    assert launches(counts) > 1
