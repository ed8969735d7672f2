"""`scons check`."""

import shutil

import numpy as np

from support import CASES, refusal

MODEL = """
func.func @f(%x: tensor<?x64xf32>, %w: tensor<64xf32>, %m: tensor<64x64xf32>, %bias: f32)
    -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %x, %c0 : tensor<?x64xf32>
  %e = math.exp %x : tensor<?x64xf32>
  %square = linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (m, k)>,
      affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%e, %m : tensor<?x64xf32>, tensor<64x64xf32>)
      outs(%x : tensor<?x64xf32>) -> tensor<?x64xf32>
  %start = tensor.splat %bias[%rows] : tensor<?xf32>
  %r = linalg.matvec ins(%square, %w : tensor<?x64xf32>, tensor<64xf32>)
      outs(%start : tensor<?xf32>) -> tensor<?xf32>
  return %r : tensor<?xf32>
}
"""

# It combines the threads' partial sums by taking the largest.
WRONG_SCHEDULE = """
{% from "steps.mlir" import any, distribute, step_through %}
{{ distribute(kernel, [1]) }}
{{ step_through(kernel, [4]) }}
%lanes = transform.param.constant {lanes = 8, combiner = "arith.maximumf"} -> !transform.any_param
transform.annotate %steps#1 "scons_mlir.shared_by" = %lanes : {{ any }}, !transform.any_param
"""


def test_a_right_model_agrees_with_plain_loops(project, target):
    project.write("net.mlir", MODEL)
    done = project.scons("model=net.mlir", f"target={target}", "emulate=yes", "check")
    assert "'f' agrees with plain loops on the CPU" in done.stdout


def test_recorded_results_come_first(project):
    for suffix in (".mlir", ".npz"):
        shutil.copy(CASES / f"strided_copy{suffix}", project.root / f"net{suffix}")
    assert "agrees with net.npz" in project.scons("model=net.mlir", "check").stdout

    with np.load(project.root / "net.npz") as recorded:
        arrays = dict(recorded)
    arrays["out0"][1, 2] += 1
    np.savez(project.root / "net.npz", **arrays)
    message = refusal(project.try_scons("model=net.mlir", "check"))
    assert "at [1, 2]" in message
    assert "Every kernel agrees with plain loops" in message


def test_a_wrong_schedule_is_caught_and_its_kernel_named(project):
    project.write("net.mlir", MODEL)
    project.write("wrong.mlir", WRONG_SCHEDULE)
    project.write_sconstruct(
        'env.MlirProgram("net", "net.mlir", schedules={"matvec_*": "wrong.mlir"})'
    )
    message = refusal(project.try_scons("target=sm_80", "emulate=yes", "check"))
    assert "The first kernel to differ from plain loops is matvec_Nx64_f32_" in message
    assert "with the schedule 'wrong'" in message


def test_results_that_are_all_nan_prove_nothing(project):
    project.write(
        "net.mlir",
        """
        func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
          %zeros = arith.subf %x, %x : tensor<4xf32>
          %r = arith.divf %zeros, %zeros : tensor<4xf32>
          return %r : tensor<4xf32>
        }
        """,
    )
    assert "no finite number" in refusal(project.try_scons("model=net.mlir", "check"))
