"""A bad index, a divisor of zero or a model's own assert stops the program, on every target."""

from pathlib import Path

import numpy as np
import pytest

from support import Project, refusal

MODEL = Path(__file__).with_name("run_time_checks.mlir")
TABLE = np.float32([10, 20, 30, 40, 50])
ROWS = np.arange(10, dtype=np.float32).reshape(5, 2)
OUTSIDE, BY_ZERO = "outside its tensor", "divided by zero"
LEAST = -(2**31)
i32, i64 = np.int32, np.int64

RIGHT = [
    ("embed", [ROWS, i64([4, 0, 2])], [ROWS[[4, 0, 2]]]),
    ("embed", [ROWS[:, :0], i64([9, 9, 9])], [ROWS[:3, :0]]),
    ("computed", [TABLE, i32([9, -1]), i32([-5, 1])], [[50, 10]]),
    ("computed", [TABLE[:0], i32([]), i32([])], [[]]),
    ("shifted", [TABLE, i64(2)], [[30, 20, 10]]),
    ("shifted", [TABLE, i64(4)], [[50, 40, 30]]),
    ("squares", [TABLE, i64(3)], [[10, 20, 50]]),
    ("optional", [TABLE, i32([-7, 4])], [[0, 100], [0, 50]]),
    ("prefix_sums", [TABLE, i32([0, 5, 2])], [[0, 150, 30]]),
    ("automaton", [i32([[1, 0], [1, 7]]), i32([1, 0, 0, 1])], [7]),
    ("repeated", [TABLE, i32([1, 2, 0]), i64(2)], [[30, 10, 20]]),
    ("repeated", [TABLE, i32([9]), i64(0)], [TABLE]),
    ("padded", [TABLE[:2], TABLE], [[10, 20, *TABLE]]),
    ("divide", [i32([7, -7, LEAST]), i32([2, 2, -1])], [[3, -3, LEAST], [1, -1, 0]]),
    ("divide_scalars", [i32(-7), i32(2)], [-4]),
    ("divide_scalars", [i32(LEAST), i32(-1)], [LEAST]),
    ("scatter", [ROWS[:2, :1], TABLE[:3], i32([[2], [0]])], [[2, 20, 0]]),
    ("chase_in_kernel", [i32([0, 0, 1]), i32([2])], [[3]]),
    ("chase_on_host", [i32([0, 0, 1]), i32([2, 1])], [[0, 0]]),
    ("foldable", [i32([4, 0]), i64(4), i64(4), i64(3), i64([[4]])], [[7, 7], 7, 4, [7, 7], [7]]),
    ("sliced", [TABLE, i64(3), i64(2)], [TABLE, TABLE[:2]]),
]
WRONG = [
    ("sliced", [TABLE, i64(4), i64(2)], OUTSIDE),
    ("sliced", [TABLE, i64(3), i64(1)], "needs to be equal"),
    ("foldable", [i32([5, 0]), i64(4), i64(4), i64(3), i64([[4]])], OUTSIDE),
    ("foldable", [i32([4, 0]), i64(5), i64(4), i64(3), i64([[4]])], OUTSIDE),
    ("foldable", [i32([4, 0]), i64(4), i64(5), i64(3), i64([[4]])], OUTSIDE),
    ("foldable", [i32([4, 0]), i64(4), i64(4), i64(4), i64([[4]])], OUTSIDE),
    ("foldable", [i32([4, 0]), i64(4), i64(4), i64(3), i64([[5]])], OUTSIDE),
    ("scatter", [ROWS[:2, :1], TABLE[:3], i32([[3], [0]])], OUTSIDE),
    ("chase_in_kernel", [i32([0, 0, 99]), i32([2])], OUTSIDE),
    ("chase_on_host", [i32([0, 0, 99]), i32([2, 1])], OUTSIDE),
    ("embed", [ROWS, i64([0, 5, -1])], 'the "id" is 100% unknown'),
    ("embed", [ROWS, i64([0, -1, 0])], OUTSIDE),
    ("embed", [ROWS, i64([0, -(2**32), 0])], OUTSIDE),
    ("computed", [TABLE, i32([4, 0]), i32([1, 0])], OUTSIDE),
    ("computed", [TABLE, i32([0] * 70_000), i32([0] * 69_999 + [5])], OUTSIDE),
    ("shifted", [TABLE, i64(1)], OUTSIDE),
    ("shifted", [TABLE, i64(5)], OUTSIDE),
    ("squares", [TABLE, i64(4)], OUTSIDE),
    ("optional", [TABLE, i32([-7, 5])], OUTSIDE),
    ("prefix_sums", [TABLE, i32([0, 6])], OUTSIDE),
    ("automaton", [i32([[1, 0], [1, 7]]), i32([0, 1, 0])], OUTSIDE),
    ("repeated", [TABLE, i32([1, 4, 0]), i64(2)], OUTSIDE),
    ("divide", [i32([7, 7]), i32([1, 0])], BY_ZERO),
    ("divide_scalars", [i32(7), i32(0)], BY_ZERO),
    ("count", [i32([1, -1, 1])], "counts are not negative"),
]


@pytest.fixture(scope="module", params=["cpu", "sm_80", "kokkos", "vulkan"])
def built(request, tmp_path_factory):
    return Project(tmp_path_factory.mktemp("checks")).build_file(MODEL, request.param)


def test_good_inputs_give_their_results(built):
    for entry, inputs, expected in RIGHT:
        results = built(*inputs, options=["--entry", entry])
        for result, wanted in zip(results, expected, strict=True):
            np.testing.assert_array_equal(result, wanted, err_msg=entry)


def test_bad_inputs_stop_the_program(built):
    for entry, inputs, message in WRONG:
        done = built.try_run("--entry", entry, *built.input_options(inputs), timeout=120)
        assert message in refusal(done)


@pytest.mark.parametrize(("entry", "integers"), [("divide", "1 to 7"), ("automaton", "0 to 1")])
def test_random_integers_suit_the_model(built, entry, integers):
    assert integers in built.run("--entry", entry, "--random", "--size", "99").stderr
