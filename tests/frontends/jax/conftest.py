import pytest

from support import Project


@pytest.fixture
def project(tmp_path_factory):
    """The tests share its folder, so that the runtime is compiled once."""
    return Project(tmp_path_factory.getbasetemp() / "jax")
