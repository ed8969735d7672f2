"""The ops and types that the other targets are tested with."""

import numpy as np
import pytest

from program.test_ops import CASES, OPS, M
from support import Project, refusal


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("ops")).build_file(OPS, "kokkos")


@pytest.mark.parametrize("name", CASES)
def test_op(built, name):
    inputs, expected = CASES[name]
    for result, wanted in zip(built(*inputs, options=["--entry", name]), expected, strict=True):
        np.testing.assert_allclose(result, wanted, rtol=1e-6, strict=True)


def test_sizes_that_do_not_fit_are_refused(built):
    options = built.input_options([M, np.int32([5, 6])])
    assert "sizes" in refusal(built.try_run("--entry", "reshape", *options))


def test_a_type_that_the_emitter_lacks_is_named(project):
    project.write(
        "net.mlir",
        """
        func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
          %narrow = arith.truncf %x : tensor<4xf32> to tensor<4xf8E5M2>
          %wide = arith.extf %narrow : tensor<4xf8E5M2> to tensor<4xf32>
          return %wide : tensor<4xf32>
        }
        """,
    )
    done = project.try_scons("model=net.mlir", "target=kokkos", "until=emit")
    assert "the type f8E5M2" in refusal(done)
