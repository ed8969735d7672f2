"""Control flow, state, and what the program checks as it runs."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from support import Project, refusal

LOOPS = """
!v = tensor<4xf32>
func.func @fibonacci(%x: !v, %y: !v, %n: index) -> (!v, !v) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r:2 = scf.for %i = %c0 to %n step %c1 iter_args(%a = %x, %b = %y) -> (!v, !v) {
    %sum = arith.addf %a, %b : !v
    scf.yield %sum, %a : !v, !v
  }
  return %r#0, %r#1 : !v, !v
}
func.func @power(%m: tensor<4x4xf32>, %x: !v, %limit: f32) -> !v {
  %c0 = arith.constant 0 : index
  %zeros = arith.constant dense<0.0> : !v
  %r = scf.while (%v = %x) : (!v) -> !v {
    %first = tensor.extract %v[%c0] : !v
    %small = arith.cmpf olt, %first, %limit : f32
    scf.condition(%small) %v : !v
  } do {
  ^bb0(%v: !v):
    %product = linalg.matvec ins(%m, %v : tensor<4x4xf32>, !v) outs(%zeros : !v) -> !v
    %next = math.absf %product : !v
    scf.yield %next : !v
  }
  return %r : !v
}
func.func @branch(%x: !v, %square: i1) -> !v {
  %chosen = scf.if %square -> !v {
    %a = arith.mulf %x, %x : !v
    scf.yield %a : !v
  } else {
    %b = arith.negf %x : !v
    scf.yield %b : !v
  }
  %other = math.exp %x : !v
  %zeros = arith.constant dense<0.0> : tensor<f32>
  %dot = linalg.dot ins(%other, %other : !v, !v) outs(%zeros : tensor<f32>) -> tensor<f32>
  %scalar = tensor.extract %dot[] : tensor<f32>
  %c0 = arith.constant 0 : index
  %r = tensor.insert %scalar into %chosen[%c0] : !v
  return %r : !v
}
func.func @grow(%x: tensor<?xf32>, %n: index) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%v = %x) -> tensor<?xf32> {
    %negated = arith.negf %v : tensor<?xf32>
    %longer = tensor.concat dim(0) %v, %negated : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
    scf.yield %longer : tensor<?xf32>
  }
  return %r : tensor<?xf32>
}
func.func @lookups(%x: !v, %ids: tensor<3xindex>, %at: index) -> (tensor<3xf32>, tensor<2xf32>) {
  %found = tensor.generate {
  ^bb0(%i: index):
    %id = tensor.extract %ids[%i] : tensor<3xindex>
    %value = tensor.extract %x[%id] : !v
    tensor.yield %value : f32
  } : tensor<3xf32>
  %part = tensor.extract_slice %x[%at] [2] [1] : !v to tensor<2xf32>
  return %found, %part : tensor<3xf32>, tensor<2xf32>
}
"""
X = np.float32([1, 2, 3, 4])


@pytest.fixture(scope="module", params=["cpu", "sm_80"])
def net(request, tmp_path_factory):
    return Project(tmp_path_factory.mktemp("programs")).build_text(LOOPS, request.param)


@pytest.mark.parametrize("steps", [0, 1, 5])
def test_a_loop_may_swap_its_tensors(net, steps):
    a, b = X, X * 10
    results = net(a, b, steps, options=["--entry", "fibonacci"])
    for _ in range(steps):
        a, b = a + b, a
    np.testing.assert_array_equal(results, [a, b])


def test_a_loop_may_read_what_it_replaces(net):
    matrix = np.random.default_rng(0).uniform(0.2, 1, (4, 4)).astype(np.float32)
    expected = X
    while expected[0] < 1000:
        expected = matrix @ expected
    (result,) = net(matrix, X, np.float32(1000), options=["--entry", "power"])
    np.testing.assert_allclose(result, expected, rtol=1e-5)


@pytest.mark.parametrize("square", [True, False])
def test_what_a_branch_yields_outlives_it(net, square):
    expected = X * X if square else -X
    expected[0] = np.exp(2 * X).sum()
    np.testing.assert_allclose(net(X, square, options=["--entry", "branch"])[0], expected, 1e-5)


def test_a_loop_may_change_a_size(net):
    expected = X
    for _ in range(3):
        expected = np.concatenate([expected, -expected])
    np.testing.assert_array_equal(net(X, 3, options=["--entry", "grow"])[0], expected)


def test_slices_are_checked(net):
    ids = np.array([0, 2, 3])
    found, part = net(X, ids, 2, options=["--entry", "lookups"])
    assert (list(found), list(part)) == ([1, 3, 4], [3, 4])
    for outside in (3, -1):
        done = net.try_run("--entry", "lookups", *net.input_options([X, ids, outside]))
        assert "lies outside its tensor" in refusal(done)


def test_a_product_and_what_follows_it_are_one_kernel(project):
    project.write(
        "net.mlir",
        """
        func.func @f(%x: tensor<8x16xf32>, %w: tensor<16x4xf32>) -> tensor<8x4xf32> {
          %zeros = arith.constant dense<0.0> : tensor<8x4xf32>
          %e = math.exp %x : tensor<8x16xf32>
          %p = linalg.matmul ins(%e, %w : tensor<8x16xf32>, tensor<16x4xf32>)
                             outs(%zeros : tensor<8x4xf32>) -> tensor<8x4xf32>
          %r = math.tanh %p : tensor<8x4xf32>
          return %r : tensor<8x4xf32>
        }
        """,
    )
    project.scons("model=net.mlir", "until=plan")
    program = next(project.root.glob("build/net.mlir/cpu/*-plan.mlir")).read_text()
    assert re.findall(r"call @([a-z]+)", program) == ["map", "matmul"]  # exp is not redone


def test_state_that_is_computed_anew_is_kept(project):
    text = """
    func.func @f(%w: tensor<4x4xf32>, %s: tensor<4xf32> {scons_mlir.state = "s"})
        -> (tensor<4xf32>, tensor<4xf32> {scons_mlir.state = "s"}) {
      %one = arith.constant dense<1.0> : tensor<4xf32>
      %sum = linalg.matvec ins(%w, %s : tensor<4x4xf32>, tensor<4xf32>)
          outs(%one : tensor<4xf32>) -> tensor<4xf32>
      %next = math.sqrt %sum : tensor<4xf32>
      return %next, %next : tensor<4xf32>, tensor<4xf32>
    }"""
    project.scons(f"model={project.write('net.mlir', text)}", "module")
    script = "import net, numpy as np; w = np.full((4, 4), 2, 'f4'); net.f(w); print(net.f(w)[0])"
    folder = project.root / "build/net.mlir/cpu"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=folder) == b"3.0\n"


def test_state_that_would_be_copied_fails_the_build(project):
    project.write(
        "net.mlir",
        """
        func.func @f(%s: tensor<4xf32> {scons_mlir.state = "s"})
            -> (tensor<4xf32> {scons_mlir.state = "s"}, tensor<4xf32>) {
          %one = arith.constant dense<[1.0, 2.0]> : tensor<2xf32>
          %next = tensor.insert_slice %one into %s[0] [2] [1] : tensor<2xf32> into tensor<4xf32>
          %change = arith.subf %next, %s : tensor<4xf32>
          return %next, %change : tensor<4xf32>, tensor<4xf32>
        }
        """,
    )
    assert 'does not update state "s" in place' in refusal(project.try_scons("model=net.mlir"))


def test_a_flipped_window_must_fit_its_input(project, target):
    convolve = project.build_file(Path(__file__).with_name("flipped_window_too_short.mlir"), target)
    signal, taps, start = (np.arange(n, dtype=np.float32) ** 2 for n in (6, 3, 4))
    np.testing.assert_array_equal(
        convolve(signal, taps, start)[0], np.convolve(signal, taps, "valid") + start
    )
    assert "outside its tensor" in refusal(
        convolve.try_run(*convolve.input_options([signal[:4], taps, start]))
    )
