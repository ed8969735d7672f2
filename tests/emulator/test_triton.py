"""Kernels that Triton has compiled give the right numbers."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

from emulator_support import EVERY_SETTING, Built, emulator_for
from scons_mlir.toolchain import Toolchains
from support import succeeded

COMPILERS = Path(__file__).parent / "compilers"
MAX_DYNAMIC_SHARED_SIZE_BYTES = 8


@pytest.fixture(scope="module")
def kernels(tmp_path_factory):
    triton = Toolchains.for_project(COMPILERS)["triton"]
    command = [triton.tool("python"), COMPILERS / "triton_kernels.py"]
    environment = triton.environment() | {"TRITON_HOME": str(tmp_path_factory.mktemp("triton"))}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    return json.loads(succeeded(done).stdout)


@pytest.fixture(scope="module", params=EVERY_SETTING, ids=str)
def run(kernels, request, tmp_path_factory):
    built = Built(emulator_for("sm_90a", tmp_path_factory.getbasetemp()), [])
    with built.open(tmp_path_factory.mktemp("run"), **request.param) as cuda:

        def run(name, *arguments, grid=1):
            kernel = kernels[name]
            module = cuda.get("cuModuleLoadData", kernel["ptx"].encode())
            function = cuda.get("cuModuleGetFunction", module, kernel["name"].encode())
            cuda.call(
                "cuFuncSetAttribute", function, MAX_DYNAMIC_SHARED_SIZE_BYTES, kernel["shared"]
            )
            scratch = [0] * (kernel["ptx"].count(".param .") - len(arguments))  # Triton's own
            shape = {"grid": grid, "block": kernel["threads"], "shared": kernel["shared"]}
            return cuda.run(function, *arguments, *scratch, **shape)

        yield run


@pytest.fixture
def random():
    return np.random.default_rng(0)


def softmax(scores):
    powers = np.exp(scores - scores.max(1, keepdims=True))
    return powers / powers.sum(1, keepdims=True)


def test_they_use_what_they_are_here_for(kernels):
    used = set(re.findall(r"\b[a-z]+\.[a-z]+", "".join(each["ptx"] for each in kernels.values())))
    assert {
        "shfl.sync",
        "ldmatrix.sync",
        "mma.sync",
        "wgmma.fence",
        "cp.async",
        "atom.global",
        "st.shared",
    } <= used


def test_softmax(run, random):
    x = random.standard_normal((7, 201), np.float32)
    _, out = run("softmax", x, 0 * x, np.int32(201), grid=7)
    np.testing.assert_allclose(out, softmax(x.astype(float)), rtol=2e-6)


@pytest.mark.parametrize(
    ("type", "factors", "sums"), [("f16", "f2", "f4"), ("tf32", "f4", "f4"), ("i8", "i1", "i4")]
)
def test_matmul(run, random, type, factors, sums):
    a, b = (random.integers(-99, 99, shape) for shape in [(64, 160), (160, 64)])
    arrays = a.astype(factors), b.astype(factors), np.zeros((64, 64), sums)
    np.testing.assert_array_equal(run(f"matmul_{type}", *arrays, np.int32(160))[2], a @ b)


@pytest.mark.parametrize(
    ("type", "step", "transposes"),
    [("f16", 64, 0), ("f16", 32, 1), ("f16", 16, 2), ("tf32", 32, 0)],
)
def test_wgmma_in_a_pipeline(run, random, type, step, transposes):
    a, b = random.integers(-99, 99, (2, 128, 320))
    factors = [
        np.ascontiguousarray(x.T if transposes & bit else x, "f2" if type == "f16" else "f4")
        for x, bit in [(a, 1), (b, 2)]
    ]
    name, out = f"product_{type}_{step}_{transposes}", np.zeros((128, 128), "f4")
    np.testing.assert_array_equal(run(name, *factors, out, np.int32(320))[2], a @ b.T)


def test_wgmma_with_a_in_registers(run, random):
    a, b = random.integers(-5, 6, (2, 64, 64))
    found = run("two_products", a.astype("f2"), b.astype("f2"), np.zeros((64, 64), "f4"))[2]
    np.testing.assert_array_equal(found, a @ b @ b)


def test_attention(run, random):
    q, k, v = random.normal(0, 0.5, (3, 96, 32)).astype(np.float16)
    *_, out = run("attention", q, k, v, np.zeros((96, 32), np.float32), np.int32(96), grid=3)
    scores = np.where(np.tri(96, dtype=bool), q.astype(float) @ k.T, -np.inf)
    np.testing.assert_allclose(out, softmax(scores) @ v, atol=5e-4)


def test_atomics(run, random):
    values, places = random.integers(-99, 99, 640).astype("f4"), random.integers(0, 64, 640, "i4")
    sums, highest = np.zeros(64, "f4"), np.full(64, -np.inf, "f4")
    found = run("scatter", values, places, sums, highest, grid=5)[2:]
    np.add.at(sums, places, values)
    np.maximum.at(highest, places, values)
    np.testing.assert_array_equal(found, [sums, highest])


def test_a_scan_a_sort_and_an_argmax(run, random):
    x = random.integers(-999, 999, 512, "i4")
    _, running, ordered, best = run("order", x, 0 * x, 0 * x, np.zeros(1, "i4"))
    np.testing.assert_array_equal([running, ordered], [x.cumsum(), np.sort(x)])
    assert best[0] == x.argmax()
