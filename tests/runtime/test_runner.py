"""The generic runner, and the files that it reads and writes."""

import ctypes.util
import re
import shutil
import subprocess

import numpy as np
import pytest

from support import Project, refusal

MODEL = """
func.func @add(%a: tensor<?x3xf32>, %b: tensor<?x3xf32>) -> tensor<?x3xf32> {
  %sum = arith.addf %a, %b : tensor<?x3xf32>
  return %sum : tensor<?x3xf32>
}
func.func @main(%x: tensor<2x3x4xi16>, %scale: f32) -> (tensor<2x3x4xi1>, f32) {
  %zero = arith.constant dense<0> : tensor<2x3x4xi16>
  %positive = arith.cmpi sgt, %x, %zero : tensor<2x3x4xi16>
  %twice = arith.addf %scale, %scale : f32
  return %positive, %twice : tensor<2x3x4xi1>, f32
}
func.func @narrow(%x: tensor<3xbf16>) -> tensor<3xbf16> {
  %square = arith.mulf %x, %x : tensor<3xbf16>
  return %square : tensor<3xbf16>
}
func.func @same(%a: tensor<2xi64>, %b: tensor<1xui64>, %c: i32, %d: tensor<1xcomplex<f32>>)
    -> (tensor<2xi64>, tensor<1xui64>, i32, tensor<1xcomplex<f32>>) {
  return %a, %b, %c, %d : tensor<2xi64>, tensor<1xui64>, i32, tensor<1xcomplex<f32>>
}
func.func @turn(%x: f32) -> f32 {
  %y = arith.negf %x : f32
  return %y : f32
}
"""
ADD = ("--entry", "add")
ROWS = np.arange(12, dtype=np.float32).reshape(4, 3)
SHORTS = np.random.default_rng(0).integers(-9, 9, (2, 3, 4), dtype=np.int16)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("runner"))
    return {target: project.build_text(MODEL, target) for target in ("cpu", "sm_80")}


@pytest.fixture
def net(built):
    return built["cpu"]


@pytest.mark.parametrize("saved", [SHORTS, np.asfortranarray(SHORTS), SHORTS.astype(">i2")])
def test_any_layout_and_byte_order_is_read_as_numpy_does(built, target, saved):
    positive, twice = built[target](saved, np.float32(1.5), options=["--entry", "main"])
    np.testing.assert_array_equal(positive, SHORTS > 0, strict=True)
    np.testing.assert_array_equal(twice, np.float32(3), strict=True)


def test_bf16_travels_as_float32(built, target):
    (squares,) = built[target](np.float32([1.5, -2, 0.25]), options=["--entry", "narrow"])
    np.testing.assert_array_equal(squares, np.float32([2.25, 4, 0.0625]), strict=True)


def test_integers_are_printed_exactly_and_complex_numbers_whole(net):
    inputs = [np.int64([2**53 + 1, -(2**63)]), np.uint64([2**64 - 1]), np.int32(-123456789)]
    done = net.run("--entry", "same", *net.input_options([*inputs, np.complex64([1.5 - 2j])]))
    assert done.stdout.splitlines() == [
        f"0: 2xi64 [{2**53 + 1}, {-(2**63)}]",
        f"1: 1xui64 [{2**64 - 1}]",
        "2: i32 [-123456789]",
        "3: 1xcomplex<f32> [1.5-2j]",
    ]


def test_a_raw_file_of_the_right_size_is_an_input(net, tmp_path):
    SHORTS.tofile(tmp_path / "x.bin")
    options = ["--entry", "main", "--input", tmp_path / "x.bin", "--random"]
    np.testing.assert_array_equal(net(options=options)[0], SHORTS > 0)
    (tmp_path / "x.bin").write_bytes(bytes(47))
    assert "47 bytes where 2x3x4xi16 takes 48" in refusal(net.try_run(*options))


def test_random_inputs_follow_the_seed_on_every_target(built):
    def result(target, seed):
        return built[target](options=[*ADD, "--random", "--size", "5", "--seed", seed])[0]

    assert result("cpu", "1").shape == (5, 3)
    np.testing.assert_array_equal(result("cpu", "1"), result("sm_80", "1"))
    assert (result("cpu", "1") != result("cpu", "2")).all()


def test_benchmark_prints_the_median(net):
    assert re.match(r"P50 [\d.]+ ms", net.run(*ADD, "--random", "--benchmark", "3").stdout)


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        (
            [ROWS, ROWS.astype(np.float64)],
            "holds float64 of shape (4, 3), but the model takes float32",
        ),
        ([ROWS, ROWS.T], "shape (3, 4), but the model takes float32 of shape (any, 3)"),
        ([ROWS, ROWS.ravel()], "shape (12,)"),
        ([ROWS, ROWS[:2]], "sizes that the model needs to be equal differ"),
        ([ROWS, np.zeros(2, "f4,f4")], "records"),
        ([ROWS], "takes 2 input(s) (?x3xf32, ?x3xf32), and got 1"),
    ],
)
def test_wrong_inputs_are_refused_and_nothing_is_written(built, target, tmp_path, inputs, cause):
    net = built[target]
    done = net.try_run(*ADD, *net.input_options(inputs), "--output", tmp_path / "out")
    assert cause in refusal(done)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("length", "cause"), [(0, "not a .npy"), (20, "header"), (-4, "truncated")]
)
def test_a_cut_off_file_is_refused(net, length, cause):
    options = net.input_options([ROWS, ROWS])
    options[1].write_bytes(options[1].read_bytes()[:length])
    assert cause in refusal(net.try_run(*ADD, *options))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--random"], "Choose one with --entry: add, main, narrow"),
        (["--entry", "sub"], "no entry 'sub'"),
        ([*ADD, "--input", "absent.npy", "--random"], "absent.npy: cannot be opened"),
        ([*ADD, "--random", "--benchmark", "0"], "at least 1"),
        (["--inptu", "x"], "--inptu"),
        (["--ent", "add"], "'--ent' was not expected"),
        (["add"], "'add' was not expected"),
        (["--entry"], "--entry needs a value"),
        ([*ADD, *ADD], "--entry is given twice"),
        ([*ADD, "--seed=1.5"], "--seed: must be a whole number"),
    ],
)
def test_wrong_options_are_refused(net, options, cause):
    assert cause in refusal(net.try_run(*options))


def test_help_lists_the_options_with_their_defaults(net):
    assert re.search(r"--seed INT \[0\] +For --random", net.run("--entry=add", "-h").stdout)


def test_without_a_gpu_it_says_so_in_one_line(built):
    command = [built["sm_80"].path, *ADD, "--random"]
    done = subprocess.run(command, env={"CUDA_VISIBLE_DEVICES": ""}, capture_output=True, text=True)
    cause = "finds no GPU" if ctypes.util.find_library("cuda") else "no NVIDIA driver"
    assert cause in refusal(done)
    assert done.stderr.count("\n") == 1


@pytest.mark.parametrize("flags", ["-r", "-r --preserve=xattr"])
def test_further_results_are_removed_from_a_copied_folder(net, tmp_path, flags):
    net.run("--entry", "same", "--random", "--output", tmp_path / "first")
    np.save(tmp_path / "first/3.npy", ROWS)
    subprocess.run(["cp", *flags.split(), "first", "copy"], cwd=tmp_path, check=True)
    net.run(*ADD, "--random", "--output", tmp_path / "copy")
    assert sorted(path.stem for path in tmp_path.glob("copy/*")) == ["0", "3"]


def test_only_an_earlier_runs_further_results_are_removed(net, tmp_path):
    def left():
        return sorted(path.stem for path in tmp_path.iterdir())

    four = ("--entry", "same", "--random", "--output", tmp_path)
    net.run(*four)
    net.run(*ADD, "--random", "--output", tmp_path)
    assert left() == ["0"]

    net.run(*four)
    np.save(tmp_path / "2.npy", ROWS)
    shutil.copy2(tmp_path / "3.npy", tmp_path / "4.npy")
    net.run(*ADD, "--random", "--output", tmp_path)
    assert left() == ["0", "2", "4"]

    net.run("--entry", "main", "--random", "--output", tmp_path)
    net.run("--entry", "turn", "--input", tmp_path / "1.npy", "--output", tmp_path)
    assert left() == ["0", "1", "2", "4"]
