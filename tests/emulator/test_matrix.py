"""mma.sync, ldmatrix and cp.async, in kernels whose register layouts upstream's passes chose."""

import json
import re

import numpy as np
import pytest

from emulator_support import build, fails
from support import tool

SHARED = "#gpu.address_space<workgroup>"
#: The inputs' type, the sums' type and k, for each mma.sync that upstream has layouts for.
BY_TRANSFORM = [("f32", "f32", 4), ("f16", "f16", 16)]
BY_CONTRACT = [("f32", "f32", 4), ("f32", "f32", 8)]
BY_CONTRACT += [("f16", sums, k) for sums in ("f16", "f32") for k in (8, 16)]

MMA = r"(%\w+) = nvgpu.mma.sync ?\((%\w+), (%\w+), (%\w+)\) {mmaShape = \[16, 8, (\d+).*"

TO_MMA = """
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    %found = transform.structured.match ops{["linalg.matmul"]} in %root
        : (!transform.any_op) -> !transform.any_op
    transform.nvgpu.rewrite_matmul_as_mma_sync %found : (!transform.any_op) -> ()
    transform.yield
  }
}"""

# Each thread copies its own 16 bytes in each of two groups, and looks after waiting for %groups.
COPIES = f"""
gpu.func @copy(%from: memref<256xf32>, %to: memref<256xf32>, %elements: index, %both: i1)
    workgroup(%tile: memref<256xf32, {SHARED}>) kernel {{
  %lane = gpu.thread_id x
  %i = affine.apply affine_map<(n) -> (4 * n)>(%lane)
  %j = affine.apply affine_map<(n) -> (4 * n + 128)>(%lane)
  %first = nvgpu.device_async_copy %from[%i], %tile[%i], 4, %elements {{bypassL1}}
      : memref<256xf32> to memref<256xf32, {SHARED}>
  %one = nvgpu.device_async_create_group %first
  %second = nvgpu.device_async_copy %from[%j], %tile[%j], 4
      : memref<256xf32> to memref<256xf32, {SHARED}>
  %two = nvgpu.device_async_create_group %second
  nvgpu.device_async_wait %one {{numGroups = 1 : i32}}
  scf.if %both {{
    nvgpu.device_async_wait %two
  }}
  %x = vector.load %tile[%i] : memref<256xf32, {SHARED}>, vector<4xf32>
  %y = vector.load %tile[%j] : memref<256xf32, {SHARED}>, vector<4xf32>
  vector.store %x, %to[%i] : memref<256xf32>, vector<4xf32>
  vector.store %y, %to[%j] : memref<256xf32>, vector<4xf32>
  gpu.return
}}

gpu.func @to_tf32(%words: memref<32xf32>) kernel {{
  %lane = gpu.thread_id x
  %x = memref.load %words[%lane] : memref<32xf32>
  %bits = llvm.call_intrinsic "llvm.nvvm.f2tf32.rna"(%x) : (f32) -> i32
  %y = arith.bitcast %bits : i32 to f32
  memref.store %y, %words[%lane] : memref<32xf32>
  gpu.return
}}"""


def matmul_kernel(inputs, sums, k):
    a, b, c = f"memref<16x{k}x{inputs}>", f"memref<{k}x8x{inputs}>", f"memref<16x8x{sums}>"
    return f"""
gpu.func @matmul_{inputs}_{sums}_{k}(%a: {a}, %b: {b}, %c: {c}) kernel {{
  linalg.matmul ins(%a, %b : {a}, {b}) outs(%c : {c})
  gpu.return
}}"""


def contract_kernel(inputs, sums, k, b_is_transposed):
    """Lane 0 fills shared memory, from which upstream reads with ldmatrix."""
    a, b = f"16x{k}x{inputs}", f"8x{k}x{inputs}" if b_is_transposed else f"{k}x8x{inputs}"
    c, rows = f"16x8x{sums}", "(r, s)" if b_is_transposed else "(s, r)"
    return f"""
gpu.func @contract_{inputs}_{sums}_{k}_{b_is_transposed}(
    %a: memref<{a}>, %b: memref<{b}>, %c: memref<{c}>)
    workgroup(%near_a: memref<{a}, {SHARED}>, %near_b: memref<{b}, {SHARED}>) kernel {{
  %0 = arith.constant 0 : index
  %lane = gpu.thread_id x
  %is_first = arith.cmpi eq, %lane, %0 : index
  scf.if %is_first {{
    linalg.copy ins(%a : memref<{a}>) outs(%near_a : memref<{a}, {SHARED}>)
    linalg.copy ins(%b : memref<{b}>) outs(%near_b : memref<{b}, {SHARED}>)
  }}
  gpu.barrier
  %pad = arith.constant 0.0 : {inputs}
  %zero = arith.constant 0.0 : {sums}
  %x = vector.transfer_read %near_a[%0, %0], %pad {{in_bounds = [true, true]}}
      : memref<{a}, {SHARED}>, vector<{a}>
  %y = vector.transfer_read %near_b[%0, %0], %pad
      {{in_bounds = [true, true], permutation_map = affine_map<(r, s) -> {rows}>}}
      : memref<{b}, {SHARED}>, vector<8x{k}x{inputs}>
  %z = vector.transfer_read %c[%0, %0], %zero {{in_bounds = [true, true]}}
      : memref<{c}>, vector<{c}>
  %d = vector.contract {{
      indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>,
                       affine_map<(m, n, k) -> (m, n)>],
      iterator_types = ["parallel", "parallel", "reduction"]}}
      %x, %y, %z : vector<{a}>, vector<8x{k}x{inputs}> into vector<{c}>
  vector.transfer_write %d, %c[%0, %0] {{in_bounds = [true, true]}} : vector<{c}>, memref<{c}>
  gpu.return
}}"""


def in_bf16(mma):
    """PTX gives bf16 the layouts of f16, but upstream cannot lower it. This takes the same bits."""
    result, a, b, c, k = mma.groups()
    lines, registers, pair = [], [], "vector<2xf16>"
    for name, value, count in [("a", a, int(k) // 4), ("b", b, int(k) // 8)]:
        registers.append(", ".join(f"%{name}{n}" for n in range(count)))
        for n in range(count):
            lines += [
                f"%h{name}{n} = vector.extract {value}[{n}] : {pair} from vector<{count}x2xf16>",
                f"%{name}{n} = llvm.bitcast %h{name}{n} : {pair} to i32",
            ]
    sums, places = "!llvm.struct<(f32, f32, f32, f32)>", range(4)
    lines += [
        f"%s{n} = vector.extract {c}[{n // 2}, {n % 2}] : f32 from vector<2x2xf32>" for n in places
    ]
    lines.append(f"""
      %d = nvvm.mma.sync A[{registers[0]}] B[{registers[1]}] C[%s0, %s1, %s2, %s3]
          {{layoutA = #nvvm.mma_layout<row>, layoutB = #nvvm.mma_layout<col>,
           multiplicandAPtxType = #nvvm.mma_type<bf16>, multiplicandBPtxType = #nvvm.mma_type<bf16>,
           shape = #nvvm.shape<m = 16, n = 8, k = {k}>}} : (i32, i32, f32) -> {sums}""")
    lines += [f"%d{n} = llvm.extractvalue %d[{n}] : {sums}" for n in places]
    lines += ["%flat = vector.from_elements %d0, %d1, %d2, %d3 : vector<4xf32>"]
    lines += [f"{result} = vector.shape_cast %flat : vector<4xf32> to vector<2x2xf32>"]
    return "\n".join(lines)


def lowered(kernels, *passes):
    text = f"gpu.module @kernels {{ {''.join(kernels)} }}"
    text = tool("new", "mlir-opt", "--mlir-print-local-scope", *passes, input=text.encode())
    return text[text.index("gpu.func") : text.rindex("}", 0, text.rindex("}"))]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    script = tmp_path_factory.mktemp("script") / "to_mma.mlir"
    script.write_text(TO_MMA)
    transformed = lowered(
        [matmul_kernel(*form) for form in BY_TRANSFORM],
        f"--transform-preload-library=transform-library-paths={script}",
        "--transform-interpreter",
    )
    contracted = lowered(
        [contract_kernel(*form, flag) for form in BY_CONTRACT for flag in (False, True)],
        *("--convert-vector-to-gpu=use-nvgpu", "--convert-linalg-to-loops", "--canonicalize"),
    )
    assert "linalg.matmul" not in transformed
    assert "vector.contract" not in contracted
    as_tf32 = r"(mmaShape = \[16, 8, \d\])(?=\} : \(vector<\dx1xf32)"
    kernels = transformed + re.sub(as_tf32, r"\1, tf32Enabled", contracted) + COPIES
    for kernel in re.findall(r"gpu.func @contract_f16_f32.*?gpu.return\s*}", contracted, re.DOTALL):
        kernels += re.sub(MMA, in_bf16, kernel.replace("@contract_f16", "@contract_bf16"))
    built = build(f"gpu.module @kernels {{ {kernels} }}", tmp_path_factory)
    for form in ("x1", "x2", "x4", "x1.trans", "x2.trans"):
        assert f"ldmatrix.sync.aligned.m8n8.{form}.shared.b16" in built.ptx
    return built


@pytest.fixture(scope="module", params=["together", "shuffle:1", "watched"])
def cuda(built, request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    watched = request.param == "watched"
    settings = {"counts": folder / "counts.json"} if watched else {"order": request.param}
    with built.open(folder, **settings) as driver:
        yield driver


def stored(numbers, type):
    if type == "bf16":
        return (numbers.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
    return np.ascontiguousarray(numbers, {"f16": np.float16, "f32": np.float32}[type])


def assert_multiplies(cuda, kernel, inputs, sums, k, b_is_transposed=False):
    """Small integers make every type exact."""
    random = np.random.default_rng(k)
    a, b, c = (random.integers(-9, 10, shape) for shape in [(16, k), (k, 8), (16, 8)])
    given = stored(a, inputs), stored(b.T if b_is_transposed else b, inputs), stored(c, sums)
    np.testing.assert_array_equal(cuda.run(kernel, *given, block=32)[2], a @ b + c)


@pytest.mark.parametrize(("inputs", "sums", "k"), BY_TRANSFORM)
def test_the_layouts_of_rewrite_matmul_as_mma_sync(cuda, inputs, sums, k):
    assert_multiplies(cuda, f"matmul_{inputs}_{sums}_{k}", inputs, sums, k)


@pytest.mark.parametrize("b_is_transposed", [False, True])
@pytest.mark.parametrize(
    ("inputs", "sums", "k"), [*BY_CONTRACT, ("bf16", "f32", 8), ("bf16", "f32", 16)]
)
def test_the_layouts_of_convert_vector_to_gpu(cuda, inputs, sums, k, b_is_transposed):
    kernel = f"contract_{inputs}_{sums}_{k}_{b_is_transposed}"
    assert_multiplies(cuda, kernel, inputs, sums, k, b_is_transposed)


def test_tf32_keeps_ten_bits(cuda):
    a = np.full((16, 4), 1 + 2**-10 + 2**-11, np.float32)
    ones, zeros = np.ones((4, 8), np.float32), np.zeros((16, 8), np.float32)
    assert (cuda.run("matmul_f32_f32_4", a, ones, zeros, block=32)[2] == 4 + 2**-8).all()
    given = [1 + 2**-11, -1 - 2**-11, 1 + 2**-12, np.inf, np.nan]
    (rounded,) = cuda.run("to_tf32", np.resize(np.float32(given), 32), block=32)
    np.testing.assert_array_equal(rounded[:5], [1 + 2**-10, -1 - 2**-10, 1, np.inf, np.nan])


@pytest.mark.parametrize("elements", [4, 1, 0])
def test_a_copy_arrives_with_the_wait_for_its_group(cuda, elements):
    data = np.arange(1, 257, dtype=np.float32)
    filled = np.where(np.arange(128) % 4 < elements, data[:128], 0)
    for waits_for_both, second in [(True, data[128:]), (False, np.full(128, np.nan))]:
        _, out = cuda.run("copy", data, 0 * data, elements, np.bool_(waits_for_both), block=32)
        np.testing.assert_array_equal(out, [*filled, *second])


def test_a_part_of_a_warp_cannot_multiply(built, tmp_path):
    arrays = [np.zeros(128, np.float32)] * 3
    with built.open(tmp_path) as cuda, fails(cuda, "ILLEGAL_INSTRUCTION", "all 32 lanes"):
        cuda.run("matmul_f32_f32_4", *arrays, block=16)


def test_ldmatrix_and_copies_are_counted(built, tmp_path):
    with built.open(tmp_path, counts=tmp_path / "counts.json") as cuda:
        assert_multiplies(cuda, "contract_f16_f32_16_False", "f16", "f32", 16)
        cuda.run("copy", *np.zeros((2, 256), np.float32), 1, np.True_, block=32)
    product, copy = json.loads((tmp_path / "counts.json").read_text())["kernels"].values()
    # Rows of 32 bytes put rows r and r + 4 of each of A's four matrices in the same banks.
    assert product["bank_conflicts"] == 4
    source = copy["arguments"][0]
    assert (source["reads"], source["traffic"]) == (32 * 4 + 32 * 16, 1024)
    assert (copy["shared_requests"], copy["bank_conflicts"]) == (4, 0)
