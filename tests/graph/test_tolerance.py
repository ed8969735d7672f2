"""What `check` and `tune` take for the same numbers."""

import numpy as np
import pytest

from scons_mlir.commands.check.compare import difference

RANDOM = np.random.default_rng(0)
LOGITS = RANDOM.normal(0, 3, 1000).astype(np.float32)


@pytest.mark.parametrize("mask", [-1e3, -1e4, -1e9, 1e9, np.finfo("f4").min, -np.inf])
@pytest.mark.parametrize("masked", [1, 900, 999])
def test_masks_hide_no_error(mask, masked):
    expected = LOGITS.copy()
    expected[:masked] += np.float32(mask)
    got = expected * np.float32(1 - 1e-6)
    assert difference(got, expected, "f32", "f32") is None
    got[-1] += 0.1
    assert "at [999]" in difference(got, expected, "f32", "f32")


def test_one_large_value_hides_no_error():
    expected = np.append(LOGITS, np.float32(3000))
    assert difference(np.append(LOGITS * 1.1, 3000), expected, "f32", "f32")


@pytest.mark.parametrize("scale", [1e-20, 1, 1e6, 1e20])
def test_sums_in_another_order_agree(scale):
    terms = (RANDOM.normal(size=(500, 300)) * scale).astype(np.float32)
    terms[0, 150:] = -terms[0, :150]
    forwards, backwards = (np.cumsum(terms[:, ::step], 1)[:, -1] for step in (1, -1))
    assert not np.array_equal(forwards, backwards)
    assert difference(forwards, backwards, "f32", "f32") is None


@pytest.mark.parametrize("wrong", [np.nan, np.inf, -np.inf])
def test_what_is_not_finite_must_be_in_its_place(wrong):
    one, other = np.float32([1, wrong]), np.float32([1, 2])
    assert difference(one, other, "f32", "f32") and difference(other, one, "f32", "f32")
    assert difference(one, one, "f32", "f32") is None


@pytest.mark.parametrize("expected", [[-1e9, -1e9, -1e9, -3e38, -2.72], [-1e9, 0, 0]])
def test_several_masks_and_zeros_hide_no_error(expected):
    assert difference(np.float32([*expected[:-1], 0.5]), np.float32(expected), "f32", "f32")
