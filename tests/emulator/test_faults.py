"""The emulator refuses what the driver would, and faults where a GPU would."""

from pathlib import Path

import numpy as np
import pytest

from emulator_support import build, fails

HERE = Path(__file__).parent
DATA = np.arange(64, dtype=np.float32)
MAX_DYNAMIC_SHARED_SIZE_BYTES = 8
MEM_ATTACH_GLOBAL = 1
MEMHOSTREGISTER_READ_ONLY = 8


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return build((HERE / "faults.mlir").read_text(), tmp_path_factory)


@pytest.fixture
def cuda(built, tmp_path):
    with built.open(tmp_path) as driver:
        yield driver


def copy(cuda, to, source, count=64, back=0):
    cuda.launch("copy", to, source, count, back, grid=max(count, 1))


def test_launches_over_a_limit_are_refused_and_do_no_harm(cuda):
    for shape, cause in [
        ({"grid": (1, 0, 1)}, "grid of 1x0x1 is empty"),
        ({"grid": 2**31}, "grid .* over the limit"),
        ({"grid": (1, 65536, 1)}, "grid .* over the limit"),
        ({"grid": (1, 1, 65536)}, "grid .* over the limit"),
        ({"block": 0}, "block of 0x1x1 is empty"),
        ({"block": (1, 1, 65)}, "block .* over the limit"),
        ({"block": (32, 33)}, "1056 threads is over the limit"),
        ({"shared": 48 * 1024 + 1}, "shared memory"),
    ]:
        with fails(cuda, "INVALID_VALUE", f"kernel 'copy': .*{cause}"):
            cuda.launch("copy", 0, 0, 0, 0, **shape, wait=False)
    cuda.launch("copy", 0, 0, 0, 0, grid=(1, 65535, 1), shared=48 * 1024)
    cuda.launch("copy", 0, 0, 0, 0, block=(4, 4, 64))


def test_a_kernels_own_block_limits(cuda):
    cuda.launch("at_most_64", block=64)
    with fails(cuda, "INVALID_VALUE", "'at_most_64'.* maxntid of 64"):
        cuda.launch("at_most_64", block=65)
    cuda.launch("exactly_8_by_4", block=(8, 4))
    with fails(cuda, "INVALID_VALUE", "'exactly_8_by_4'.* reqntid of 8x4x1"):
        cuda.launch("exactly_8_by_4", block=32)


def test_more_shared_memory_must_be_asked_for(cuda):
    kernel, default, most = cuda.function("store_shared"), (48 - 4) * 1024, (163 - 4) * 1024
    cuda.launch(kernel, default - 1, shared=default)
    with fails(cuda, "INVALID_VALUE", "'store_shared'.* cuFuncSetAttribute"):
        cuda.launch(kernel, 0, shared=default + 1)
    with fails(cuda, "INVALID_VALUE", "'store_shared'.* over sm_80's"):
        cuda.call("cuFuncSetAttribute", kernel, MAX_DYNAMIC_SHARED_SIZE_BYTES, most + 1)
    cuda.call("cuFuncSetAttribute", kernel, MAX_DYNAMIC_SHARED_SIZE_BYTES, most)
    cuda.launch(kernel, most - 1, shared=most)
    with fails(cuda, "ILLEGAL_ADDRESS", "'store_shared'"):
        cuda.launch(kernel, most, shared=most)


def test_the_host_cannot_read_device_memory(cuda):
    address = cuda.upload(DATA)
    with pytest.raises(EOFError):
        cuda.read_on_host(address, 1)
    assert cuda.close() == 1
    assert f"the host accessed device memory at {address:#x}" in cuda.output()


def test_other_crashes_stay_crashes(cuda):
    with pytest.raises(EOFError):
        cuda.read_on_host(8, 1)
    assert cuda.close() == -11
    assert "emulator" not in cuda.output()


def test_kernels_see_managed_and_registered_memory(cuda):
    host, managed = cuda.on_host(DATA), cuda.get("cuMemAllocManaged", 256, MEM_ATTACH_GLOBAL)
    cuda.call("cuMemHostRegister_v2", host, 256, 0)
    copy(cuda, managed, host)
    np.testing.assert_array_equal(cuda.read_on_host(managed, 64), DATA)
    with fails(cuda, "HOST_MEMORY_ALREADY_REGISTERED"):
        cuda.call("cuMemHostRegister_v2", host + 252, 4, 0)
    with fails(cuda, "HOST_MEMORY_NOT_REGISTERED"):
        cuda.call("cuMemHostUnregister", host + 4)
    cuda.call("cuMemHostUnregister", host)
    with fails(cuda, "ILLEGAL_ADDRESS", "'copy'.* argument 1 .* not registered"):
        copy(cuda, managed, host)


def test_read_only_memory_is_registered_only_as_such(cuda):
    constant = cuda.constant_on_host()
    with fails(cuda, "INVALID_VALUE", "READ_ONLY"):
        cuda.call("cuMemHostRegister_v2", constant, 4, 0)
    cuda.call("cuMemHostRegister_v2", constant, 4, MEMHOSTREGISTER_READ_ONLY)


def test_a_kernel_cannot_see_plain_host_memory(cuda):
    with fails(cuda, "ILLEGAL_ADDRESS", "'copy'.* argument 1 .* host memory .*block 0,0,0"):
        copy(cuda, 0xDEADBEEF, cuda.on_host(DATA))


def test_a_kernel_cannot_see_freed_memory(cuda):
    freed = cuda.upload(DATA)
    cuda.call("cuMemFree_v2", freed)
    with fails(cuda, "ILLEGAL_ADDRESS", "'copy'.* argument 0 .* freed"):
        copy(cuda, freed, cuda.upload(DATA))


def test_pointers_may_be_inside_past_the_end_or_unused(cuda):
    to, source = cuda.upload(0 * DATA), cuda.upload(DATA)
    copy(cuda, to + 128, source + 256, count=32, back=32)
    np.testing.assert_array_equal(cuda.download(to, 64), np.where(DATA < 32, 0, DATA))
    copy(cuda, 0xDEADBEEF, cuda.on_host(DATA), count=0)


def test_an_overrun_faults_and_the_error_is_sticky(cuda):
    to, source = cuda.upload(np.zeros(999, np.float32)), cuda.upload(DATA)
    cuda.launch("copy", to, source, 999, 0, grid=999, wait=False)
    assert "'copy': illegal access" in cuda.output()
    assert "block 64,0,0" in cuda.output()
    for call in [("cuStreamSynchronize", 0), ("cuCtxSynchronize",), ("cuMemFree_v2", to)]:
        with fails(cuda, "ILLEGAL_ADDRESS"):
            cuda.call(*call)


@pytest.mark.parametrize("starts", [(0, 2), (1, 0)], ids=["load", "store"])
def test_a_misaligned_vector_faults(cuda, starts):
    out, _ = cuda.run("copy_vector", 0 * DATA, DATA, 4, 8)
    assert list(out[3:9]) == [0, 8, 9, 10, 11, 0]
    with fails(cuda, "MISALIGNED_ADDRESS", f"'copy_vector'.* 16-byte .* {4 * sum(starts)} bytes"):
        cuda.run("copy_vector", DATA, DATA, *starts)


def test_a_misaligned_scalar_faults(cuda):
    with fails(cuda, "MISALIGNED_ADDRESS", "'copy'.* 4-byte aligned"):
        copy(cuda, cuda.upload(DATA), cuda.upload(DATA) + 2, count=1)


@pytest.mark.parametrize(("declared", "assumed"), [(8, 0), (0, 8)])
def test_a_broken_promise_of_alignment_faults(cuda, declared, assumed):
    address = cuda.upload(DATA)
    cuda.launch("promise", address + 16, address + 16)
    with fails(cuda, "MISALIGNED_ADDRESS", "'promise'.* 16-byte aligned"):
        cuda.launch("promise", address + declared, address + assumed)


@pytest.mark.parametrize("split", [32, 7])
def test_a_deadlock_at_barriers(cuda, split):
    cuda.launch("two_barriers", 64, block=64)
    cause = f"'two_barriers': deadlock: thread 0 .* barrier 0, and thread {split} at barrier 1"
    with fails(cuda, "LAUNCH_TIMEOUT", cause):
        cuda.launch("two_barriers", split, grid=50, block=64)


def test_a_deadlock_at_a_shuffle(cuda):
    cuda.launch("shuffle_or_barrier", 16, np.uint32(0xFFFF), block=64)
    with fails(cuda, "LAUNCH_TIMEOUT", "deadlock: .* shuffle with mask 0x0001ffff.* thread 16"):
        cuda.launch("shuffle_or_barrier", 16, np.uint32(0x1FFFF), block=64)


def test_a_lane_outside_its_own_mask(cuda):
    with fails(cuda, "ILLEGAL_INSTRUCTION", "mask 0x0000ffff leaves it out .*thread 16,0,0"):
        cuda.launch("shuffle_or_barrier", 32, np.uint32(0xFFFF), block=32)


def test_the_first_failed_assertion_is_reported(cuda):
    cuda.launch("assert_below", 5000, grid=5000, block=64)
    with fails(cuda, "ASSERT", r"'assert_below'.* past the limit \(block 2000,0,0, thread 0,0,0\)"):
        cuda.launch("assert_below", 2000, grid=5000, block=64)


def test_a_division_by_zero(cuda):
    with fails(cuda, "LAUNCH_FAILED", "'divide'.* division by zero"):
        cuda.run("divide", DATA, np.int32(1), np.int32(0))


def test_copies_and_fills(cuda):
    a, b, host = cuda.upload(DATA), cuda.upload(0 * DATA), cuda.on_host(0 * DATA)
    cuda.call("cuMemsetD8Async", a, 0xAB, 3, 0)
    cuda.call("cuMemsetD16Async", a + 4, 0x1234, 2, 0)
    cuda.call("cuMemsetD32Async", a + 8, 0x3F800000, 2, 0)
    cuda.call("cuMemcpyAsync", b, a, 256, 0)
    cuda.call("cuMemcpyAsync", host, b, 256, 0)
    found = cuda.read_on_host(host, 64)
    assert list(found[:2].view(np.uint32)) == [0xABABAB, 0x12341234]
    assert list(found[2:]) == [1, 1, *DATA[4:]]
    for call, cause in [
        (("cuMemcpyAsync", b + 4, a, 256, 0), "destination .* end of its buffer"),
        (("cuMemcpyHtoDAsync_v2", host, host, 4, 0), "destination .* not registered"),
        (("cuMemcpyDtoHAsync_v2", b, a, 4, 0), "destination .* not host memory"),
        (("cuMemsetD32Async", a, 0, 65, 0), "end of its buffer"),
        (("cuMemsetD32Async", a + 2, 0, 1, 0), "not aligned"),
    ]:
        with fails(cuda, "INVALID_VALUE", cause):
            cuda.call(*call)


def test_allocation(cuda):
    free = cuda.free_bytes()
    address = cuda.get("cuMemAlloc_v2", 1000)
    assert (address % 256, cuda.free_bytes()) == (0, free - 1000)
    with fails(cuda, "OUT_OF_MEMORY", f"cannot allocate {free} bytes"):
        cuda.get("cuMemAlloc_v2", free)
    with fails(cuda, "INVALID_VALUE", "0 bytes"):
        cuda.get("cuMemAlloc_v2", 0)
    cuda.call("cuMemFree_v2", address)
    assert cuda.free_bytes() == free
    with fails(cuda, "INVALID_VALUE", "already freed"):
        cuda.call("cuMemFree_v2", address)


def test_calls_out_of_order(built, tmp_path):
    with built.open(tmp_path, start=False) as cuda:
        with fails(cuda, "NOT_INITIALIZED"):
            cuda.get("cuDeviceGetCount")
        cuda.call("cuInit", 0)
        with fails(cuda, "INVALID_DEVICE"):
            cuda.get("cuDeviceGet", 1)
        with fails(cuda, "INVALID_CONTEXT"):
            cuda.get("cuMemAlloc_v2", 4)
        (module,) = cuda.start(built.fatbins)
        with fails(cuda, "NOT_FOUND", "no kernel 'absent'"):
            cuda.function("absent")
        kernel, stream = cuda.function("at_most_64"), cuda.get("cuStreamCreate", 1)
        cuda.launch(kernel, stream=stream)
        cuda.call("cuStreamDestroy_v2", stream)
        with fails(cuda, "INVALID_HANDLE", "stream"):
            cuda.launch(kernel, stream=stream)
        cuda.call("cuModuleUnload", module)
        with fails(cuda, "INVALID_HANDLE", "function"):
            cuda.launch(kernel)
