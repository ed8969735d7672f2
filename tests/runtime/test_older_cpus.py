"""Programs, modules and packages for `cpu`, on the older CPUs that QEMU stands in for."""

import subprocess
import sys
import tarfile

import numpy as np
import pytest

from machine_support import system_program
from support import Executable, Project, refusal, succeeded, tool

PRODUCT = """
func.func @product(%a: tensor<70x96xf32>, %b: tensor<96x80xf32>, %c: tensor<70x80xf32>)
    -> tensor<70x80xf32> {
  %d = linalg.matmul ins(%a, %b : tensor<70x96xf32>, tensor<96x80xf32>)
      outs(%c : tensor<70x80xf32>) -> tensor<70x80xf32>
  return %d : tensor<70x80xf32>
}
// Its kernel calls a helper function, which both sets of kernels then have.
func.func @power(%x: tensor<3xi64>) -> tensor<3xi64> {
  %y = math.ipowi %x, %x : tensor<3xi64>
  return %y : tensor<3xi64>
}
"""
OPEN = "import net\ntry: net.Model()\nexcept net.Error as error: print(error)"
ENTRY = ["--entry", "product"]
RANDOM = np.random.default_rng(0)
A, B, C = (RANDOM.integers(-4, 5, s).astype("f4") for s in ((70, 96), (96, 80), (70, 80)))


def on(cpu, *command, **options):
    qemu = system_program("qemu-x86_64", "qemu-user")
    return subprocess.run([qemu, "-cpu", cpu, *command], capture_output=True, text=True, **options)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("older"))
    project.write("net.mlir", PRODUCT)
    return project


@pytest.fixture(scope="module")
def packaged(project):
    project.scons("model=net.mlir", "package")
    with tarfile.open(project.root / "build/net.mlir/cpu/net-cpu.tar") as archive:
        path = project.root / "packaged"
        path.write_bytes(archive.extractfile("net-cpu/net").read())
    path.chmod(0o755)
    return Executable(path)


def test_a_program_and_a_module_name_the_features_that_are_missing(project):
    folder = project.root / "build/net.mlir/cpu-skylake-avx512"
    project.scons("model=net.mlir", "target=cpu-skylake-avx512", "module", folder / "net")
    missing = "compiled for: avx512f, avx512dq, avx512cd, avx512bw, avx512vl. Build"
    assert missing in refusal(on("Haswell", folder / "net", *ENTRY, "--random"))
    assert missing in succeeded(on("Haswell", sys.executable, "-c", OPEN, cwd=folder)).stdout
    assert "avx, f16c, fma, avx2" in refusal(
        on("Haswell,-xsave", folder / "net", *ENTRY, "--random")
    )


def test_a_package_runs_on_any_x86_64_v3_and_refuses_less(packaged, tmp_path):
    np.testing.assert_array_equal(packaged(A, B, C, options=ENTRY)[0], A @ B + C)
    succeeded(
        on(
            "Haswell",
            packaged.path,
            *packaged.input_options([A, B, C]),
            *ENTRY,
            "--output",
            tmp_path,
        )
    )
    np.testing.assert_array_equal(np.load(tmp_path / "0.npy"), A @ B + C)
    power = ["--entry", "power", *packaged.input_options([np.int64([2, 3, 15])])]
    assert f"[4, 27, {15**15}]" in succeeded(on("Haswell", packaged.path, *power)).stdout
    assert "fma, avx2, bmi" in refusal(on("IvyBridge", packaged.path, *ENTRY, "--random"))


def test_a_package_runs_its_own_machines_kernels_there(packaged, tmp_path):
    """A copy whose fallback kernels all trap works here."""
    code = bytearray(packaged.path.read_bytes())
    sections = tool("new", "llvm-readelf", "--sections", packaged.path).partition(".text ")[2]
    address, offset = (int(number, 16) for number in sections.split()[1:3])
    symbols = map(str.split, tool("new", "llvm-nm", "--portability", packaged.path).splitlines())
    fallbacks = [s for s in symbols if s[0].endswith(".baseline") and s[1] == "T"]
    assert fallbacks
    for _, _, start, _ in fallbacks:
        code[int(start, 16) - address + offset] = 0xCC  # int3
    trapping = Executable(tmp_path / "trapping")
    trapping.path.write_bytes(code)
    trapping.path.chmod(0o755)
    np.testing.assert_array_equal(trapping(A, B, C, options=ENTRY)[0], A @ B + C)
