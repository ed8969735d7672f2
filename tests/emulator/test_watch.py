"""The emulator's counts, its exact checks, its orders of threads, and its graphs and events."""

import contextlib
import json
from pathlib import Path

import numpy as np
import pytest

from emulator_support import build, fails

HERE = Path(__file__).parent
DATA = np.arange(4096, dtype=np.float32)
NON_BLOCKING, DISABLE_TIMING = 1, 2
THREAD_LOCAL, RELAXED = 1, 2


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return build((HERE / "watched.mlir").read_text(), tmp_path_factory)


@pytest.fixture
def counted(built, tmp_path):
    """Gives a driver, and a dictionary that holds the counts once the driver is closed."""

    @contextlib.contextmanager
    def run():
        counts, path = {}, tmp_path / "counts.json"
        with built.open(tmp_path, counts=path) as driver:
            yield driver, counts
        counts.update(json.loads(path.read_text()))

    return run


@pytest.fixture
def cuda(built, tmp_path):
    with built.open(tmp_path) as driver:
        yield driver


def figures(counts, *names):
    return tuple(counts[name] for name in names)


@pytest.mark.parametrize(
    ("step", "start", "traffic", "used", "fetched", "fetched_used"),
    [
        (1, 0, 512, 512, 512, 512),
        (1, 1, 544, 512, 4 * 160, 512),  # each warp straddles five sectors, and shares two
        (2, 0, 1024, 512, 1024, 512),
        (16, 0, 4096, 512, 4096, 512),
        (0, 0, 32, 4, 4 * 32, 4 * 4),
    ],
)
def test_global_memory(counted, step, start, traffic, used, fetched, fetched_used):
    with counted() as (cuda, counts):
        for _ in range(2):
            out, _ = cuda.run("gather", 0 * DATA, DATA, step, start, grid=2, block=64)
        np.testing.assert_array_equal(out[:128], np.arange(128) * step + start)
    kernel = counts["kernels"]["gather"]
    written, read, *_ = kernel["arguments"]
    once = {"reads": 512, "writes": 0, "requests": 4, "traffic": traffic, "traffic_used": used}
    once |= {"fetched": fetched, "fetched_used": fetched_used}
    assert read == {name: 2 * number for name, number in once.items()}
    assert figures(written, "reads", "writes", "traffic") == (0, 1024, 1024)
    assert figures(kernel, "launches", "traffic") == (2, 1024 + 2 * traffic)


def test_requests_are_those_of_a_gpu(counted):
    with counted() as (cuda, counts):
        out, _ = cuda.run("sum_fours", 0 * DATA, DATA, block=32)
        np.testing.assert_array_equal(out[:32], DATA[:128].reshape(32, 4).sum(1))
        cuda.run("triangle", 0 * DATA, 32, block=32)
    merged = counts["kernels"]["sum_fours"]["arguments"][1]
    assert figures(merged, "requests", "fetched", "fetched_used") == (1, 512, 512)
    diverged = counts["kernels"]["triangle"]
    sectors = sum(4 - turn // 8 for turn in range(32))
    assert figures(diverged, "requests", "fetched") == (32, 32 * sectors)


@pytest.mark.parametrize(("step", "conflicts"), [(1, 0), (0, 0), (3, 0), (2, 1), (32, 31)])
def test_bank_conflicts(counted, step, conflicts):
    with counted() as (cuda, counts):
        cuda.run("banks", DATA, step, 5, block=32)
    names = "shared_requests", "bank_conflicts", "bank_conflicts_in_loops"
    assert figures(counts["kernels"]["banks"], *names) == (8, 6 * conflicts, 5 * conflicts)


@pytest.mark.parametrize(
    ("kernel", "inside", "outside", "cause"),
    [
        ("gather", (1, 4092), (1, 4093), "reads 4 bytes at offset 16384 of argument 1"),
        ("gather", (1, 0), (1, 2**64 - 1), "reads 4 bytes at offset -4 of argument 1"),
        ("open_sizes", (3, 10, 2), (3, 10, 3), "offset 120 of argument 0, which has 96"),
        ("banks", (341, 1), (342, 1), "writes 4 bytes at offset 4104 of a shared array"),
    ],
)
def test_an_access_just_outside_a_buffer_that_has_neighbours(
    counted, kernel, inside, outside, cause
):
    with counted() as (cuda, _):
        arena = cuda.upload(np.zeros(4 * 4096, np.float32))
        buffers = [arena, arena + 2 * DATA.nbytes][: 1 + (kernel == "gather")]
        cuda.launch(kernel, *buffers, *inside, block=4)
        with fails(cuda, "ILLEGAL_ADDRESS", f"'{kernel}': out of bounds: .*{cause}"):
            cuda.launch(kernel, *buffers, *outside, block=4)


@pytest.mark.parametrize("order", ["forward", "reverse", "shuffle:7"])
@pytest.mark.parametrize("distance", [1, 32])
def test_another_order_shows_a_missing_barrier(built, tmp_path, order, distance):
    expected = np.where(distance <= DATA, DATA - distance, DATA)[:256]
    with built.open(tmp_path, order=order) as cuda:
        waited, hurried = (
            cuda.run("pass_on", DATA, distance, waits, block=256)[0][:256]
            for waits in (np.True_, np.False_)
        )
    np.testing.assert_array_equal(waited, expected)
    assert np.array_equal(hurried, expected) == (order == "forward")


def test_a_watched_run_names_a_missing_barrier(counted):
    with counted() as (cuda, _):
        cuda.run("pass_on", DATA, 32, np.True_, block=64)
        with fails(cuda, "LAUNCH_FAILED", "missing barrier: it reads byte 0 .* warp 0 has written"):
            cuda.run("pass_on", DATA, 32, np.False_, block=64)


def test_every_order_runs_each_thread_once_and_repeats(built, tmp_path):
    def tickets(order):
        with built.open(tmp_path, order=order) as cuda:
            zeros = np.zeros(1, np.int32), np.zeros(4096, np.int32)
            return list(cuda.run("take_tickets", *zeros, grid=12, block=70)[1][:840])

    assert tickets("reverse") == list(range(840))[::-1]
    shuffled = tickets("shuffle:1")
    assert sorted(shuffled) == list(range(840))
    assert shuffled == tickets("shuffle:1") != tickets("shuffle:2")


@pytest.mark.parametrize(
    "setting", [{"order": "shuffle:x"}, {"memory": "1G"}, {"counts": "/absent/counts.json"}]
)
def test_a_bad_setting_is_refused(built, tmp_path, setting):
    name = f"SCONS_MLIR_EMULATOR_{next(iter(setting)).upper()}"
    with built.open(tmp_path, start=False, **setting) as cuda, fails(cuda, "INVALID_VALUE", name):
        cuda.call("cuInit", 0)


def test_a_graph_keeps_its_arguments_and_reads_memory_anew(counted):
    with counted() as (cuda, counts):
        stream, data, out = cuda.get("cuStreamCreate", NON_BLOCKING), *map(cuda.upload, [DATA] * 2)
        cuda.call("cuStreamBeginCapture_v2", stream, THREAD_LOCAL)
        cuda.launch("gather", out, data, 1, 1, block=4, stream=stream, wait=False)
        cuda.launch("gather", data, out, 1, 0, block=4, stream=stream, wait=False)
        graph = cuda.end_capture(stream)
        ready = cuda.get("cuGraphInstantiateWithFlags", graph, 0)
        cuda.call("cuGraphDestroy", graph)
        assert list(cuda.download(data, 5)) == [0, 1, 2, 3, 4]
        for _ in range(2):
            cuda.call("cuGraphLaunch", ready, stream)
        for _ in range(2):
            cuda.call("cuStreamSynchronize", stream)
        assert list(cuda.download(data, 5)) == [2, 3, 4, 4, 4]
        cuda.call("cuMemFree_v2", out)
        cuda.call("cuGraphLaunch", ready, stream)
        with fails(cuda, "ILLEGAL_ADDRESS"):
            cuda.call("cuStreamSynchronize", stream)
    assert figures(counts, "direct_launches", "graph_launches", "waits") == (0, 3, 3)
    assert figures(counts, "uploaded_bytes", "downloaded_bytes") == (2 * DATA.nbytes, 40)


def test_the_rules_of_capture(cuda):
    stream, blocking = (cuda.get("cuStreamCreate", flags) for flags in (NON_BLOCKING, 0))
    data, event = cuda.upload(DATA), cuda.get("cuEventCreate", 0)
    with fails(cuda, "STREAM_CAPTURE_UNSUPPORTED", "default stream"):
        cuda.call("cuStreamBeginCapture_v2", 0, THREAD_LOCAL)
    with fails(cuda, "ILLEGAL_STATE", "does not capture"):
        cuda.end_capture(stream)
    for captured, error, call in [
        (stream, "STREAM_CAPTURE_UNSUPPORTED", ("cuStreamSynchronize", stream)),
        (stream, "STREAM_CAPTURE_UNSUPPORTED", ("cuCtxSynchronize",)),
        (stream, "STREAM_CAPTURE_UNSUPPORTED", ("cuMemFree_v2", data)),
        (stream, "CAPTURED_EVENT", ("cuEventSynchronize", event)),
        (blocking, "STREAM_CAPTURE_IMPLICIT", ("cuMemsetD8Async", data, 0, 1, 0)),
    ]:
        cuda.call("cuStreamBeginCapture_v2", captured, THREAD_LOCAL)
        cuda.call("cuEventRecord", event, captured)
        with fails(cuda, "ILLEGAL_STATE", "captures already"):
            cuda.call("cuStreamBeginCapture_v2", captured, THREAD_LOCAL)
        with fails(cuda, error):
            cuda.call(*call)
        with fails(cuda, "STREAM_CAPTURE_INVALIDATED"):
            cuda.call("cuMemsetD8Async", data, 0, 1, captured)
        with fails(cuda, "STREAM_CAPTURE_INVALIDATED"):
            cuda.end_capture(captured)
    cuda.call("cuStreamBeginCapture_v2", stream, RELAXED)
    cuda.get("cuMemAlloc_v2", 4)
    assert cuda.end_capture(stream)


def test_events(cuda):
    start, end, untimed = (cuda.get("cuEventCreate", flags) for flags in (0, 0, DISABLE_TIMING))
    cuda.call("cuEventRecord", start, 0)
    with fails(cuda, "INVALID_HANDLE", "not recorded"):
        cuda.milliseconds_between(start, end)
    for event in (untimed, end):
        cuda.call("cuEventRecord", event, 0)
    with fails(cuda, "NOT_READY"):
        cuda.milliseconds_between(start, end)
    cuda.call("cuEventSynchronize", end)
    assert cuda.milliseconds_between(start, end) > 0
    with fails(cuda, "INVALID_HANDLE", "timing disabled"):
        cuda.milliseconds_between(start, untimed)
    cuda.call("cuEventDestroy_v2", end)
    with fails(cuda, "INVALID_HANDLE", "destroyed"):
        cuda.call("cuEventRecord", end, 0)
