import pytest

from gguf_support import make_checkpoint
from support import Project

SCONSTRUCT = """
name, kind = env.MlirVariable("checkpoint", "", ""), env.MlirVariable("quantize", "none", "")
Default(env.MlirCheckpoint("net", name, quantize=kind))
"""


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project").mkdir()
    return Project(tmp_path / "project", SCONSTRUCT)


@pytest.fixture
def tiny(tmp_path):
    return make_checkpoint(tmp_path / "tiny")
