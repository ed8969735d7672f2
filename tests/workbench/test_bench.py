"""What `bench` counts and how it reports. No test here depends on a speed."""

import json
import socket
from pathlib import Path

import pytest

import scons_mlir
from support import Executable, Project, refusal, tool
from workbench_support import measure

MODEL = """
!x = tensor<?x64xf32>
func.func @twice(%x: !x, %w: tensor<64x64xf32>) -> !x {
  %zeros = arith.subf %x, %x : !x
  %h = linalg.matmul ins(%x, %w : !x, tensor<64x64xf32>) outs(%zeros : !x) -> !x
  %y = linalg.matmul ins(%h, %w : !x, tensor<64x64xf32>) outs(%zeros : !x) -> !x
  return %y : !x
}
func.func @add(%a: tensor<1000xf32>, %b: tensor<1000xf32>) -> tensor<1000xf32> {
  %sum = arith.addf %a, %b : tensor<1000xf32>
  return %sum : tensor<1000xf32>
}
"""


@pytest.fixture(scope="module")
def net(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("bench"), 'env.MlirProgram("net", "net.mlir")')
    project.write("net.mlir", MODEL)
    return project


@pytest.fixture(scope="module")
def measured(net):
    return measure(net, arguments="--size 24 --runs 7 --threads 1")


def test_rates_follow_from_the_work_and_the_time(measured):
    add = measured["entries"][1]
    assert (add["name"], add["runs"], add["inputs"]) == ("add", 7, ["1000xf32"] * 2)
    assert (add["elements"], add["bytes"], add["flop"]) == (2000, 12000, 1000)
    assert add["p10_ms"] <= add["p50_ms"] <= add["p90_ms"]
    assert add["gb_per_s"] == pytest.approx(12000 / add["p50_ms"] / 1e6)
    assert add["gelements_per_s"] == pytest.approx(add["gb_per_s"] / 6)
    peak = measured["peak"]
    assert add["of_peak_bandwidth"] == pytest.approx(add["gb_per_s"] / peak["gb_per_s"])
    assert add["of_peak_arithmetic"] == pytest.approx(
        add["gflop_per_s"] / peak["gflop_per_s"]["f32"]
    )


def test_each_kernel_has_its_share_and_its_work_at_the_real_size(measured):
    twice = measured["entries"][0]
    shares = [kernel["share"] for kernel in twice["kernels"]]
    assert sum(shares) == pytest.approx(1)
    assert shares == sorted(shares, reverse=True)
    products = [kernel for kernel in twice["kernels"] if kernel["name"].startswith("matmul")]
    assert sum(kernel["calls"] for kernel in products) == 2
    assert sum(kernel["flop"] for kernel in products) == pytest.approx(4 * 24 * 64 * 64, rel=0.02)


def test_the_run_is_saved_with_how_to_repeat_it(net, measured):
    assert json.loads((net.root / "build/net/cpu/bench.json").read_text()) == measured
    assert measured["device"] == "the CPU, 1 threads"
    assert measured["reproduce"].endswith(
        "scons -s 'args=--json --size 24 --runs 7 --threads 1' bench"
    )


def test_every_executable_takes_threads(net, measured):
    built = Executable(net.root / "build/net/cpu/net")
    options = ["--entry", "add", "--random", "--benchmark", "1", "--threads"]
    assert "3 threads" in built.run(*options, "3").stdout
    assert "--threads" in refusal(built.try_run(*options, "0"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [("--runs 0", "at least 1"), ("--entry ad", "Choose from: twice, add"), ("--fast", "--fast")],
)
def test_mistakes(net, measured, arguments, message):
    assert message in refusal(net.try_scons("bench", f"args={arguments}"))


@pytest.mark.parametrize(
    ("file", "chip", "instruction"),
    [("peaks", "sm_75", "HMMA"), ("peaks_sm_90a", "sm_90a", "HGMMA")],
)
def test_the_gpus_peak_kernels_assemble(tmp_path, file, chip, instruction):
    source = Path(scons_mlir.__file__).with_name("backends") / f"cuda/{file}.ptx.h"
    (tmp_path / "peaks.ptx").write_text(source.read_text().removeprefix('R"(').removesuffix(')"\n'))
    tool("cuda", "ptxas", f"-arch={chip}", "peaks.ptx", "-o", "peaks.cubin", cwd=tmp_path)
    assert instruction in tool("cuda", "nvdisasm", "peaks.cubin", cwd=tmp_path)


def test_no_credential_reaches_the_output_or_a_file(net):
    with socket.create_server(("127.0.0.1", 0)) as closed:
        address = f"127.0.0.1:{closed.getsockname()[1]}"
    secrets = [f"cache=http://me:hunter2@{address}", "hub_token=hunter2"]
    done = net.scons(*secrets, "bench", "args=--runs 1 --entry add")
    assert f"cache=http://{address} " in done.stdout
    assert "hunter2" not in done.stdout + done.stderr
    assert not any(b"hunter2" in f.read_bytes() for f in net.root.rglob("*") if f.is_file())
