"""Small inputs that break a naive pipeline. Each .npz holds inputs and NumPy's results."""

import numpy as np
import pytest

from emulator_support import every_emulation
from support import CASES


@pytest.mark.parametrize("name", sorted(path.stem for path in CASES.glob("*.mlir")))
def test_case(project, target, name, monkeypatch):
    with np.load(CASES / f"{name}.npz") as arrays:
        inputs, expected = (
            [arrays[key] for key in sorted(arrays) if key.startswith(kind)]
            for kind in ("in", "out")
        )
    executable = project.build_file(CASES / f"{name}.mlir", target)
    for _ in every_emulation(target, monkeypatch):
        for result, wanted in zip(executable(*inputs), expected, strict=True):
            np.testing.assert_allclose(result, wanted, rtol=1e-5, atol=1e-6, strict=True)
