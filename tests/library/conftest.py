import shutil
from pathlib import Path

import numpy as np
import pytest

from support import Project, save_weights

SCONSTRUCT = """
env = Environment(tools=["default", scons_mlir.generate], CCFLAGS="-Wall -Wextra -Werror -std=c99")
weights = env.MlirCheckpoint("net", "weights")
models = {"net": {"checkpoint": weights}, "nested": {}}
for name, options in models.items():
    env.MlirModule(name, f"{name}.mlir", **options)
for shared in (False, True):
    libraries = [
        env.MlirLibrary(name, f"{name}.mlir", shared=shared, **options)
        for name, options in models.items()
    ]
    if shared:
        env.Program("bin/shared", ["app.o", libraries])
    else:
        env.Program("together", "together.c", LIBS=libraries[:1])
        env.Program("bin/static", env.Object("app.c"), LIBS=libraries)
"""


@pytest.fixture(scope="package")
def w():
    return np.random.default_rng(0).standard_normal((4, 3), np.float32)


@pytest.fixture(scope="package")
def libraries(tmp_path_factory, w):
    """A project with two models. The space and the comma would each split a careless flag."""
    project = Project(tmp_path_factory.mktemp("libraries") / "my project, v2", SCONSTRUCT)
    for name in ("net.mlir", "nested.mlir", "app.c", "together.c"):
        shutil.copy(Path(__file__).with_name(name), project.root)
    for name, array in (("weights", w), ("doubled", 2 * w), ("misfit", w.T)):
        save_weights(project.root / name / "model.safetensors", {"w": array})
        project.write(f"{name}/config.json", "{}")
    return project
