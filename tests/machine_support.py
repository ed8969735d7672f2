"""What some tests need of the machine, beyond the pinned toolchains. .ci/run provides it all."""

import os
import shutil

import pytest


def lacking(reason):
    """Skips the test, except in CI, where a skip would go unnoticed."""
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)


def system_program(name, debian_package):
    found = shutil.which(name) or shutil.which(name, path="/usr/sbin")
    return found or lacking(f"needs {name}: apt-get install {debian_package}")
