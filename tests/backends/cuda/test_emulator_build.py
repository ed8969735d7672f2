"""The stages that compile kernels for the emulator, and how a fatbin finds its own."""

import numpy as np
import pytest

from backends.cuda.emulator_support import build, compile_kernels, fails
from scons_mlir.errors import UserError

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


def test_each_fatbin_runs_its_own_code_and_no_other_loads(tmp_path_factory, tmp_path):
    numbers = [11, 22, 11, 33]
    source = "".join(module(f"m{position}", n) for position, n in enumerate(numbers))
    built = build(source, tmp_path_factory, chip="sm_90")
    with built.open(tmp_path) as cuda:
        kernels = [cuda.function("kernel", position) for position in range(len(numbers))]
        assert [cuda.run(kernel, np.zeros(1, np.int32))[0][0] for kernel in kernels] == numbers
        assert [cuda.get("cuDeviceGetAttribute", part, 0) for part in COMPUTE_CAPABILITY] == [9, 0]

        stale = bytearray(built.fatbins[0])
        stale[len(stale) // 2] ^= 1
        with fails(cuda, "NO_BINARY_FOR_GPU", "built for other kernels"):
            cuda.get("cuModuleLoadData", bytes(stale))
        with fails(cuda, "INVALID_IMAGE", "not a fatbin"):
            cuda.get("cuModuleLoadData", b".version 7.1")


def test_a_model_with_no_kernel(tmp_path_factory, tmp_path):
    with build("module {}", tmp_path_factory).open(tmp_path) as cuda:
        assert list(cuda.download(cuda.upload(np.ones(2, np.float32)), 2)) == [1, 1]


def test_the_object_is_the_same_in_any_folder(tmp_path):
    first, second = (
        compile_kernels(module("m", 1), tmp_path / name)["emulator-object"].read_bytes()
        for name in ("here", "elsewhere")
    )
    assert first == second
    assert b"scons_mlir" not in first


@pytest.mark.parametrize(
    ("operation", "complaint"),
    [
        ("nvvm.exit", "does not have llvm.nvvm.exit"),
        ('llvm.inline_asm has_side_effects "membar.gl;", "" : () -> ()', "inline PTX: membar.gl;"),
    ],
)
def test_what_is_not_emulated_is_named(tmp_path, operation, complaint):
    source = f"gpu.module @m {{ gpu.func @k() kernel {{\n{operation}\ngpu.return }} }}"
    with pytest.raises(UserError, match=complaint):
        compile_kernels(source, tmp_path)
