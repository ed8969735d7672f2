"""Kernels give the right numbers on the emulator."""

import functools
import math
import operator
from pathlib import Path

import numpy as np
import pytest

from emulator_support import build

HERE = Path(__file__).parent
ALL_LANES = 0xFFFFFFFF
POISON = 0xFFFFFFFF
SHUFFLES = ["up", "down", "bfly", "idx"]
RELATIONS = ["eq", "lt", "le", "gt", "ge"]


def signed(word):
    return word - (word >> 31 << 32)


#: What each gives for the words of a group's lanes, by lane.
COLLECTIVES = {
    "add": lambda words: sum(words.values()) % 2**32,
    "and": lambda words: functools.reduce(operator.and_, words.values()),
    "or": lambda words: functools.reduce(operator.or_, words.values()),
    "xor": lambda words: functools.reduce(operator.xor, words.values()),
    "min": lambda words: min(words.values(), key=signed),
    "max": lambda words: max(words.values(), key=signed),
    "umin": lambda words: min(words.values()),
    "umax": lambda words: max(words.values()),
    "ballot": lambda words: sum((word & 1) << lane for lane, word in words.items()),
    "any": lambda words: any(word & 1 for word in words.values()),
    "all": lambda words: all(word & 1 for word in words.values()),
    "uni": lambda words: len({word & 1 for word in words.values()}) == 1,
}

SAME_IN_NUMPY = (
    "cbrt ceil cos cosh exp exp2 expm1 floor log log10 log1p log2 sin sinh sqrt tan tanh"
)
#: For each op, as MLIR writes it, what it gives for x and y.
MATH = {
    **{f"math.{name} %x": lambda x, y, f=name: getattr(np, f)(x) for name in SAME_IN_NUMPY.split()},
    **{
        f"math.a{name} %x": lambda x, y, f=name: getattr(np, f"arc{f}")(x)
        for name in ("cos", "cosh", "sin", "sinh", "tan", "tanh")
    },
    **{
        f"math.{name} %x fastmath<afn>": lambda x, y, f=name: getattr(np, f)(x)
        for name in ("cos", "exp", "log", "log10", "log2", "sin", "tan")
    },
    "math.absf %x": lambda x, y: abs(x),
    "math.erf %x": lambda x, y: np.array([math.erf(n) for n in x]),
    "math.erfc %x": lambda x, y: np.array([math.erfc(n) for n in x]),
    "math.round %x": lambda x, y: np.trunc(x + np.copysign(0.5, x)),
    "math.roundeven %x": lambda x, y: np.rint(x),
    "math.rsqrt %x": lambda x, y: 1 / np.sqrt(x),
    "math.atan2 %x, %y": np.arctan2,
    "math.copysign %x, %y": np.copysign,
    "math.powf %x, %y": np.power,
    "math.powf %x, %y fastmath<afn>": np.power,
    "math.fma %x, %y, %x": lambda x, y: x * y + x,
    "math.fpowi %x, %power": lambda x, y: x**-3,
    "math.isfinite %x": lambda x, y: np.isfinite(x),
    "math.isinf %x": lambda x, y: np.isinf(x),
    "math.isnan %x": lambda x, y: np.isnan(x),
    "arith.maxnumf %x, %y": np.fmax,
    "arith.minnumf %x, %y": np.fmin,
    "arith.remf %x, %y": np.fmod,
}


def lane_kernel(name, body):
    """Turns a lane's %word into %new. A lane whose mask is 0 exits instead."""
    return f"""
  gpu.func @{name}(%words: !integers, %masks: !integers, %flags: !integers,
                   %b: i32, %c: i32) kernel {{
    %thread = gpu.global_id x
    %word = memref.load %words[%thread] : !integers
    %mask = memref.load %masks[%thread] : !integers
    %none = arith.constant 0 : i32
    %stays = arith.cmpi ne, %mask, %none : i32
    scf.if %stays {{
      {body}
      memref.store %new, %words[%thread] : !integers
    }}
    gpu.return
  }}"""


def shuffle_kernel(mode, type, has_predicate):
    shuffle = f"nvvm.shfl.sync {mode} %mask, %given, %b, %c"
    pair = f"!llvm.struct<({type}, i1)>"
    with_predicate = f"""
      %pair = {shuffle} {{return_value_and_is_valid}} : {type} -> {pair}
      %taken = llvm.extractvalue %pair[0] : {pair}
      %in_range = llvm.extractvalue %pair[1] : {pair}
      %flag = arith.extui %in_range : i1 to i32
      memref.store %flag, %flags[%thread] : !integers"""
    body = f"""
      %given = arith.bitcast %word : i32 to {type}
      {with_predicate if has_predicate else f"%taken = {shuffle} : {type} -> {type}"}
      %new = arith.bitcast %taken : {type} to i32"""
    return lane_kernel(f"{mode}_{type}_{has_predicate}", body)


def collective_kernel(name):
    vote = f"%odd = arith.trunci %word : i32 to i1\n%vote = nvvm.vote.sync {name} %mask, %odd"
    if name == "ballot":
        return lane_kernel("warp_ballot", f"{vote.replace('%vote', '%new')} -> i32")
    if name in ("any", "all", "uni"):
        return lane_kernel(f"warp_{name}", f"{vote} -> i1\n%new = arith.extui %vote : i1 to i32")
    return lane_kernel(f"warp_{name}", f"%new = nvvm.redux.sync {name} %word, %mask : i32 -> i32")


def math_kernel(type):
    row, table = f"memref<32x{type}>", f"memref<{len(MATH)}x32x{type}>"
    lines = [f"gpu.func @math_{type}(%xs: {row}, %ys: {row}, %out: {table}, %power: i32) kernel {{"]
    lines += ["%i = gpu.thread_id x", *(f"%{v} = memref.load %{v}s[%i] : {row}" for v in "xy")]
    for n, op in enumerate(MATH):
        if op.startswith("math.is"):
            lines += [f"%is{n} = {op} : {type}", f"%v{n} = arith.uitofp %is{n} : i1 to {type}"]
        else:
            lines += [f"%v{n} = {op} : {type}" + (", i32" if "%power" in op else "")]
        lines += [f"%c{n} = arith.constant {n} : index"]
        lines += [f"memref.store %v{n}, %out[%c{n}, %i] : {table}"]
    return "\n".join([*lines, "gpu.return }"])


@pytest.fixture(scope="module")
def cuda(tmp_path_factory):
    generated = [
        *(shuffle_kernel(m, t, p) for m in SHUFFLES for t in ("i32", "f32") for p in (False, True)),
        *map(collective_kernel, COLLECTIVES),
        *(
            lane_kernel(f"lanes_{name}", f"%new = nvvm.read.ptx.sreg.lanemask.{name} : i32")
            for name in RELATIONS
        ),
        *map(math_kernel, ["f32", "f64"]),
    ]
    source = (HERE / "kernels.mlir").read_text()
    built = build(source.replace("// generated", "\n".join(generated)), tmp_path_factory)
    with built.open(tmp_path_factory.mktemp("run")) as driver:
        yield driver


@pytest.fixture
def random():
    return np.random.default_rng(0)


def run_lanes(cuda, kernel, words, masks, b=0, c=0):
    masks = np.resize(np.array(masks, np.uint32), len(words))
    scalars = np.uint32(b), np.uint32(c)
    new, _, flags = cuda.run(kernel, words, masks, np.zeros_like(words), *scalars, block=len(words))
    return new, flags


def test_threads_know_their_place(cuda):
    indices = np.indices((2, 3, 7, 3, 4, 5)).reshape(6, -1)
    lanes = np.arange(indices.shape[1]) % 60 % 32
    (out,) = cuda.run("indices", np.zeros(len(lanes), np.int32), grid=(7, 3, 2), block=(5, 4, 3))
    np.testing.assert_array_equal(out, 10 ** np.arange(7, 1, -1) @ indices + lanes)


def test_a_warp_for_each_row(cuda, random):
    rows, columns = 1001, 576
    bits = (random.standard_normal((rows, columns), np.float32).view(np.uint32) >> 16).astype("u2")
    vector = random.standard_normal(columns, np.float32)
    out = np.zeros(rows + 3, np.float32)
    *_, out = cuda.run("matvec", bits, vector, out, rows, columns, grid=251, block=128)
    matrix = (bits.astype(np.uint32) << 16).view(np.float32)
    np.testing.assert_allclose(out, [*matrix @ vector, 0, 0, 0], atol=1e-4)


@pytest.mark.parametrize("threads", [1024, 1, 33, 32, 100])
def test_upstreams_block_reduction(cuda, random, threads):
    data = random.integers(-99, 99, (40, threads)).astype(np.float32)
    (sums,) = cuda.run("block_sum", data, grid=40, block=threads)
    np.testing.assert_array_equal(sums, np.repeat(data.sum(1, keepdims=True), threads, 1))


@pytest.mark.parametrize("count", [256, 70])
def test_shared_memory_and_a_barrier_that_exited_threads_miss(cuda, random, count):
    data = random.standard_normal((2, 500, 256), np.float32)
    out = cuda.run("reverse", *data, count, grid=500, block=256, shared=1024)
    data[..., :count] = data[..., :count][..., ::-1]
    np.testing.assert_array_equal(out, data)


def test_barriers_that_count_threads(cuda):
    (out,) = cuda.run("swap_warps", np.arange(256, dtype=np.float32), block=256)
    np.testing.assert_array_equal(out, np.arange(256) ^ 32)


def test_local_and_heap_memory_belong_to_one_thread(cuda):
    data = np.arange(1, 101, dtype=np.float32)
    (out,) = cuda.run("keep", data, 19999, block=100)
    np.testing.assert_allclose(out, data + 1 / data, rtol=1e-6)


def test_fresh_memory_is_poison(cuda):
    assert np.isnan(cuda.download(cuda.get("cuMemAlloc_v2", 40000), 10000)).all()
    (shared,) = cuda.run("read_fresh_shared", np.ones(9 * 256, np.float32), grid=9, block=256)
    assert np.isnan(shared).all()


@pytest.mark.parametrize("has_predicate", [False, True])
@pytest.mark.parametrize("type", ["i32", "f32"])
@pytest.mark.parametrize("mode", SHUFFLES)
def test_shuffles(cuda, random, mode, type, has_predicate):
    """Expects what the CUDA guide says of __shfl_sync and its kin, for groups of `width` lanes."""
    words, thread = random.integers(0, 2**32, 64, np.uint32), np.arange(64)
    for width, b in [(32, 1), (32, 21), (8, 3), (8, 12), (2, 1)]:
        lane, first = thread % width, thread // width * width
        source, in_range = {
            "up": (thread - b, lane >= b),
            "down": (thread + b, lane + b < width),
            "bfly": (thread ^ b, thread ^ b < first + width),  # it may read an earlier group
            "idx": (first + b % width, lane >= 0),
        }[mode]
        packed = (32 - width) << 8 | (0 if mode == "up" else 31)
        new, flags = run_lanes(cuda, f"{mode}_{type}_{has_predicate}", words, ALL_LANES, b, packed)
        np.testing.assert_array_equal(new, words[np.where(in_range, source, thread)])
        np.testing.assert_array_equal(flags, in_range & has_predicate)


def test_a_shuffles_clamp(cuda):
    new, _ = run_lanes(cuda, "down_i32_False", np.arange(32, dtype=np.uint32), ALL_LANES, 2, 9)
    assert list(new) == [*range(2, 10), *range(8, 32)]


def test_a_lane_that_takes_no_part_in_a_shuffle_gives_poison(cuda):
    words = np.arange(32, dtype=np.uint32)
    halves = [0xFFFF] * 16 + [0xFFFF0000] * 15 + [0]
    new, _ = run_lanes(cuda, "down_i32_False", words, halves, 1, 31)
    assert list(new) == [*range(1, 16), POISON, *range(17, 31), POISON, 31]
    new, _ = run_lanes(cuda, "down_i32_False", words[:3], ALL_LANES, 1, 31)
    assert list(new) == [1, 2, POISON]


@pytest.mark.parametrize("name", COLLECTIVES)
def test_votes_and_reductions(cuda, random, name):
    words = random.integers(0, 2**32, 128, np.uint32)
    words[32:48] |= 0x80000001
    words[48:64] &= 0x7FFFFFFE
    masks = [ALL_LANES] * 32 + [0xFFFF] * 16 + [0xFFFF0000] * 16 + [0x55555555, 0xAAAAAAAA] * 16
    masks += [0, ALL_LANES, ALL_LANES, 0] * 8
    words[96:] |= 1
    expected = words.copy()
    for thread in np.flatnonzero(masks):
        warp = range(thread // 32 * 32, thread // 32 * 32 + 32)
        group = {t % 32: int(words[t]) for t in warp if masks[t] == masks[thread]}
        expected[thread] = COLLECTIVES[name](group)
    np.testing.assert_array_equal(run_lanes(cuda, f"warp_{name}", words, masks)[0], expected)


@pytest.mark.parametrize("relation", RELATIONS)
def test_lane_masks(cuda, relation):
    new, _ = run_lanes(cuda, f"lanes_{relation}", np.zeros(32, np.uint32), ALL_LANES)
    holds = getattr(operator, relation)
    assert list(new) == [sum(holds(n, lane) << n for n in range(32)) for lane in range(32)]


def test_atomics_happen_in_the_same_order_in_every_run(cuda, random):
    values = random.standard_normal(2000 * 128, np.float32)
    zeros = np.zeros(1, np.float32), np.zeros(1, np.int32), np.zeros(len(values), np.int32)
    _, total, _, tickets = cuda.run("atomics", values, *zeros, grid=2000, block=128)
    np.testing.assert_array_equal(tickets, np.arange(len(values)))
    assert total[0] == np.cumsum(values)[-1]


@pytest.mark.parametrize(("type", "dtype"), [("f32", np.float32), ("f64", np.float64)])
def test_libdevice(cuda, random, type, dtype):
    special = [0.5, 2.5, -1.5, 0, np.inf, -np.inf, np.nan]
    x = np.array([*special, *random.uniform(-2, 3, 25)], dtype)
    y = random.uniform(-2, 2, 32).astype(dtype)
    out = np.zeros((len(MATH), 32), dtype)
    *_, out = cuda.run(f"math_{type}", x, y, out, np.int32(-3), block=32)
    tolerance = 16 * np.finfo(dtype).eps
    for (op, reference), found in zip(MATH.items(), out, strict=True):
        with np.errstate(all="ignore"):
            expected = reference(x.astype(float), y.astype(float))
        if "powf" in op and "afn" in op:  # it is not meant for a negative base
            found, expected = found[x >= 0], expected[x >= 0]
        np.testing.assert_allclose(found, expected, rtol=tolerance, err_msg=op)


def test_narrow_floats_round_to_nearest_even(cuda, random):
    ties = [1 + 2**-8, 1 + 3 * 2**-8, 1 + 2**-11, 1 + 3 * 2**-11, 2**-25, 65520, 1e-40, np.inf]
    wide = np.array([*ties, *random.standard_normal(248)], np.float32)
    wider = wide.astype(np.float64) * (1 + 2**-40)  # rounding twice would lose the difference
    halves, bits = np.zeros(256, np.float16), wide.view(np.uint32)
    _, half, brain, _, half_of_wider = cuda.run(
        "narrow", wide, halves, halves.view(np.uint16), wider, halves, block=256
    )
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(half, wide.astype(np.float16))
        np.testing.assert_array_equal(half_of_wider, wider.astype(np.float16))
    np.testing.assert_array_equal(brain, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16)


def test_printf(cuda):
    before = len(cuda.output())
    cuda.launch("print", np.int32(-7), np.float16(1.5), 2**40, np.float64(1e-9), grid=300)
    expected = [f"{block}:   -7 1.50 {2**40} 1e-09 100%" for block in range(300)]
    assert cuda.output()[before:].splitlines() == expected
