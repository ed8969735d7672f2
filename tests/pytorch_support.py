"""Runs PyTorch itself, for models' files and for the results that they should give."""

import os
import subprocess
import textwrap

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
