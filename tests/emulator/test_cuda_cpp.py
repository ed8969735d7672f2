"""Kernels that NVIDIA's compiler has made of CUDA C++ give the right numbers."""

import ctypes
import functools
import os
from pathlib import Path

import numpy as np
import pytest

from emulator_support import EVERY_SETTING, Built, emulator_for, fails
from scons_mlir.toolchain import Toolchains

COMPILERS = Path(__file__).parent / "compilers"
#: A later chip has instructions for what an earlier one does in several, and -G keeps every call.
BUILDS = [("sm_80", "", settings) for settings in EVERY_SETTING]
BUILDS += [("sm_120", "", {}), ("sm_80", "-G", {})]


@functools.cache
def compile_to_ptx(chip, flags):
    source = (COMPILERS / "kernels.cu").read_bytes()
    root = Toolchains.for_project(COMPILERS)["nvrtc"].install() / "targets/x86_64-linux"
    ctypes.CDLL(str(next(root.glob("lib/libnvrtc-builtins.so.*"))))
    nvrtc, program = ctypes.CDLL(str(root / "lib/libnvrtc.so.12")), ctypes.c_void_p()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source, b"kernels.cu", 0, None, None)
    words = [
        f"-arch={chip.replace('sm', 'compute')}",
        f"-I{root / 'include'}",
        "--device-int128",
        *flags.split(),
    ]
    options = (ctypes.c_char_p * len(words))(*map(str.encode, words))

    def text(what):
        size = ctypes.c_size_t()
        getattr(nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        getattr(nvrtc, f"nvrtcGet{what}")(program, buffer)
        return buffer.value

    assert nvrtc.nvrtcCompileProgram(program, len(words), options) == 0, text("ProgramLog").decode()
    return text("PTX")


@pytest.fixture(scope="module", params=BUILDS, ids=str)
def cuda(request, tmp_path_factory):
    chip, flags, settings = request.param
    ptx = compile_to_ptx(chip, flags)
    built = Built(emulator_for(chip, tmp_path_factory.getbasetemp()), [ptx])
    with built.open(tmp_path_factory.mktemp("run"), **settings) as driver:
        yield driver


@pytest.fixture
def random():
    return np.random.default_rng(0)


def test_a_sum_with_shuffles_and_atomics(cuda, random):
    x = random.integers(-99, 99, 10001).astype("f4")
    assert cuda.run("sum", x, np.zeros(1, "f4"), np.int32(len(x)), grid=7, block=192)[1] == x.sum()


def test_a_scan_in_dynamic_shared_memory(cuda, random):
    x = random.integers(-(2**50), 2**50, (3, 256))
    np.testing.assert_array_equal(cuda.run("scan", x, grid=3, block=256, shared=64)[0], x.cumsum(1))


def test_a_histogram(cuda, random):
    bytes = random.integers(0, 256, 5 * 1024, "u1")
    _, counts = cuda.run("histogram", bytes, np.zeros(256, "u4"), grid=5, block=256)
    np.testing.assert_array_equal(counts, np.bincount(bytes, minlength=256))


def test_a_transposition(cuda, random):
    x, sizes = random.standard_normal((37, 50)), (np.int32(37), np.int32(50))
    _, out = cuda.run("transpose", x, np.zeros((50, 37)), *sizes, grid=(4, 3), block=(16, 16))
    np.testing.assert_array_equal(out, x.T)


def test_a_sort(cuda, random):
    keys = random.integers(-(2**15), 2**15, 256, "i2")
    np.testing.assert_array_equal(cuda.run("bitonicSort", keys, block=256)[0], np.sort(keys))


def test_a_compaction_by_ballot(cuda, random):
    x = random.integers(0, 1000, 384, "i4")
    _, kept, (count,) = cuda.run("compact", x, 0 * x, np.zeros(1, "i4"), grid=3, block=128)
    assert sorted(kept[:count]) == sorted(x[x % 3 == 0])


def test_matches_and_barriers_that_count(cuda, random):
    keys = np.array([*random.choice([2, -2, 2 + 2**40], 32), *[5] * 32])
    _, found = cuda.run("groups", keys, np.zeros((64, 4), "i4"), block=64)
    for thread, key in enumerate(keys):
        assert list(found[thread]) == [
            sum(np.flatnonzero(keys == key)),
            sum(keys > 0),
            1,
            thread >= 32,
        ]


def test_a_spin_lock(cuda):
    _, total = cuda.run("locked", np.zeros(1, "i4"), np.zeros(1, "i4"), grid=2, block=64)
    assert total == sum(range(128))


def test_a_producer_and_a_consumer(cuda):
    (sums,) = cuda.run("pipeline", np.zeros(32, "i4"), np.int32(10), block=64)
    np.testing.assert_array_equal(sums, 45 * np.arange(32))


def test_ldmatrix_and_mma(cuda, random):
    a, b = (random.integers(-9, 9, (rows, 48)) for rows in (16, 8))
    arrays = a.astype("f2"), b.astype("f2"), np.zeros((16, 8), "f4")
    np.testing.assert_array_equal(
        cuda.run("multiplyTiles", *arrays, np.int32(48), block=32)[2], a @ b.T
    )


@pytest.mark.parametrize(
    ("name", "factors", "sums", "m", "n"),
    [
        ("f16", "f2", "f4", 16, 16),
        ("f16_sums", "f2", "f2", 8, 32),
        ("bf16", "f4", "f4", 32, 8),
        ("tf32", "f4", "f4", 16, 16),
        ("s8", "i1", "i4", 16, 16),
        ("f64", "f8", "f8", 8, 8),
    ],
)
def test_wmma(cuda, random, name, factors, sums, m, n):
    a, b, c = (random.integers(-4, 5, shape) for shape in [(m, 32), (n, 32), (m, n)])
    stored = [x.astype(factors) for x in (a, b)]
    if name == "bf16":
        stored = [(x.view("u4") >> 16).astype("u2") for x in stored]
    *_, found = cuda.run(f"wmma_{name}", *stored, c.astype(sums), np.int32(32), block=32)
    np.testing.assert_array_equal(found, 2 * (a @ b.T + c))


def test_pairs_of_halves(cuda, random):
    x = (random.integers(-64, 64, (33, 2)) / 8).astype("f2")
    _, out, total = cuda.run("halves", x, x[:32], np.zeros(1, "f2"), block=32)
    a, b = x[:-1].astype(float), x[1:].astype(float)
    np.testing.assert_array_equal(out, (a * b + np.maximum(a, -b)).astype("f2") * (a > b))
    assert total == abs(a[:, 0]).sum()


def toward(exact, direction, dtype=np.float32):
    nearest = exact.astype(dtype)
    is_beyond = (nearest - exact) * np.sign(direction - exact) < 0
    return np.where(is_beyond, np.nextafter(nearest, dtype(direction)), nearest)


def test_directed_roundings(cuda, random):
    x, n = random.normal(0, 300, 65).astype("f4"), random.integers(-(2**62), 2**62, 64)
    *_, out, small = cuda.run(
        "roundings", x, n, np.zeros((9, 64), "f4"), np.zeros(64, "u1"), block=64
    )
    a, b = x[:-1].astype(np.longdouble), x[1:].astype(np.longdouble)
    expected = [toward(a + b, -np.inf), toward(a * b, np.inf), toward(a / b, 0)]
    expected += [toward(np.sqrt(abs(a)), np.inf), toward(n.astype(np.longdouble), -np.inf)]
    expected += [toward(a * b, np.inf), toward(a, 0, np.float16)]
    expected += [(x[:-1].view("u4") & 0xFFFF0000).view("f4"), np.floor(a)]
    np.testing.assert_array_equal(out, expected)
    codes = np.arange(127)
    e4m3 = np.where(codes < 8, codes / 2**9, (8 + codes % 8) * 2.0 ** (codes // 8 - 10))
    np.testing.assert_array_equal(small, abs(abs(a[:, None]) - e4m3).argmin(1) + 128 * (a < 0))


def test_bits_and_wide_integers(cuda, random):
    x = random.integers(0, 2**32, 33, "u4")
    _, out = cuda.run("words", x, np.zeros((8, 32), "u8"), block=32)
    for lane in range(32):
        (a, b), bytes = map(int, x[lane : lane + 2]), x[lane : lane + 2].view("i1")
        wide, (signed_a, signed_b) = a << 32 | b, map(int, bytes.view("i4"))
        assert list(out[:, lane]) == [
            int(f"{a:032b}"[::-1], 2),
            bytes[[3, 7, 1, 5]].view("u4")[0],
            (b << 32 | a) >> 7 & 0xFFFFFFFF,
            (int(bytes[:4].astype(int) @ bytes[4:]) + 1) % 2**32,
            a * b >> 32,
            (abs(signed_a - signed_b) + 5) % 2**32,
            wide // (b | 1),
            (wide * wide + wide) >> 64,
        ]


def test_recursion_and_calls_through_a_table(cuda):
    results = cuda.upload(np.zeros(40, "i4"))
    problem = np.array((results, 2, 3.0), np.dtype("u8, i1, f8", align=True))
    cuda.launch("calls", problem, block=40)

    def fibonacci(n):
        return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

    functions = [
        fibonacci,
        lambda n: [[1, 2, 0], [4, 5, 6]][n % 2][n % 3],
        lambda n: str(n * 987654).count(str(n % 10)),
    ]
    expected = [3 * functions[n % 3](n // 3 + 2) for n in range(40)]
    assert list(cuda.download(results, 40, np.int32)) == expected


def test_a_lock_in_shared_memory(cuda):
    _, total = cuda.run("lockedInShared", np.array([10, 20, 30], "i4"), np.zeros(1, "i4"), block=66)
    assert total == 11 * (60 + 15)


def test_a_spin_on_a_later_warps_store_and_the_sign_of_a_nan(cuda):
    flag, signs = cuda.run("spin", np.zeros(1, "i4"), np.zeros(64, "f4"), block=64)
    assert (flag, set(signs)) == (3, {1})


@pytest.mark.parametrize(
    ("kernel", "error", "cause"),
    [
        ("countTooEarly", "LAUNCH_FAILED", "missing barrier"),
        ("waitTooLate", "LAUNCH_FAILED", "missing barrier"),
        ("readTooFar", "ILLEGAL_ADDRESS", "offset 64 of a shared array"),
    ],
)
def test_a_counted_run_finds_mistakes(tmp_path_factory, tmp_path, kernel, error, cause):
    built = Built(
        emulator_for("sm_80", tmp_path_factory.getbasetemp()), [compile_to_ptx("sm_80", "")]
    )
    with built.open(tmp_path, counts=os.devnull) as cuda, fails(cuda, error, cause):
        cuda.run(kernel, np.arange(64, dtype=np.int32), block=64)


def test_printf(cuda):
    before = len(cuda.output())
    cuda.launch("greet", np.int32(2), block=32)
    assert sorted(cuda.output()[before:].splitlines()) == ["one: -1|b|0.5", "zero:  0|a|0.5"]
