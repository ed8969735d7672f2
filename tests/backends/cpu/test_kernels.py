"""Packed products, convolutions and reductions, for each width of vector."""

import itertools
import re

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from scons_mlir.kernels.machine import Machine, this_cpu
from support import Executable, Project, refusal, save_weights, tool

RANDOM = np.random.default_rng(7)
TYPES = {"float32": "f32", "float64": "f64", "int32": "i32", "int8": "i8", "float16": "f16"}
# Wide vectors are compiled for this machine, which may lack them: LLVM then uses two narrow ones.
SCONSTRUCT = """
from scons_mlir.backends import find_target
here = find_target("cpu").kernel_stages[-1]
env.MlirProgram("net", "net.mlir", target="cpu-haswell", winograd=True)
env.MlirProgram("net", "net.mlir", target="cpu-x86-64")
env.MlirProgram("net", "wide.mlir", target="cpu-x86-64-v4", winograd=True,
                edit=lambda stages: stages.replace(here.name, here))
"""


def random(*shape, dtype="float32"):
    if dtype.startswith("int"):
        return RANDOM.integers(-9, 9, shape).astype(dtype)
    return RANDOM.standard_normal(shape).astype(dtype)


def tensor(shape, element="f32"):
    return f"tensor<{''.join(f'{size}x' for size in shape)}{element}>"


class Case:
    """One entry. Its arguments are %a0, %a1, …, and its body defines %result."""

    def __init__(self, arrays, expected, body, weights=(), types=None, result=None):
        self.arrays, self.expected, self.weights = arrays, expected, weights
        self.types = types or [tensor(a.shape, TYPES[a.dtype.name]) for a in arrays]
        self.result = result or tensor(expected.shape, TYPES[expected.dtype.name])
        self.body = re.sub(r"!(\d)", lambda m: self.types[int(m[1])], body)

    def text(self, name):
        arguments = ", ".join(
            f"%a{n}: {type}" + (f' {{scons_mlir.weight = "{name}{n}"}}' * (n in self.weights))
            for n, type in enumerate(self.types)
        )
        head = f"func.func @{name}({arguments}) -> !r {{\n"
        return f"{head}{self.body}\nreturn %result : !r\n}}\n".replace("!r", self.result)


def filled(name, type, number, sizes):
    return f"""%{name}_value = arith.constant {number} : f32
      %{name}_empty = tensor.empty({sizes}) : {type}
      %{name} = linalg.fill ins(%{name}_value : f32) outs(%{name}_empty : {type}) -> {type}
    """


def product(m, n, k, transposed=False, weights=(1,), open_sizes="", dtype="float32", sums=None):
    """2 C + A B, then doubled. `open_sizes` has the letters of the sizes that types leave open."""
    sums = sums or dtype
    a, b, c = random(m, k, dtype=dtype), random(k, n, dtype=dtype), random(m, n, dtype=sums)
    expected = ((2 * c + a.astype("f8") @ b) * 2).astype(sums)
    sizes = {x: "?" if x in open_sizes else size for x, size in zip("mnk", (m, n, k), strict=True)}
    axes = ["mk", "nk" if transposed else "kn", "mn"]
    types = [
        tensor([sizes[x] for x in letters], TYPES[element])
        for letters, element in zip(axes, (dtype, dtype, sums), strict=True)
    ]
    maps = ", ".join(f"affine_map<(m, n, k) -> ({', '.join(letters)})>" for letters in axes)
    add = "arith.addi" if dtype.startswith("int") else "arith.addf"
    body = f"""%start = {add} %a2, %a2 : !2
        %sum = linalg.matmul indexing_maps = [{maps}]
          ins(%a0, %a1 : !0, !1) outs(%start : !2) -> !2
        %result = {add} %sum, %sum : !2"""
    return Case([a, b.T.copy() if transposed else b, c], expected, body, weights, types, types[2])


def windows(image, size, stride, pad, value=0):
    padded = np.pad(image, [(0, 0), (0, 0), (pad, pad), (pad, pad)], constant_values=value)
    return sliding_window_view(padded, (size, size), (2, 3))[:, :, ::stride, ::stride]


def network(batch, channels, side, stride=1, open_batch=False):
    """Two padded convolutions with a residual sum, and a pooling."""
    image, first = random(batch, 5, side * stride, side * stride), random(channels, 5, 3, 3)
    second = random(channels, channels, 3, 3)
    x = np.einsum("nchwij,fcij->nfhw", windows(image.astype("f8"), 3, stride, 1), first)
    y = x + np.einsum("nchwij,fcij->nfhw", windows(x, 3, 1, 1), second)
    expected = windows(y, 2, 2, 0).max((4, 5)).astype("f4")

    def images(count, side):
        return tensor(["?" if open_batch else batch, count, side, side])

    def convolve(out, source, count, size, weights, stride):
        padded, type = images(count, size + 2), images(channels, side)
        return f"""%{out}_padded = tensor.pad {source} low[0, 0, 1, 1] high[0, 0, 1, 1] {{
            ^bb0(%n: index, %c: index, %h: index, %w: index): tensor.yield %zeros_value : f32
          }} : {images(count, size)} to {padded}
          %{out} = linalg.conv_2d_nchw_fchw {{strides = dense<{stride}> : tensor<2xi64>}}
            ins(%{out}_padded, %a{weights} : {padded}, !{weights}) outs(%zeros : {type}) -> {type}
        """

    sizes, type = "%batch" * open_batch, images(channels, side)
    body = f"""%c0 = arith.constant 0 : index
      %batch = tensor.dim %a0, %c0 : !0
      {filled("zeros", type, "0.0", sizes)} {filled("lowest", "!r", "0xFF800000", sizes)}
      {convolve("x", "%a0", 5, side * stride, 1, stride)}
      {convolve("more", "%x", channels, side, 2, 1)}
      %y = arith.addf %x, %more : {type}
      %window = tensor.empty() : tensor<2x2xf32>
      %result = linalg.pooling_nchw_max {{strides = dense<2> : tensor<2xi64>}}
        ins(%y, %window : {type}, tensor<2x2xf32>) outs(%lowest : !r) -> !r"""
    types = [images(5, side * stride), tensor(first.shape), tensor(second.shape)]
    return Case([image, first, second], expected, body, (1, 2), types, images(channels, side // 2))


def reduction(shape, axes, op, dtype="float32"):
    array, element = random(*shape, dtype=dtype), TYPES[dtype]
    function = {"addf": np.add, "addi": np.add, "maximumf": np.maximum, "minsi": np.minimum}[op]
    start = random(*(size for n, size in enumerate(shape) if n not in axes), dtype=dtype)
    start = np.asarray(start)
    expected = np.asarray(function(start, function.reduce(array.astype("f8"), axes)), dtype)
    body = f"""%result = linalg.reduce {{ arith.{op} }} ins(%a0 : !0) outs(%a1 : !1)
        dimensions = {list(axes)}"""
    types = [tensor(["?", *shape[1:]], element), tensor(start.shape, element)]
    types[0] = types[0] if 0 in axes and array.size < 1000 else tensor(shape, element)
    return Case([array, start], expected, body, types=types)


CASES = {
    "packed": product(13, 192, 20, transposed=True),
    "packed_prime": product(37, 53, 11),
    "packed_one_row": product(1, 160, 33, transposed=True),
    "packed_open_rows": product(200, 48, 700, open_sizes="m"),
    "packed_each_call": product(41, 35, 19, transposed=True, weights=(), open_sizes="mnk"),
    "dot_products": product(7, 11, 301, transposed=True, weights=()),
    "unpacked": product(9, 91, 5, weights=(), open_sizes="n"),
    "doubles": product(10, 24, 9, dtype="float64"),
    "halves": product(10, 32, 9, dtype="float16", sums="float32"),
    "bytes": product(10, 40, 9, dtype="int8", sums="int32"),
    "winograd_by_4": network(1, 32, 12),
    "winograd_by_2": network(2, 40, 10, stride=2, open_batch=True),
    "direct": network(1, 13, 7),
    "row_sums": reduction((5, 1003), (1,), "addf"),
    "column_maxima": reduction((9, 77), (0,), "maximumf"),
    "outer_minima": reduction((3, 4, 45), (0, 2), "minsi", "int32"),
    "whole_sum": reduction((333,), (0,), "addi", "int32"),
    "long_sums": reduction((3, 140_003), (1,), "addi", "int32"),
    "long_maximum": reduction((7, 20_001), (0, 1), "maximumf"),
}
#: LLVM cannot make two narrow vectors of an integer dot product's.
WIDE = [name for name in CASES if name != "bytes" or "avx512bw" in this_cpu().split()]


def write_model(project, cases):
    project.write("net.mlir", "".join(case.text(name) for name, case in cases.items()))
    weights = {f"{name}{n}": c.arrays[n] for name, c in cases.items() for n in c.weights}
    save_weights(project.root / "build/net/weights/model.safetensors", weights)


def result_of(folder, name, case):
    inputs = [array for n, array in enumerate(case.arrays) if n not in case.weights]
    options = ["--entry", name, "--checkpoint", folder.parent / "weights"]
    (result,) = Executable(folder / "net")(*inputs, options=options)
    return result


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("kernels"), SCONSTRUCT)
    write_model(project, CASES)
    project.write("wide.mlir", "".join(CASES[name].text(name) for name in WIDE))
    project.scons()
    return project.root / "build/net"


@pytest.mark.parametrize(
    ("name", "cpu"),
    [*itertools.product(CASES, ["x86-64", "haswell"]), *itertools.product(WIDE, ["x86-64-v4"])],
)
def test_results_match_numpy(built, cpu, name):
    case = CASES[name]
    result = result_of(built / f"cpu-{cpu}", name, case)
    np.testing.assert_allclose(result, case.expected, 0, 3e-6 * abs(case.expected).max())


@pytest.mark.parametrize("pixel", [np.nan, np.inf, 1e12])
def test_by_default_a_pixel_reaches_only_its_windows(built, pixel):
    case = CASES["winograd_by_4"]
    image = case.arrays[0].copy()
    image[..., 2] = pixel
    options = ["--entry", "winograd_by_4", "--checkpoint", built / "weights"]
    (result,) = Executable(built / "cpu-x86-64/net")(image, options=options)
    far = case.expected[..., 3:]
    assert not np.allclose(result[..., 0], case.expected[..., 0])
    np.testing.assert_allclose(result[..., 3:], far, 0, 3e-6 * abs(far).max())


def calls(built, entry):
    plan = next(built.glob("cpu-haswell/*-plan.mlir")).read_text()
    body = re.search(rf"func\.func @{entry}\(.*?\n  }}", plan, re.DOTALL)[0]
    return re.findall(r"call @(\w+)_f32_", body)


def test_weights_are_packed_once_and_what_follows_a_product_is_fused(built):
    assert calls(built, "packed") == ["matmul_13x12x16x20"]
    assert calls(built, "packed_one_row") == ["matvec_10x16x33"]


def test_a_long_reduction_is_cut_into_parts(built):
    assert "reduce_64x7x312" in calls(built, "long_maximum")


def test_a_convolution_takes_six_products_for_four_results(built):
    assert "window_6x12x3x2x16x3x32" in calls(built, "winograd_by_4")


def test_the_code_for_a_named_processor_uses_its_vectors_and_no_wider_ones(built):
    def registers(cpu):
        code = tool("new", "llvm-objdump", "-d", next(built.glob(f"cpu-{cpu}/*-kernel-llc.o")))
        return set(re.findall(r"%([xyz]mm)", code))

    assert registers("x86-64") == {"xmm"}
    assert registers("haswell") == {"xmm", "ymm"}


@pytest.mark.skipif(not Machine.named("native").has_bf16, reason="this CPU has no bf16 products")
def test_activations_in_bf16_round_the_factors_and_nothing_else(project):
    def rounded(array):
        bits = array.astype("f4").view("u4")
        return ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view("f4").astype("f8")

    cases = {
        "panels": product(13, 192, 20, transposed=True),
        "last_panel": product(37, 53, 12),
        "one_row": product(1, 160, 34, transposed=True),
        "open_rows": product(50, 48, 70, open_sizes="m"),
        "each_call": product(41, 35, 18, transposed=True, weights=(), open_sizes="mn"),
        "halves": product(10, 32, 8, dtype="float16", sums="float32"),
    }
    cases["panels"].arrays[0][1:4, 5] = np.nan, np.inf, -np.inf
    for case in cases.values():
        a, b, c = case.arrays
        b = b if len(b) == a.shape[1] else b.T
        with np.errstate(invalid="ignore"):
            case.expected = (2 * c + rounded(a) @ rounded(b)) * 2
    cases |= {name: CASES[name] for name in ("packed_prime", "doubles", "bytes")}  # not rounded
    convolution = network(1, 32, 6)
    every = {**cases, "convolution": convolution}
    write_model(project, every)
    project.write_sconstruct('env.MlirProgram("net", "net.mlir")')
    project.scons("activations=bf16")

    folder = project.root / "build/net/cpu"
    assert "vdpbf16ps" in tool("new", "llvm-objdump", "-d", next(folder.glob("*-kernel-llc.o")))
    for name, case in every.items():
        result = result_of(folder, name, case)
        scale = abs(case.expected[np.isfinite(case.expected)]).max()
        error = 1e-2 if case is convolution else 3e-6
        np.testing.assert_allclose(result, case.expected, 0, error * scale, err_msg=name)


def test_the_table_of_vector_widths_agrees_with_llvm():
    for cpu in ("x86-64-v2", "x86-64-v3", "x86-64-v4", "alderlake", "icelake-server", "znver3",
                "znver5", "skylake", "skylake-avx512", "sapphirerapids", "tremont"):  # fmt: skip
        macros = tool("new", "clang", f"-march={cpu}", "-dM", "-E", "-", input=b"")
        width = 64 if "__AVX512F__" in macros else 32 if "__AVX__" in macros else 16
        machine = Machine.named(cpu)
        assert (machine.vector_bytes, machine.has_bf16) == (width, "__AVX512BF16__" in macros), cpu


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("in_registers(9, 8)", "has no loop 9"),
        ("in_registers(1, 8, 2, [[1]], [4])", "can group only the loops [0]"),
        ("in_registers(1, 8, 99)", "from 1 to 64 lanes"),
    ],
)
def test_a_register_tile_that_cannot_be_made_is_refused(project, call, message):
    project.write("net.mlir", CASES["unpacked"].text("f"))
    project.write("own.mlir", f'{{% from "steps.mlir" import in_registers %}}{{{{ {call} }}}}')
    project.write_sconstruct('env.MlirProgram("net", "net.mlir", schedules={"mat*": "own.mlir"})')
    said = refusal(project.try_scons("until=choose"))
    assert "own.mlir:1: the register tile" in said
    assert message in said
