"""Tiled matrix products and convolutions: NumPy's numbers, and what the hardware would do."""

import re

import numpy as np
import pytest

from cuda_support import counted, machine_code, product, small_integers, spilling
from support import Executable, Project, refusal

# name: (einsum, sizes, the factors' type, the sums' type)
PRODUCTS = {
    "halves": ("mk,kn->mn", {"m": 72, "n": 40, "k": 104}, "f16", "f32"),
    "odd_halves": ("mk,kn->mn", {"m": 67, "n": 35, "k": 77}, "f16", "f32"),
    "turned_brain_floats": ("km,nk->mn", {"m": 36, "n": 33, "k": 50}, "bf16", "f32"),
    "open_halves": ("MK,KN->MN", {"M": 9, "N": 131, "K": 45}, "f16", "f32"),
    "long_floats": ("mk,nk->mn", {"m": 33, "n": 30, "k": 404}, "f32", "f32"),
    "batch": ("bkm,bkn->nbm", {"b": 2, "m": 28, "n": 37, "k": 19}, "f32", "f32"),
    "doubles": ("mk,kn->mn", {"m": 25, "n": 34, "k": 18}, "f64", "f64"),
    "bytes": ("mk,kn->mn", {"m": 25, "n": 36, "k": 40}, "i8", "i32"),
    "open_and_empty": ("mK,Kn->mn", {"m": 24, "n": 24, "K": 0}, "f32", "f32"),
}
ON_TURING = ["halves", "turned_brain_floats"]
WITH_TF32 = ["long_floats", "batch"]

CONVOLUTION = """
func.func @convolution(%image: tensor<2x5x17x15xf32>, %filters: tensor<26x5x3x3xf32>,
                       %start: tensor<2x26x8x7xf32>) -> tensor<2x26x8x7xf32> {
  %sums = linalg.conv_2d_nchw_fchw {strides = dense<2> : tensor<2xi64>}
      ins(%image, %filters : tensor<2x5x17x15xf32>, tensor<26x5x3x3xf32>)
      outs(%start : tensor<2x26x8x7xf32>) -> tensor<2x26x8x7xf32>
  %zero = arith.constant dense<0.0> : tensor<2x26x8x7xf32>
  %positive = arith.maximumf %sums, %zero : tensor<2x26x8x7xf32>
  return %positive : tensor<2x26x8x7xf32>
}"""


def build(folder, target, names, *arguments, more=""):
    text = "".join(product(name, *PRODUCTS[name]) for name in names)
    return Project(folder).build_text(text + more, target, *arguments)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return build(tmp_path_factory.mktemp("products"), "sm_80", PRODUCTS, more=CONVOLUTION)


def assert_right(monkeypatch, executable, name):
    """Returns the name of the product's kernel."""
    loops, sizes, element, summed = PRODUCTS[name]
    a, b, c = (
        small_integers([sizes[axis] for axis in axes], type, seed)
        for seed, (axes, type) in enumerate(
            zip(re.split(",|->", loops), (element, element, summed), strict=True)
        )
    )
    (result,), counts = counted(monkeypatch, executable, a, b, c, options=["--entry", name])
    np.testing.assert_array_equal(result, c + np.einsum(loops, a.astype("f8"), b.astype("f8")))
    (kernel,) = (name for name in counts["kernels"] if name.startswith("matmul"))
    assert counts["kernels"][kernel]["shared_requests"]
    return kernel


@pytest.mark.parametrize("name", PRODUCTS)
def test_product(built, monkeypatch, name):
    code = machine_code(built)[assert_right(monkeypatch, built, name)]
    assert ("HMMA" in code) == (PRODUCTS[name][2] in ("f16", "bf16"))


def test_convolution_with_its_finish(built, monkeypatch):
    shapes = (2, 5, 17, 15), (26, 5, 3, 3), (2, 26, 8, 7)
    image, filters, start = (small_integers(shape, "f32") for shape in shapes)
    options = ["--entry", "convolution"]
    (result,), counts = counted(monkeypatch, built, image, filters, start, options=options)
    windows = np.lib.stride_tricks.sliding_window_view(image, (3, 3), (2, 3))[:, :, ::2, ::2]
    expected = start + np.einsum("nchwij,fcij->nfhw", windows, filters)
    np.testing.assert_array_equal(result, np.maximum(expected, 0))
    (kernel,) = (counts["kernels"][name] for name in counts["kernels"] if name.startswith("window"))
    assert kernel["shared_requests"]


def test_nothing_spills(built):
    assert spilling(machine_code(built)) == []


def test_turing_has_tensor_cores_for_f16_alone(tmp_path, monkeypatch):
    executable = build(tmp_path, "sm_75", ON_TURING)
    code = machine_code(executable)
    halves, brain_floats = (code[assert_right(monkeypatch, executable, n)] for n in ON_TURING)
    assert "HMMA.1688.F32" in halves
    assert "HMMA" not in brain_floats


def test_tf32_is_used_where_it_is_allowed(tmp_path, monkeypatch):
    executable = build(tmp_path, "sm_80", WITH_TF32, "tf32=yes")
    code = machine_code(executable)
    for name in WITH_TF32:
        assert "HMMA.1688.F32.TF32" in code[assert_right(monkeypatch, executable, name)]


def square(size):
    return product("f", "mk,kn->mn", dict.fromkeys("mnk", size), "f16", "f32")


def test_the_schedule_of_a_large_product_reads_little_and_has_no_conflicts(project, monkeypatch):
    def schedule():
        text = next(project.root.glob("build/net.mlir/sm_80/*-schedule.mlir")).read_text()
        return re.search(r"scons_mlir.tiles = {.*?}", text)[0]

    project.build_text(square(4096), "sm_80", "until=schedule")
    large = schedule()
    executable = project.build_text(square(512), "sm_80")
    assert schedule() == large
    a, b = (small_integers((512, 512), "f16", seed) for seed in (0, 1))
    (result,), counts = counted(monkeypatch, executable, a, b, np.zeros((512, 512), "f4"))
    np.testing.assert_array_equal(result, a.astype("f4") @ b.astype("f4"))
    (kernel,) = (counts["kernels"][name] for name in counts["kernels"] if name.startswith("matmul"))
    factors = [each["reads"] for each in kernel["arguments"] if each["traffic"] == a.nbytes]
    assert factors == [4 * a.nbytes] * 2
    assert kernel["bank_conflicts"] == 0
    assert spilling(machine_code(executable)) == []


def test_your_own_script_can_ask_for_tiles(project):
    project.write("net.mlir", square(64))
    project.write(
        "mine.mlir",
        "%t = transform.param.constant {tile = [32, 64], warps = [2, 1], stages = 2, blocks = 1}"
        ' -> !transform.any_param\ntransform.annotate %kernel "scons_mlir.tiles" = %t'
        " : !transform.any_op, !transform.any_param",
    )
    project.write_sconstruct(
        'env.MlirProgram("net", "net.mlir", target="sm_80", schedules={"matmul*": "mine.mlir"})'
    )
    project.scons("emulate=yes")
    a, c = small_integers([64, 64], "f16"), small_integers([64, 64], "f32", 1)
    (result,) = Executable(project.root / "build/net/sm_80/net")(a, a, c)
    np.testing.assert_array_equal(result, c + a.astype("f4") @ a)


def test_tiles_that_cannot_work_are_refused(project):
    project.write("net.mlir", square(64))
    project.write(
        "mine.mlir",
        "%t = transform.param.constant {tile = [48, 64], warps = [2, 2], stages = 2, blocks = 1}"
        ' -> !transform.any_param\ntransform.annotate %kernel "scons_mlir.tiles" = %t'
        " : !transform.any_op, !transform.any_param",
    )
    project.write_sconstruct(
        'env.MlirProgram("net", "net.mlir", target="sm_80", schedules={"matmul*": "mine.mlir"})'
    )
    said = refusal(project.try_scons("until=schedule"))
    assert "mine.mlir:1: " in said
    assert "two powers of two" in said
