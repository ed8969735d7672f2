import pytest

pytest.register_assert_rewrite("support")

from support import TARGETS, Project  # noqa: E402


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture(params=TARGETS)
def target(request):
    return request.param
