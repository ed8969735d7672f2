import json
import re
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

from sparse_support import call, input_options, random_matrix
from support import ROOT, refusal

ENCODINGS = ["csr", "csc", "dcsr", "coo"]
CSR = "#sparse_tensor.encoding<{map = (i, j) -> (i : dense, j : compressed)}>"


@pytest.fixture(params=["cpu", "kokkos", "sm_80"])
def built(request, encodings):
    return encodings(request.param)


@pytest.mark.parametrize("entry", ENCODINGS)
def test_each_encoding_multiplies_a_vector(built, entry):
    random = np.random.default_rng(1)
    for rows, columns, density in [(200, 250, 0.3), (5, 1, 1), (4, 3, 0), (0, 0, 0)]:
        a = random_matrix(rows, columns, density)
        x, y = random.standard_normal(columns), random.standard_normal(rows)
        assert_allclose(call(built, entry, a, x, y)[0], y + a @ x, atol=1e-12)


@pytest.mark.parametrize("entry", ENCODINGS)
def test_a_gpu_shares_every_encoding_and_long_rows(encodings, entry, monkeypatch, tmp_path):
    random = np.random.default_rng(4)
    dense = random.standard_normal((250, 255)) * (random.random((250, 255)) < 0.01)
    dense[::50] = random.standard_normal((5, 255))
    dense[249, :33], dense[7] = 1, 0
    x, y = random.standard_normal(255), random.standard_normal(250)
    monkeypatch.setenv("SCONS_MLIR_EMULATOR_COUNTS", str(tmp_path / "counts.json"))
    for order in ("reverse", "shuffle:1"):
        monkeypatch.setenv("SCONS_MLIR_EMULATOR_ORDER", order)
        (result,) = call(encodings("sm_80"), entry, scipy.sparse.coo_array(dense), x, y)
        assert_allclose(result, y + dense @ x, atol=1e-12)
    kernels = json.loads((tmp_path / "counts.json").read_text())["kernels"].values()
    product = max(kernels, key=lambda kernel: kernel["multiply_adds"])
    # A thread for each row would make three requests for each entry of the long ones.
    assert product["requests"] < np.count_nonzero(dense) / 2


def test_sparse_products_mix_with_dense_work(built):
    a, b = random_matrix(40, 40), random_matrix(40, 40, seed=1)
    x = np.random.default_rng(2).standard_normal((40, 7))
    squared, plain = call(built, "products", a, b, x)
    assert_allclose(squared, (x + a @ x) ** 2, atol=1e-12)
    assert_allclose(plain, x + b @ x, atol=1e-12)


def test_two_matrices_are_walked_at_once(built):
    a, b = random_matrix(6, 6, 0.6), random_matrix(6, 6, 0.6, seed=1).T
    both, dense, total = call(built, "sums", a, b)
    assert_allclose(both, (a + b).toarray(), atol=1e-6)
    assert_allclose(dense, b.toarray(), atol=1e-6)
    assert_allclose(total, a.sum(), atol=1e-5)


def test_a_result_of_one_integer(built):
    a = b"%%MatrixMarket matrix coordinate integer general\n1 6 2\n1 6 -3\n1 2 5\n"
    assert call(built, "one_row", np.arange(6, dtype="i4"), a, np.int32([100]))[0] == [90]


def test_sizes_must_agree(built, tmp_path):
    options = input_options(tmp_path, random_matrix(4, 5), np.ones(4), np.ones(4))
    assert "size does not fit" in refusal(built.try_run("--entry", "csr", *options))


def test_indices_must_fit_the_encoding(encodings, tmp_path):
    options = input_options(tmp_path, random_matrix(9, 300), np.ones(300), np.ones(9))
    assert "indices of 8 bits" in refusal(encodings("cpu").try_run("--entry", "dcsr", *options))


def test_kokkos_shares_each_row_within_a_team(encodings):
    source = encodings("kokkos").path.with_suffix(".cpp").read_text()
    assert re.search(r"parallel_reduce\(\s*Kokkos::TeamVectorRange", source)


def test_check_makes_up_matrices(sparse_project):
    model = Path(__file__).with_name("encodings.mlir")
    sparse_project.scons(f"model={model}", "target=cpu", "check", "args=--entry products")


@pytest.mark.parametrize(
    ("type", "message"),
    [
        (f"tensor<4x4xf32, {CSR}>", "returns a sparse tensor"),
        (f"tensor<4x4xcomplex<f32>, {CSR}>", "complex<f32> is not supported"),
        (
            "tensor<4xf32, #sparse_tensor.encoding<{map = (i) -> (i : compressed)}>>",
            "Use a matrix in CSR",
        ),
    ],
)
def test_what_is_not_supported_is_refused(project, type, message):
    model = project.write(
        "net.mlir", f"func.func @f(%a: {type}) -> {type} {{ return %a : {type} }}"
    )
    assert message in refusal(project.try_scons(f"model={model}", "target=cpu", "until=upgrade"))


def test_a_product_that_would_skip_zeros_is_refused(project):
    text = f"""func.func @f(%a: tensor<4x4xf32, {CSR}>, %y: tensor<4xf32>) -> tensor<4xf32> {{
      %r = linalg.reduce {{ arith.mulf }} ins(%a : tensor<4x4xf32, {CSR}>)
                                          outs(%y : tensor<4xf32>) dimensions = [1]
      return %r : tensor<4xf32>
    }}"""
    done = project.try_scons(f"model={project.write('net.mlir', text)}", "until=upgrade")
    assert "may only add to its outs" in refusal(done)


def test_spirv_refuses_sparse_inputs(project):
    done = project.try_scons(f"model={ROOT}/models/spmv/spmv.mlir", "target=spirv-cpu")
    assert "takes no sparse inputs" in refusal(done)
