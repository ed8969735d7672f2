"""Products with wgmma, in each layout and with each kind of pipeline."""

import re

import numpy as np
import pytest

from cuda_support import counted, machine_code, product, small_integers, spilling
from support import Executable, Project, refusal

# name: (einsum, sizes, the factors' type, the tile, stages, blocks)
PRODUCTS = {
    "wide": ("mk,kn->mn", {"m": 136, "n": 264, "k": 328}, "f16", [128, 256], 4, 1),
    "tall": ("km,nk->mn", {"m": 264, "n": 72, "k": 200}, "bf16", [256, 128], 3, 1),
    "shared": ("mk,nk->mn", {"m": 70, "n": 130, "k": 712}, "bf16", [64, 128], 2, 3),
    "turned": ("bkm,bkn->bmn", {"b": 2, "m": 136, "n": 80, "k": 8}, "f16", [128, 64], 6, 1),
    "open": ("Mk,kn->Mn", {"M": 20, "n": 40, "k": 1104}, "f16", [64, 64], 4, 2),
    "odd": ("mk,kn->mn", {"m": 67, "n": 35, "k": 77}, "f16", [64, 64], 2, 1),
}
SCRIPT = """
%tiles = transform.param.constant {{tile = {}, warps = {}, stages = {}, blocks = {},
    warpgroups = true}} -> !transform.any_param
transform.annotate %kernel "scons_mlir.tiles" = %tiles : !transform.any_op, !transform.any_param
"""

# Its left factor is converted in registers, and its finish has an operand to load ahead.
RESIDUAL = """
func.func @residual(%a: tensor<140x456xf32>, %wide: tensor<136x456xf32>) -> tensor<140x136xf32> {
  %b = arith.truncf %wide : tensor<136x456xf32> to tensor<136x456xbf16>
  %zero = arith.constant dense<0.0> : tensor<140x136xf32>
  %c = linalg.matmul_transpose_b ins(%a, %b : tensor<140x456xf32>, tensor<136x456xbf16>)
      outs(%zero : tensor<140x136xf32>) -> tensor<140x136xf32>
  %part = tensor.extract_slice %a[0, 8] [140, 136] [1, 1]
      : tensor<140x456xf32> to tensor<140x136xf32>
  %sum = arith.addf %c, %part : tensor<140x136xf32>
  return %sum : tensor<140x136xf32>
}"""


def write(project, target, text, tilings):
    project.write("net.mlir", text)
    schedules = {}
    for number, (pattern, (tile, stages, blocks)) in enumerate(tilings.items()):
        schedules[pattern] = f"{number}.mlir"
        project.write(schedules[pattern], SCRIPT.format(tile, [tile[0] // 16, 1], stages, blocks))
    project.write_sconstruct(f'env.MlirProgram("net", "net.mlir", {target=}, {schedules=})')


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project, text, tilings = Project(tmp_path_factory.mktemp("warpgroups")), RESIDUAL, {}
    for name, (loops, sizes, element, *tiling) in PRODUCTS.items():
        text += product(name, loops, sizes, element, "f32")
        tilings[f"matmul*x{sizes['k']}_*"] = tiling
    write(project, "sm_90a", text, tilings | {"matmul*x456_*": ([128, 128], 4, 1)})
    project.scons("emulate=yes")
    return Executable(project.root / "build/net/sm_90a/net")


def product_counts(counts):
    (name,) = (name for name in counts["kernels"] if name.startswith("matmul"))
    return counts["kernels"][name]


@pytest.mark.parametrize("order", ["reverse", "shuffle:1"])
@pytest.mark.parametrize("name", PRODUCTS)
def test_product(built, monkeypatch, name, order):
    loops, sizes, element, *_ = PRODUCTS[name]
    operands = zip(re.split(",|->", loops), (element, element, "f32"), strict=True)
    a, b, c = (
        small_integers([sizes[axis] for axis in axes], type, seed)
        for seed, (axes, type) in enumerate(operands)
    )
    (result,), counts = counted(monkeypatch, built, a, b, c, options=["--entry", name], order=order)
    np.testing.assert_array_equal(result, c + np.einsum(loops, a.astype("f8"), b.astype("f8")))
    assert name == "odd" or not product_counts(counts)["bank_conflicts_in_loops"]


def test_an_f32_factor_and_a_residual(built, monkeypatch):
    a, b = small_integers((140, 456), "f32") + 2**-9, small_integers((136, 456), "f32", 1)
    (result,), counts = counted(monkeypatch, built, a, b, options=["--entry", "residual"])
    np.testing.assert_array_equal(result, a.astype("f8") @ b.T + a[:, 8:144])
    assert not product_counts(counts)["bank_conflicts_in_loops"]


def test_the_assembler_neither_spills_nor_waits_for_each_instruction(built):
    code = {name: text for name, text in machine_code(built).items() if name.startswith("matmul")}
    assert spilling(code) == []
    assert len(code) == len(PRODUCTS) + 1
    for text in code.values():
        assert text.count("WARPGROUP.DEPBAR") <= 2 < text.count("HGMMA")


@pytest.mark.parametrize(
    ("target", "element", "tile", "said"),
    [
        ("sm_90", "f16", [64, 64], "need target=sm_90a"),
        ("sm_90a", "f32", [64, 64], "in f16 or bf16"),
        ("sm_90a", "f16", [32, 64], "64 to 256"),
        ("sm_90a", "f16", [256, 256], "do not fit in a block's registers"),
    ],
)
def test_what_wgmma_cannot_do_is_refused(project, target, element, tile, said):
    text = product("f", "mk,kn->mn", dict.fromkeys("mnk", 64), element, "f32")
    write(project, target, text, {"matmul*": (tile, 2, 1)})
    assert said in refusal(project.try_scons("until=choose"))
