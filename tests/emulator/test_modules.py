"""What the emulator loads, and how it names what it does not have."""

import numpy as np
import pytest

from emulator_support import Built, build, emulator_for, fails
from support import tool

COMPUTE_CAPABILITY = 75, 76


def module(name, number):
    """All of these have a kernel, a function and a constant of the same names."""
    return f"""
gpu.module @{name} {{
  memref.global "private" constant @table : memref<2xi32> = dense<[{number}, 0]>
  func.func @look_up(%index: index) -> i32 {{
    %table = memref.get_global @table : memref<2xi32>
    %value = memref.load %table[%index] : memref<2xi32>
    return %value : i32
  }}
  gpu.func @kernel(%out: memref<1xi32>) kernel {{
    %thread = gpu.thread_id x
    %value = func.call @look_up(%thread) : (index) -> i32
    memref.store %value, %out[%thread] : memref<1xi32>
    gpu.return
  }}
}}"""


def kernel(body, target="sm_80"):
    """It stores %r1."""
    return f"""// fatbinary drops the first line
        .version 8.0
        .target {target}
        .address_size 64
        .visible .entry kernel(.param .u64 out) {{
          .reg .b32 %r<9>; .reg .b64 %rd<9>; .reg .pred %p<9>;
          {body}
          ld.param.u64 %rd1, [out];
          st.global.u32 [%rd1], %r1;
        }}"""


@pytest.fixture
def cuda(tmp_path_factory, tmp_path):
    with Built(emulator_for("sm_90", tmp_path_factory.getbasetemp()), []).open(tmp_path) as driver:
        yield driver


def result_of(cuda, image):
    function = cuda.get("cuModuleGetFunction", cuda.get("cuModuleLoadData", image), b"kernel")
    return cuda.run(function, np.zeros(1, np.int32))[0][0]


def fatbin(folder, numbers, *options):
    """For each chip, PTX that gives a number."""
    images = []
    for chip, number in numbers.items():
        (folder / f"{chip}.ptx").write_text(kernel(f"mov.u32 %r1, {number};" * 50, f"sm_{chip}"))
        images.append(f"--image3=kind=ptx,sm={chip},file={folder}/{chip}.ptx")
    tool("cuda", "fatbinary", "-64", *images, *options, f"--create={folder}/fatbin")
    return (folder / "fatbin").read_bytes()


def test_modules_with_symbols_of_one_name_become_one(tmp_path_factory, tmp_path):
    numbers = [11, 22, 11, 33]
    source = "".join(module(f"m{position}", n) for position, n in enumerate(numbers))
    built = build(source, tmp_path_factory, chip="sm_90")
    assert len(built.fatbins) == 1
    with built.open(tmp_path) as cuda:
        found = [cuda.run(f"m{n}__kernel", np.zeros(1, np.int32))[0][0] for n in range(4)]
        assert found == numbers
        assert [cuda.get("cuDeviceGetAttribute", part, 0) for part in COMPUTE_CAPABILITY] == [9, 0]


def test_merged_names_are_new_and_fit_ptx(tmp_path_factory, tmp_path):
    source = module('"a.1"', 1) + module("b", 2) + module("c", 3).replace("@kernel", "@b__kernel")
    source += module("d", 4).replace("@kernel", '@"1 my-kernel"')
    with build(source, tmp_path_factory).open(tmp_path) as cuda:
        names = ["a_1__kernel", "b__kernel_", "b__kernel", "_1_my_kernel"]
        assert [cuda.run(name, np.zeros(1, np.int32))[0][0] for name in names] == [1, 2, 3, 4]


def test_a_load_may_be_wider_than_what_is_used_of_it(tmp_path_factory, tmp_path):
    built = Built(emulator_for("sm_90", tmp_path_factory.getbasetemp()), [])
    load = "ld.param.u64 %rd2, [out]; ld.global.v2.u32 {%r2, %r3}, [%rd2]; add.u32 %r1, 1, "
    with built.open(tmp_path, counts=tmp_path / "counts.json") as cuda:
        assert result_of(cuda, kernel(f"{load}%r2;").encode()) == 1
        with fails(cuda, "ILLEGAL_ADDRESS", "reads 8 bytes at offset 0 of argument 0, which has 4"):
            result_of(cuda, kernel(f"{load}%r3;").encode())


def test_a_model_with_no_kernel(tmp_path_factory, tmp_path):
    with build("module {}", tmp_path_factory).open(tmp_path) as cuda:
        assert list(cuda.download(cuda.upload(np.ones(2, np.float32)), 2)) == [1, 1]


@pytest.mark.parametrize(("mode", "flag"), [("none", 0), ("speed", 0x20), ("size", 0x80)])
def test_it_takes_the_latest_ptx_that_fits_however_it_is_packed(cuda, tmp_path, mode, flag):
    image = fatbin(tmp_path, {75: 1, 100: 2, 89: 3, 80: 4}, f"--compress-mode={mode}")
    assert image[16 + 41] == flag  # none, LZ4 and Zstandard are all tried
    assert result_of(cuda, image) == 3


def test_ptx_for_one_capability_runs_only_there(cuda, tmp_path, tmp_path_factory):
    image = fatbin(tmp_path, {90: 1, "90a": 2, 80: 3})
    assert result_of(cuda, image) == 2
    built = Built(emulator_for("sm_120", tmp_path_factory.getbasetemp()), [])
    with built.open(tmp_path_factory.mktemp("later")) as later:
        assert result_of(later, image) == 1
        with fails(later, "NO_BINARY_FOR_GPU", "for sm_90a, and this .* sm_120"):
            result_of(later, kernel("", "sm_90a").encode())
    with fails(cuda, "NOT_SUPPORTED", "only PTX with .target sm_90a may use 'wgmma'"):
        result_of(cuda, kernel("wgmma.fence.sync.aligned;", "sm_90").encode())


def test_what_it_cannot_load_is_refused(cuda, tmp_path):
    (tmp_path / "kernel.ptx").write_text(kernel(""))
    tool("cuda", "ptxas", "-arch=sm_90", tmp_path / "kernel.ptx", "-o", tmp_path / "cubin")
    damaged = bytearray(fatbin(tmp_path, {80: 1}))
    damaged[16 + 56] += 1
    for image, error, cause in [
        ((tmp_path / "cubin").read_bytes(), "NO_BINARY_FOR_GPU", "no PTX .*format=fatbin"),
        (fatbin(tmp_path, {100: 1}), "NO_BINARY_FOR_GPU", "no PTX for sm_90 or earlier"),
        (kernel("", "sm_100").encode(), "NO_BINARY_FOR_GPU", "for sm_100, and this .* sm_90"),
        (bytes(damaged), "INVALID_IMAGE", "damaged"),
        (b"BC\xc0\xde", "INVALID_PTX", "neither a fatbin nor PTX"),
        (kernel("mov.u32 %r1 5;").encode(), "INVALID_PTX", "line 7 of the PTX: .* at '5'"),
        (kernel("{" * 100_000).encode(), "INVALID_PTX", "levels of nesting"),
    ]:
        with fails(cuda, error, cause):
            cuda.get("cuModuleLoadData", image)


@pytest.mark.parametrize(
    ("statement", "name"),
    [
        ("mbarrier.inval.shared.b64 [%r2];", "mbarrier.inval.shared.b64"),
        ("tex.1d.v4.u32.s32 {%r1, %r2, %r3, %r4}, [%rd1, {%r5}];", "tex.1d.v4.u32.s32"),
        ("cvt.rs.f16x2.f32 %r1, %r2, %r3, %r4;", "cvt.rs.f16x2.f32"),
        ("fma.rn.oob.f16x2 %r1, %r2, %r3, %r4;", "fma.rn.oob.f16x2"),
        ("barrier.cluster.arrive;", "barrier.cluster.arrive"),
        ("mov.u32 %r1, %envreg3;", "%envreg3"),
    ],
)
def test_what_it_lacks_is_named(cuda, statement, name):
    with fails(cuda, "NOT_SUPPORTED", f"'kernel': .* does not have .* '{name}' .line 7 of the PTX"):
        result_of(cuda, kernel(statement).encode())


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("mov.u32 %r1, 2 + 3 * (0x10 >> 2) - 010 + 0b11;", 9),
        ("mov.f32 %r2, -2.5e1; cvt.rzi.s32.f32 %r1, %r2;", -25),
        ("mov.u32 %r1, 1; { .reg .b32 %r1; mov.u32 %r1, 2; } /* mov.u32 %r1, 3; */", 1),
        (
            "mov.u32 %r1, 1; { bra e; mov.u32 %r1, 2; e: } { bra e; e: add.u32 %r1, %r1, 4; }",
            5,
        ),
        (
            ".reg .v2 .b32 v; mov.v2.b32 v, {1, 2}; "
            "mov.v2.b32 v, {v.y, v.x}; sub.s32 %r1, v.x, v.y;",
            1,
        ),
        ("setp.eq.u32 %p1, 0, 0; @%p1 setp.eq.u32 %p1|%p2, 0, 1; selp.u32 %r1, 7, 8, %p2;", 7),
        ("mov.u32 %r1, 1; t: .branchtargets a, b; brx.idx %r1, t; a: mov.u32 %r1, 6; b:", 1),
        ("alloca.u64 %rd2, 16, 8; st.local.u8 [%rd2+3], 200; ld.local.s8 %r1, [%rd2+3];", -56),
        (
            "mov.u32 %r1, 7; add.cc.u32 %r2, -1, 1; subc.cc.u32 %r1, %r1, 7; subc.u32 %r1, %r1, 0;",
            -2,
        ),
    ],
)
def test_ptx_as_people_write_it_by_hand(cuda, tmp_path, body, expected):
    (tmp_path / "kernel.ptx").write_text(kernel(body))
    tool("cuda", "ptxas", "-arch=sm_90", tmp_path / "kernel.ptx", "-o", tmp_path / "cubin")
    assert result_of(cuda, kernel(body).replace("\n", "\r\n").encode()) == expected


def test_an_approximation_is_close_but_not_always_the_nearest(cuda):
    roots = [
        np.int32(result_of(cuda, kernel(f"sqrt.approx.f32 %r1, {n}.0;").encode()))
        for n in range(40)
    ]
    errors = roots - np.sqrt(np.arange(40, dtype=np.float32)).view(np.int32)
    assert set(errors) == {-1, 0, 1}
    assert not errors[[0, 1, 4, 9, 16, 25, 36]].any()
