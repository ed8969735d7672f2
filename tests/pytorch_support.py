"""Runs PyTorch itself, for models' files and for the results that they should give."""

import os
import subprocess
import textwrap

import numpy as np

from support import TOOLCHAINS, succeeded


def run_in_torch(folder, script):
    chain = TOOLCHAINS["torch"]
    command = [chain.tool("python"), "-c", textwrap.dedent(script)]
    environment = os.environ | chain.environment()
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    return succeeded(done).stdout


def photograph(name):
    """One of scikit-image's."""
    return next(TOOLCHAINS["torch"].install().glob(f"lib/*/site-packages/skimage/data/{name}"))


def assert_close(got, expected):
    assert got.shape == expected.shape
    assert abs(got.astype(float) - expected).max() <= 1e-3 * abs(expected).max()


def assert_each_element(results, outputs, atol=0):
    """With NaNs, infinities and the signs of zeros."""
    for number, (got, expected) in enumerate(zip(results, outputs, strict=True)):
        message = f"result {number}"
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(got, expected, 1e-5, atol, err_msg=message, strict=True)
            signs = (np.signbit(each[expected == 0]) for each in (got, expected))
            np.testing.assert_array_equal(*signs, err_msg=message)
        else:
            np.testing.assert_array_equal(got, expected, err_msg=message, strict=True)
