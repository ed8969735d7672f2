"""A script finds the op that the model has, whatever the stages have made of its loops."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from cuda_support import small_integers
from support import Executable, Project

SCRIPT = """
!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op) {
    %found = transform.structured.match ops{["linalg.NAME"]} in %root : (!op) -> !op
    %one = transform.split_handle %found {pass_through_empty_handle = false} : (!op) -> !op
    %tile, %tiles = transform.structured.tile_using_forall %one tile_sizes [2] : (!op) -> (!op, !op)
    transform.yield
  }
}
"""


def convolve(image, filters):
    windows = sliding_window_view(image, filters.shape[2:], (2, 3))[:, :, ::2, ::2]
    return np.einsum("nchwij,fcij->nfhw", windows, filters)


#: The shapes of the operands, what the op computes, and its attributes.
OPS = {
    "matmul": ([(40, 24), (24, 200)], np.matmul, ""),
    "matvec": ([(9, 33), (33,)], np.matmul, ""),
    "batch_matmul": ([(3, 40, 8), (3, 8, 130)], np.matmul, ""),
    "matmul_transpose_b": ([(1, 8), (70, 8)], lambda a, b: a @ b.T, ""),
    "conv_2d_nchw_fchw": (
        [(1, 3, 15, 15), (70, 3, 3, 3)],
        convolve,
        "{strides = dense<2> : tensor<2xi64>}",
    ),
    "sub": ([(5, 7), (5, 7)], np.subtract, ""),
}


def operands(name):
    return [small_integers(shape, "f32", seed) for seed, shape in enumerate(OPS[name][0])]


def model(name):
    _, compute, attributes = OPS[name]
    arrays = [*operands(name), compute(*operands(name))]
    a, b, c = (f"tensor<{'x'.join(map(str, array.shape))}xf32>" for array in arrays)
    return f"""
    func.func @{name}(%a: {a}, %b: {b}) -> {c} {{
      %zero = arith.constant 0.0 : f32
      %e = tensor.empty() : {c}
      %f = linalg.fill ins(%zero : f32) outs(%e : {c}) -> {c}
      %r = linalg.{name} {attributes} ins(%a, %b : {a}, {b}) outs(%f : {c}) -> {c}
      return %r : {c}
    }}"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    lines = [f"env.MlirProgram('{n}', '{n}.mlir', schedules={{'*': 'for_{n}.mlir'}})" for n in OPS]
    project = Project(tmp_path_factory.mktemp("named"), "\n".join(lines))
    for name in OPS:
        project.write(f"{name}.mlir", model(name))
        project.write(f"for_{name}.mlir", SCRIPT.replace("NAME", name))
    project.scons("target=cpu,sm_80", "emulate=yes")
    return project


@pytest.mark.parametrize("name", OPS)
def test_the_script_tiles_the_op(project, target, name):
    folder = project.root / "build" / name / target
    assert f"linalg.{name} " in next(folder.glob("*-schedule.mlir")).read_text()
    (result,) = Executable(folder / name)(*operands(name))
    np.testing.assert_array_equal(result, OPS[name][1](*operands(name)))
