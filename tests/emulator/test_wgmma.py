"""wgmma in hand-written PTX: each form, and each mistake. test_triton.py has a compiler's."""

import json

import numpy as np
import pytest

from emulator_support import EVERY_SETTING, Built, emulator_for, fails
from support import tool

#: Where A and B lie in the tile that each kernel copies to shared memory.
A, B, TILE_BYTES = 0, 16384, 32768
#: The descriptor's code for each width of a swizzle atom.
SWIZZLES = {16: 0, 32: 3, 64: 2, 128: 1}
FENCE, COMMIT = "wgmma.fence.sync.aligned;", "wgmma.commit_group.sync.aligned;"
PUBLISH = "fence.proxy.async.shared::cta; bar.sync 0;"
OVERWRITE = f"st.shared.u32 [tile + {B}], 12345;"
#: It changes nothing, so only the check for races can see it.
REWRITE = f"setp.eq.u32 %more, %t, 0; @%more red.shared.add.u32 [tile + {B}], 0;"


def wait(groups=0):
    return f"wgmma.wait_group.sync.aligned {groups};"


def multiply(n=8, type="f16", sums="d", a="%a", options="1, 1, 1, 0, 0"):
    registers = ", ".join(f"%{sums}{i}" for i in range(n // 2))
    shape = f"m64n{n}k{8 if type == 'tf32' else 16}"
    name = f"wgmma.mma_async.sync.aligned.{shape}.f32.{type}.{type}"
    return f"{name} {{{registers}}}, {a}, %b, {options};"


def kernel(body, n=8, publish=PUBLISH):
    """%d and %e start as 1, and it stores %d. %x is the thread's 16 bytes at the tile's start."""
    start = "".join(f"mov.f32 %d{i}, 1.0; mov.f32 %e{i}, 1.0;" for i in range(n // 2))
    end = "".join(f"st.global.f32 [%to + {512 * i}], %d{i};" for i in range(n // 2))
    return f""".version 8.0
        .target sm_90a
        .address_size 64
        .extern .shared .align 1024 .b8 tile[];
        .visible .entry kernel(.param .u64 from, .param .u64 to, .param .u64 a, .param .u64 b) {{
          .shared .b32 before;
          .reg .f32 %d<128>, %e<128>; .reg .b32 %x<4>, %t; .reg .pred %more;
          .reg .b64 %from, %to, %a, %b, %at, %tile, %place, %pair;
          ld.param.u64 %from, [from]; ld.param.u64 %to, [to];
          ld.param.u64 %a, [a]; ld.param.u64 %b, [b];
          mov.u32 %t, %tid.x; st.shared.u32 [before], 0;
          mov.u64 %tile, tile; shr.u64 %at, %tile, 4; add.u64 %a, %a, %at; add.u64 %b, %b, %at;
          mul.wide.u32 %at, %t, 16; add.u64 %place, %from, %at;
          ld.global.v4.b32 {{%x0, %x1, %x2, %x3}}, [%place];
        copy: {{
            .reg .b64 %source;
            add.u64 %source, %from, %at; add.u64 %place, %tile, %at;
            cp.async.cg.shared.global [%place], [%source], 16;
          }}
          add.u64 %at, %at, 2048; setp.lt.u64 %more, %at, {TILE_BYTES}; @%more bra copy;
          cp.async.wait_all; {publish}
          {start} {body}
          mad.wide.u32 %to, %t, 4, %to; {end}
        }}"""


def stored(numbers, type):
    if type == "bf16":
        return (numbers.astype("f4").view("u4") >> 16).astype("u2")
    return numbers.astype("f2" if type == "f16" else "f4")


def place(tile, start, matrix, width=16, transposes=False, base=0):
    """Stores a matrix of lines by K in atoms of 8 rows, and returns its descriptor."""
    rows = np.ascontiguousarray(matrix.T if transposes else matrix).view("u1")
    row, byte = np.indices(rows.shape)
    down = 8 * width
    across = down * (len(rows) // 8)
    address = start + row // 8 * down + row % 8 * width + byte // width * across + byte % width
    tile[address ^ ((address // 128 - base) % (width // 16) * 16)] = rows
    leading, stride = (down, across) if transposes and width == 16 else (across, down)
    fields = start >> 4 | leading >> 4 << 16 | stride >> 4 << 32
    return fields | base << 49 | SWIZZLES[width] << 62


def run(cuda, text, tile, descriptors, n=8, threads=128):
    function = cuda.get(
        "cuModuleGetFunction", cuda.get("cuModuleLoadData", text.encode()), b"kernel"
    )
    arguments = tile, np.zeros(64 * n, "f4"), *map(np.uint64, descriptors)
    sums = cuda.run(function, *arguments, block=threads, shared=TILE_BYTES)[1]
    # A register is (j, h, e) and a thread (w, g, t), for row (w, h, g) and column (j, t, e).
    return sums.reshape(n // 8, 2, 2, 4, 8, 4).transpose(3, 1, 4, 0, 5, 2).reshape(64, n)


def factors(n=8, k=16):
    random = np.random.default_rng(n)
    return random.integers(-9, 10, (64, k)), random.integers(-9, 10, (n, k))


def run_plain(cuda, body, publish=PUBLISH, threads=128, added_to_b=0):
    """With factors whose product is PRODUCT."""
    tile, (a, b) = np.zeros(TILE_BYTES, "u1"), factors()
    descriptors = place(tile, A, a.astype("f2")), place(tile, B, b.astype("f2")) + added_to_b
    return run(cuda, kernel(body, publish=publish), tile, descriptors, threads=threads)


PRODUCT = factors()[0] @ factors()[1].T
ISSUE = FENCE + multiply() + COMMIT


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return Built(emulator_for("sm_90a", tmp_path_factory.getbasetemp()), [])


@pytest.fixture(scope="module", params=[*EVERY_SETTING, {"order": "forward"}], ids=str)
def cuda(built, request, tmp_path_factory):
    with built.open(tmp_path_factory.mktemp("run"), **request.param) as driver:
        yield driver


@pytest.mark.parametrize("width", SWIZZLES)
@pytest.mark.parametrize(
    ("type", "n", "transposes"),
    [("f16", 256, (0, 1)), ("bf16", 72, (1, 0)), ("tf32", 24, ())],
    ids=str,
)
def test_every_layout(cuda, type, n, transposes, width):
    tile, (a, b) = np.zeros(TILE_BYTES, "u1"), factors(n, 16 if transposes else 8)
    descriptors = [
        place(tile, start, stored(matrix, type), width, flag)
        for start, matrix, flag in zip((A, B), (a, b), transposes or (0, 0), strict=True)
    ]
    body = FENCE + multiply(n, type, options=", ".join(map(str, (1, 1, 1, *transposes))))
    found = run(cuda, kernel(body + COMMIT + wait(), n), tile, descriptors, n)
    np.testing.assert_array_equal(found, a @ b.T + 1)


@pytest.mark.parametrize("base", [0, 3])
def test_a_start_inside_an_atom(cuda, base):
    tile, (a, b) = np.zeros(TILE_BYTES, "u1"), factors(16, 64)
    descriptors = [
        place(tile, start + 128 * base, matrix.astype("f2"), 128, base=base)
        for start, matrix in [(A, a), (B, b)]
    ]
    body = FENCE + (multiply(16) + "add.u64 %a, %a, 2; add.u64 %b, %b, 2;") * 4 + COMMIT + wait()
    np.testing.assert_array_equal(run(cuda, kernel(body, 16), tile, descriptors, 16), a @ b.T + 1)


@pytest.mark.parametrize(("type", "k", "options"), [("bf16", 16, ", 1"), ("tf32", 8, "")])
def test_a_in_registers(cuda, type, k, options):
    tile, (a, b) = np.zeros(TILE_BYTES, "u1"), factors(8, k)
    exact = a * (1 + 2**-11) if type == "tf32" else a  # the bits past tf32's are dropped
    words = stored(exact, type).view("u4").reshape(4, 2, 8, 2, 4).transpose(0, 2, 4, 3, 1)
    tile[:2048] = words.ravel().view("u1")
    descriptor = place(tile, B, stored(b, type), transposes=bool(options))
    body = FENCE + multiply(8, type, a="{%x0, %x1, %x2, %x3}", options="1, 1, 1" + options)
    found = run(cuda, kernel(body + COMMIT + wait()), tile, (0, descriptor))
    np.testing.assert_array_equal(found, a @ b.T + 1)


@pytest.mark.parametrize(
    ("scales", "sign", "kept"), [("0, -1, 1", -1, 0), ("p, 1, -1", -1, 1), ("q, -1, -1", 1, 0)]
)
def test_scales(cuda, scales, sign, kept):
    block = f"{{ .reg .pred p, q; setp.eq.b32 p|q, 0, 0; {multiply(options=f'{scales}, 0, 0')} }}"
    found = run_plain(cuda, FENCE + block + COMMIT + wait())
    np.testing.assert_array_equal(found, sign * PRODUCT + kept)


def test_sums_in_flight_may_be_moved_and_added_to(cuda):
    there = "".join(f"mov.f32 %e{i}, %d{i};" for i in range(4))
    back = "mov.b64 %pair, {%e0, %e1}; mov.f32 %d2, %e2; mov.f32 %d3, %e3;"
    body = ISSUE + there + multiply(sums="e") + COMMIT + wait(1) + back + wait()
    body += "mov.b64 {%d0, %d1}, %pair;"
    np.testing.assert_array_equal(run_plain(cuda, body), 2 * PRODUCT + 1)


def test_ptxas_takes_these_kernels(tmp_path):
    (tmp_path / "kernel.ptx").write_text(kernel(ISSUE + wait()))
    tool("cuda", "ptxas", "-arch=sm_90a", tmp_path / "kernel.ptx", "-o", tmp_path / "cubin")


@pytest.mark.parametrize(
    "body",
    [
        ISSUE,
        ISSUE + wait(1),
        FENCE + multiply() + wait(),
        ISSUE + ISSUE + wait(1),
        ISSUE + "".join(f"add.f32 %d{i}, %d{i}, 0.0;" for i in range(4)) + wait(),
    ],
    ids=["no wait", "too few", "no commit", "chained", "read"],
)
def test_sums_are_nan_until_the_wait_for_their_group(cuda, body):
    assert np.isnan(run_plain(cuda, body)).all()


def test_a_wait_completes_the_older_groups(cuda):
    found = run_plain(cuda, ISSUE + multiply(sums="e") + COMMIT + wait(1))
    np.testing.assert_array_equal(found, PRODUCT + 1)


@pytest.mark.parametrize(
    ("body", "options", "error", "message"),
    [
        (ISSUE + OVERWRITE + wait(), {}, "LAUNCH_FAILED", "missing wait: .* byte 17408"),
        (multiply(), {}, "ILLEGAL_INSTRUCTION", "needs a wgmma.fence"),
        (ISSUE, {"threads": 96}, "ILLEGAL_INSTRUCTION", "all 128 threads"),
        (ISSUE, {"added_to_b": 4096}, "ILLEGAL_ADDRESS", "by wgmma at byte"),
        ("cvt.u64.u32 %b, %t;" + ISSUE, {}, "ILLEGAL_INSTRUCTION", "same matrix descriptor"),
        (multiply(type="e4m3"), {}, "NOT_SUPPORTED", "does not have .*f32.e4m3.e4m3'"),
        (multiply(12), {}, "NOT_SUPPORTED", "does not have .*m64n12k16"),
        (multiply(options="1, 2, 1, 0, 0"), {}, "NOT_SUPPORTED", "out of range"),
    ],
    ids=lambda value: value if isinstance(value, str) and ";" not in value else "",
)
def test_mistakes(built, tmp_path, body, options, error, message):
    with built.open(tmp_path) as cuda, fails(cuda, error, message):
        run_plain(cuda, body, **options)


@pytest.mark.parametrize(
    ("publish", "after", "message"),
    [
        ("bar.sync 0;", wait(), "missing fence.proxy.async"),
        ("fence.proxy.async.global; bar.sync 0;", wait(), "missing fence.proxy.async"),
        (f"fence.proxy.async; {OVERWRITE} bar.sync 0;", wait(), "missing fence.proxy.async"),
        ("fence.proxy.async;", wait(), "missing barrier"),
        (PUBLISH, f"bar.sync 0; {wait()} {REWRITE}", "missing barrier"),
    ],
    ids=["no fence", "global fence", "early fence", "no barrier", "early barrier"],
)
def test_mistakes_that_a_counted_run_finds(built, tmp_path, publish, after, message):
    counted = built.open(tmp_path, counts=tmp_path / "counts.json")
    with counted as cuda, fails(cuda, "LAUNCH_FAILED", message):
        run_plain(cuda, ISSUE + after, publish)


def test_a_counted_run(built, tmp_path):
    with built.open(tmp_path, counts=tmp_path / "counts.json") as cuda:
        found = run_plain(cuda, ISSUE + wait(), "bar.sync 0; fence.proxy.async;")
    np.testing.assert_array_equal(found, PRODUCT + 1)
    counts = json.loads((tmp_path / "counts.json").read_text())["kernels"]["kernel"]
    assert counts["tensor_multiply_adds"] == 64 * 8 * 16


def test_an_operand_must_stay_in_its_array(built, tmp_path):
    counted = built.open(tmp_path, counts=tmp_path / "counts.json")
    with counted as cuda, fails(cuda, "ILLEGAL_ADDRESS", "of a shared array, which has 4 "):
        run_plain(cuda, ISSUE, added_to_b=-(B + 1024) // 16)
