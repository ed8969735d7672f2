from pathlib import Path

import pytest

from support import Project


@pytest.fixture(scope="package")
def sparse_project(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("sparse") / "my project")


@pytest.fixture(scope="package")
def encodings(sparse_project):
    """Builds encodings.mlir for a target, once."""
    model, built = Path(__file__).with_name("encodings.mlir"), {}

    def build(target):
        if target not in built:
            built[target] = sparse_project.build_file(model, target)
        return built[target]

    return build
