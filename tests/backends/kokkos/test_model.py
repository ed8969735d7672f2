"""One model as a user's CMake project, an executable and a Python module."""

import json
import os
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from machine_support import system_program
from scons_mlir.toolchain.with_cxx import SYSROOT, TRIPLE
from support import TOOLCHAINS, Executable, Project, refusal, succeeded

HERE = Path(__file__).parent
RANDOM = np.random.default_rng(0)
W, B = RANDOM.normal(size=(5, 20)), RANDOM.normal(size=20)
SCALES, TABLE = np.arange(20) / 4, np.arange(4096, dtype="f4") % 7

SCONSTRUCT = """
weights = env.MlirCheckpoint("net", "weights", settings=lambda _: {("norm.eps", "eps"): 1e-5})
env.MlirProgram("net", "net.mlir", target="kokkos", checkpoint=weights)
env.MlirModule("net", "net.mlir", target="kokkos", checkpoint=weights)
"""
CMAKE_LISTS = """
cmake_minimum_required(VERSION 3.16)
project(user CXX)
find_package(Kokkos REQUIRED)
add_executable(user user.cpp build/net/kokkos/net.cpp)
target_include_directories(user PRIVATE build/net/kokkos)
target_compile_options(user PRIVATE -Wall -Wextra -Werror -DKOKKOS_ENABLE_DEBUG_BOUNDS_CHECK)
target_link_libraries(user PRIVATE Kokkos::kokkos)
target_link_options(user PRIVATE LINKER:--wrap=_ZN6Kokkos5fenceEv,--wrap=_ZNK6Kokkos6OpenMP5fenceEv)
"""


def save(path, **tensors):
    header, data = {"__metadata__": {"note": "{[é"}}, b""
    for name, array in tensors.items():
        offsets = [len(data), len(data) + array.nbytes]
        header[name] = {"dtype": "F64", "shape": array.shape, "data_offsets": offsets}
        data += array.tobytes()
    text = json.dumps(header).encode()
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)
    return path


def forward(batch):
    x = np.arange(5 * batch).reshape(batch, 5) / 16 - 1
    return x, np.tanh(x @ W + B) * SCALES


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("kokkos") / "my project", SCONSTRUCT)
    text = (HERE / "net.mlir").read_text().replace("SCALES", str(SCALES.tolist()))
    project.write("net.mlir", text.replace("TABLE", str(TABLE.tolist())))
    project.write("weights/config.json", "{}")
    save(project.root / "weights/model.safetensors", **{"layer.w": W, 'layer "b"': B})
    project.scons()
    return project.root


@pytest.fixture(scope="module")
def built(root):
    return Executable(root / "build/net/kokkos/net")


@pytest.fixture(scope="module")
def user(root):
    """Built with the pinned CMake and compiler, and with Kokkos's checks of every index."""
    shutil.copy(HERE / "user.cpp", root)
    (root / "CMakeLists.txt").write_text(CMAKE_LISTS)
    tools, cxx, kokkos = (TOOLCHAINS[name].install() for name in ("build", "cxx", "kokkos"))
    environment = {
        "PATH": f"{tools}/bin:{cxx}/bin:{os.defpath}",
        "CLANG_NO_DEFAULT_CONFIG": "1",
        "CXX": f"clang++ --target={TRIPLE} --sysroot={cxx / SYSROOT}",
        "LDFLAGS": f"-fuse-ld=lld -static-libstdc++ -static-libgcc -Wl,-rpath,{cxx}/lib",
    }
    for arguments in (["-GNinja", "-Bcmake", f"-DKokkos_ROOT={kokkos}"], ["--build", "cmake"]):
        command = [tools / "bin/cmake", *arguments]
        succeeded(
            subprocess.run(command, cwd=root, env=environment, capture_output=True, text=True)
        )
    return Executable(root / "cmake/user")


@pytest.fixture(scope="module")
def seen(root, user):
    lines = user.run(root / "weights").stdout.splitlines()
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


@pytest.mark.parametrize(
    ("call", "batch"), {"first": 9, "smaller": 2, "empty": 0, "left": 30, "slice": 13}.items()
)
def test_views_of_any_layout_and_batch(seen, call, batch):
    found = np.array(seen[call].split(), "f8").reshape(batch, 20)
    np.testing.assert_allclose(found, forward(batch)[1], rtol=1e-13, atol=1e-14)


def test_only_a_larger_batch_allocates(seen):
    calls = ["first", "again", "smaller", "empty", "left", "slice"]
    assert [call for call in calls if seen[f"{call} allocations"] != "0"] == ["first", "left"]


def test_no_call_fences(seen):
    counts = {name: count for name, count in seen.items() if name.endswith("fences")}
    assert counts.pop("own fences") == "2"
    assert set(counts.values()) == {"0"}


def test_each_model_has_its_own_state(seen):
    np.testing.assert_array_equal(
        np.array(seen["totals"].split(), "f4"), -TABLE.sum() * np.array([1, 2, 1])
    )


def test_views_of_another_shape_are_refused(seen):
    assert seen["narrow"] == "in must be ?x5, not 3x4"
    assert seen["short"] == "out must be 3x20, not 2x20"


def test_shards_and_a_single_file_load(root, user, tmp_path):
    shards = {"layer.w": save(tmp_path / "a", **{"layer.w": W}).name}
    shards['layer "b"'] = save(tmp_path / "b", **{'layer "b"': B}).name
    (tmp_path / "model.safetensors.index.json").write_text(
        json.dumps({"metadata": {"total_size": 1.5e3}, "weight_map": shards}, indent=2)
    )
    places = root / "weights", root / "weights/model.safetensors", tmp_path
    assert len({user.run(place).stdout for place in places}) == 1


def test_bad_weights_are_named(root, user, tmp_path):
    whole = (root / "weights/model.safetensors").read_bytes()
    for name, content in {"cut": whole[:-8], "headless": whole[:40], "text": b"hello"}.items():
        (tmp_path / name).write_bytes(content)
    save(tmp_path / "turned", **{"layer.w": W.T, 'layer "b"': B})
    save(tmp_path / "partial", **{"layer.w": W})
    for name, message in {
        "absent": "there are no weights",
        ".": "there are no weights",
        "cut": "ends within",
        "headless": "cannot read",
        "text": "no safetensors file",
        "turned": "is 20x5xF64, but this model was built for 5x20xF64",
        "partial": "lacks the weight 'layer \"b\"'",
    }.items():
        done = user.try_run(tmp_path / name)
        assert done.returncode == 1 and message in done.stderr, done.stderr


def test_the_executable(built):
    x, expected = forward(11)
    np.testing.assert_allclose(built(x, options=["--entry", "forward"])[0], expected, 1e-13, 1e-14)


def test_long_rows_are_reduced_by_teams(built):
    x = RANDOM.normal(size=(7, 301)).astype("f4")
    y, height = built(x, options=["--entry", "rows"])
    np.testing.assert_allclose(y, np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=1e-5)
    assert height == 7
    assert "TeamVectorRange" in built.path.with_suffix(".cpp").read_text()


def test_exponentials_are_within_three_units(built):
    special = [0, -0.0, np.inf, -np.inf, np.nan, 88.72, 88.73, -103, 709.78, 709.79, -745, -746]
    magnitudes = np.exp(RANDOM.uniform(-40, 7, 50_000))
    x = np.concatenate([special, magnitudes, -magnitudes, RANDOM.uniform(-2, 2, 50_000)])
    found = iter(built(x.astype("f4"), x, options=["--entry", "exponentials"]))
    for dtype in ("f4", "f8"):
        for function in (np.exp, np.tanh):
            with np.errstate(all="ignore"):
                expected = function(x.astype(dtype).astype(np.longdouble)).astype(dtype)
            result, finite = next(found), np.isfinite(expected)
            np.testing.assert_array_equal(result[~finite], expected[~finite])
            np.testing.assert_array_equal(np.signbit(result[finite]), np.signbit(expected[finite]))
            np.testing.assert_array_max_ulp(result[finite], expected[finite], 3)


def test_every_half_converts_as_in_numpy(built):
    halves = np.arange(2**16, dtype="u2").view("f2")
    steps = np.append(np.unique(halves[np.isfinite(halves)]).astype("f8"), 65536)
    ties = (steps[1:] + steps[:-1]) / 2
    x = np.concatenate([steps, ties, *np.nextafter(ties, [[-np.inf], [np.inf]]), [np.nan, 1e300]])
    narrow, wide = built(x, halves, options=["--entry", "halves"])
    with np.errstate(over="ignore", invalid="ignore"):
        np.testing.assert_array_equal(narrow, x.astype("f2"))
        np.testing.assert_array_equal(wide, halves.astype("f4"))


@pytest.mark.parametrize(("a", "b", "n"), [(2**63 - 5, 2**62 + 77, -7), (-(3**39), -(5**20), 2)])
def test_integers_wrap_and_have_no_sign_of_their_own(built, a, b, n):
    ua, ub = a % 2**64, b % 2**64
    expected = [a + b, a * b, a * b >> 64, ua * ub >> 64, ua // ub, n // 3, 0 <= n < 3]
    expected.append(2**30 >> a % 64)
    found = built(a, b, n, options=["--entry", "integers"])
    assert [int(each) % 2**64 for each in found] == [each % 2**64 for each in expected]


def test_the_module_serves_any_thread(built):
    script = """
import concurrent.futures, json, net, numpy as np
x = np.arange(30).reshape(6, 5) / 16 - 1
with concurrent.futures.ThreadPoolExecutor(2) as pool:
    results = [*pool.map(net.forward, [x] * 4), net.forward(x)]
print(json.dumps(np.array(results).tolist()))
"""
    command = [sys.executable, "-c", script]
    done = succeeded(subprocess.run(command, cwd=built.path.parent, capture_output=True, text=True))
    np.testing.assert_allclose(json.loads(done.stdout), [forward(6)[1]] * 5, 1e-13, 1e-14)
    assert not done.stderr


def test_a_checkpoint_with_other_settings_is_refused(root, user, tmp_path):
    shutil.copy(root / "weights/model.safetensors", tmp_path)
    (tmp_path / "config.json").write_text('{"norm": {"eps": 1.0E-5}, "eps": 7}')
    user.run(tmp_path)
    (tmp_path / "config.json").write_text('{"norm": null, "eps": 1e-6}')
    assert "eps is not what this model was built for" in user.try_run(tmp_path).stderr


def test_an_older_cpu_is_told_what_it_lacks(built):
    def on_an_old_cpu(*command):
        qemu = [system_program("qemu-x86_64", "qemu-user"), "-cpu", "Nehalem"]
        folder = built.path.parent
        return subprocess.run([*qemu, *command], cwd=folder, capture_output=True, text=True)

    missing = "lacks features that the model was compiled for: "
    assert missing in refusal(on_an_old_cpu(built.path, "--entry", "forward", "--random"))
    script = (
        "import ctypes as c; net = c.CDLL('./libnet.so'); net.net_error.restype = c.c_char_p\n"
        "print(net.net_open(c.byref(c.c_void_p()), None), net.net_error().decode())"
    )
    assert f"3 this CPU {missing}" in succeeded(on_an_old_cpu(sys.executable, "-c", script)).stdout
