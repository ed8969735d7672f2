"""Tiled matrix products and convolutions: NumPy's numbers, and what the hardware would do."""

import re

import numpy as np
import pytest

from cuda_support import counted, machine_code, product, small_integers, spilling
from support import Executable, Project, refusal

# name: (einsum, sizes, the factors' type, the sums' type)
PRODUCTS = {
    "halves": ("mk,kn->mn", {"m": 72, "n": 40, "k": 104}, "f16", "f32"),
    "many_halves": ("mk,kn->mn", {"m": 776, "n": 712, "k": 64}, "f16", "f32"),
    "odd_halves": ("mk,kn->mn", {"m": 67, "n": 35, "k": 77}, "f16", "f32"),
    "turned_brain_floats": ("km,nk->mn", {"m": 36, "n": 33, "k": 50}, "bf16", "f32"),
    "open_halves": ("MK,KN->MN", {"M": 9, "N": 131, "K": 45}, "f16", "f32"),
    "long_floats": ("mk,nk->mn", {"m": 33, "n": 30, "k": 404}, "f32", "f32"),
    "batch": ("bkm,bkn->nbm", {"b": 2, "m": 28, "n": 37, "k": 19}, "f32", "f32"),
    "doubles": ("mk,kn->mn", {"m": 25, "n": 34, "k": 18}, "f64", "f64"),
    "bytes": ("mk,kn->mn", {"m": 25, "n": 36, "k": 40}, "i8", "i32"),
    "open_and_long": ("Mk,kn->Mn", {"M": 20, "n": 40, "k": 1100}, "f16", "f32"),
    "all_open_and_long": ("MK,NK->MN", {"M": 30, "N": 33, "K": 700}, "f32", "f32"),
    "open_and_empty": ("mK,Kn->mn", {"m": 24, "n": 24, "K": 0}, "f32", "f32"),
}
ON_TURING = ["halves", "turned_brain_floats"]
ON_HOPPER = ["many_halves", "odd_halves"]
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


MIXED = """
func.func @{0}(%a: tensor<40x520xf32>, %wide: tensor<520x72xf32>) -> tensor<40x72xf32> {{
  %b = arith.truncf %wide : tensor<520x72xf32> to tensor<520x72x{0}>
  %zero = arith.constant dense<0.0> : tensor<40x72xf32>
  %c = linalg.matmul ins(%a, %b : tensor<40x520xf32>, tensor<520x72x{0}>)
      outs(%zero : tensor<40x72xf32>) -> tensor<40x72xf32>
  return %c : tensor<40x72xf32>
}}"""


def build(folder, target, names, *arguments, more=""):
    text = "".join(product(name, *PRODUCTS[name]) for name in names)
    return Project(folder).build_text(text + more, target, *arguments)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    more = CONVOLUTION + MIXED.format("bf16") + MIXED.format("f16")
    return build(tmp_path_factory.mktemp("products"), "sm_80", PRODUCTS, more=more)


@pytest.fixture(scope="module")
def for_hopper(tmp_path_factory):
    more = MIXED.format("bf16") + MIXED.format("f16")
    return build(tmp_path_factory.mktemp("hopper"), "sm_90a", ON_HOPPER, more=more)


@pytest.fixture(params=["built", "for_hopper"])
def mixed(request):
    return request.getfixturevalue(request.param)


def assert_right(monkeypatch, executable, name):
    """Returns the name of the product's kernel, and its counts."""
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
    return kernel, counts["kernels"][kernel]


@pytest.mark.parametrize("name", PRODUCTS)
def test_product(built, monkeypatch, name):
    kernel, counts = assert_right(monkeypatch, built, name)
    assert ("HMMA" in machine_code(built)[kernel]) == (PRODUCTS[name][2] in ("f16", "bf16"))
    assert counts["blocks"] > 1 or "long" not in name


@pytest.mark.parametrize("element", ["bf16", "f16"])
def test_f32_by_16_bits_loses_no_bit_beside_an_offset(mixed, element):
    a = 1000 + np.random.default_rng(0).standard_normal((40, 520), np.float32)
    b = np.eye(520, 72, dtype="f4") - np.eye(520, 72, -1, dtype="f4")
    (result,) = mixed(a, b, options=["--entry", element])
    np.testing.assert_array_equal(result, a[:, :72] - a[:, 1:73])


@pytest.mark.parametrize("element", ["bf16", "f16"])
def test_f32_by_16_bits_keeps_its_accuracy_on_tensor_cores(mixed, monkeypatch, element):
    random = np.random.default_rng(0)
    a = (
        random.standard_normal((40, 520), np.float32)
        * np.logspace(-30, 30, 40, dtype="f4")[:, None]
    )
    b = (
        random.integers(-2000, 2000, (520, 72))
        if element == "f16"
        else small_integers((520, 72), "")
    )
    b = b.astype("f4")
    a[3, 7], a[4, 9], a[5], b[11, 5] = np.inf, np.nan, 0, -np.inf
    a[6], b[0] = np.eye(520)[0] * np.finfo("f4").max, 0.5
    (result,), counts = counted(monkeypatch, mixed, a, b, options=["--entry", element])
    with np.errstate(invalid="ignore"):
        expected = np.einsum("mk,kn->mn", a.astype("f8"), b.astype("f8"))
    scales = np.abs(np.nan_to_num(expected, posinf=0, neginf=0)).max(1, keepdims=True) + 1e-40
    np.testing.assert_allclose(result / scales, expected / scales, 0, 2e-6)
    assert sum(kernel["tensor_multiply_adds"] for kernel in counts["kernels"].values())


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


def test_hopper_takes_wgmma_where_rows_are_aligned(for_hopper, monkeypatch):
    code = machine_code(for_hopper)
    kernels = [assert_right(monkeypatch, for_hopper, name)[0] for name in ON_HOPPER]
    assert ["HGMMA" in code[kernel] for kernel in kernels] == [True, False]
    assert spilling(code) == []


def test_an_f32_is_rounded_to_bf16_by_one_instruction(built):
    assert any(re.search(r"F2FP?\.BF16", text) for text in machine_code(built).values())


def test_turing_has_tensor_cores_for_f16_alone(tmp_path, monkeypatch):
    executable = build(tmp_path, "sm_75", ON_TURING)
    code = machine_code(executable)
    halves, brain_floats = (code[assert_right(monkeypatch, executable, n)[0]] for n in ON_TURING)
    assert "HMMA.1688.F32" in halves
    assert "HMMA" not in brain_floats


@pytest.mark.parametrize(
    ("option", "instruction"),
    [("tf32=yes", "HMMA.1688.F32.TF32"), ("activations=bf16", "HMMA.16816.F32.BF16")],
)
def test_f32_is_rounded_where_that_is_allowed(tmp_path, monkeypatch, option, instruction):
    executable = build(tmp_path, "sm_80", WITH_TF32, option)
    code = machine_code(executable)
    for name in WITH_TF32:
        assert instruction in code[assert_right(monkeypatch, executable, name)[0]]


def square(size):
    return product("f", "mk,kn->mn", dict.fromkeys("mnk", size), "f16", "f32")


def ask_for_tiles(project, size, numbers):
    project.write("net.mlir", square(size))
    project.write(
        "mine.mlir",
        f"%t = transform.param.constant {{{numbers}}} -> !transform.any_param\n"
        'transform.annotate %kernel "scons_mlir.tiles" = %t'
        " : !transform.any_op, !transform.any_param",
    )
    project.write_sconstruct(
        'env.MlirProgram("net", "net.mlir", target="sm_80", schedules={"matmul*": "mine.mlir"})'
    )


def with_tiles(project, size, numbers):
    ask_for_tiles(project, size, numbers)
    project.scons("emulate=yes")
    return Executable(project.root / "build/net/sm_80/net")


def test_the_schedule_of_a_large_product_reads_little_and_has_no_conflicts(project, monkeypatch):
    project.build_text(square(4096), "sm_80", "until=schedule")
    text = next(project.root.glob("build/net.mlir/sm_80/*-schedule.mlir")).read_text()
    executable = with_tiles(project, 512, re.search(r"scons_mlir.tiles = {(.*?)}", text)[1])
    a, b = (small_integers((512, 512), "f16", seed) for seed in (0, 1))
    (result,), counts = counted(monkeypatch, executable, a, b, np.zeros((512, 512), "f4"))
    np.testing.assert_array_equal(result, a.astype("f4") @ b.astype("f4"))
    (kernel,) = (counts["kernels"][name] for name in counts["kernels"] if name.startswith("matmul"))
    factors = [each["reads"] for each in kernel["arguments"] if each["traffic"] == a.nbytes]
    assert sum(factors) == 8 * a.nbytes
    assert kernel["bank_conflicts"] == 0
    assert spilling(machine_code(executable)) == []


def test_your_own_script_can_ask_for_tiles(project):
    executable = with_tiles(project, 64, "tile = [32, 64], warps = [2, 1], stages = 2, blocks = 1")
    a, c = small_integers([64, 64], "f16"), small_integers([64, 64], "f32", 1)
    np.testing.assert_array_equal(executable(a, a, c)[0], c + a.astype("f4") @ a)


def test_tiles_that_cannot_work_are_refused(project):
    ask_for_tiles(project, 64, "tile = [48, 64], warps = [2, 2], stages = 2, blocks = 1")
    said = refusal(project.try_scons("until=schedule"))
    assert "mine.mlir:1: " in said
    assert "two powers of two" in said
