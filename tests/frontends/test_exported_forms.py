"""Forms that exporters and upstream's examples write, and MLIR 21 does not take as they are."""

from pathlib import Path

import numpy as np
import pytest

from support import Executable, refusal

X = np.float32([1, -2, 3, 4])
V = "tensor<4xf32>"
NEGATE = f"func.func @f(%x: {V}) -> {V} {{ %r = arith.negf %x : {V} return %r : {V} }}"
TABLE = np.arange(100, dtype=np.float32).reshape(10, 10).tolist()

FORMS = {
    "an inner module": (f"module {{ module @net {{ {NEGATE} }} }}", -X),
    "its own transform script": (
        NEGATE
        + """
        module attributes {transform.with_named_sequence} {
          transform.named_sequence @__transform_main(%root: !transform.any_op) { transform.yield }
        }""",
        -X,
    ),
    "a slice that TOSA would fold": (
        f"""func.func @f(%x: {V}) -> tensor<1x1xf32> {{
          %c = "tosa.const"() {{value = dense<{TABLE}> : tensor<10x10xf32>}}
              : () -> tensor<10x10xf32>
          %r = "tosa.slice"(%c) {{start = array<i64: 3, 4>, size = array<i64: 1, 1>}}
              : (tensor<10x10xf32>) -> tensor<1x1xf32>
          return %r : tensor<1x1xf32>
        }}""",
        [[34]],
    ),
    "a named op that is gone": (
        f"""func.func @f(%x: {V}) -> {V} {{
          %r = linalg.elemwise_unary {{fun = #linalg.unary_fn<abs>}} ins(%x : {V}) outs(%x : {V})
              -> {V}
          return %r : {V}
        }}""",
        abs(X),
    ),
    "a parallel reduction of 17": (
        """func.func @f(%x: memref<4xf32>) -> f32 {
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %c4 = arith.constant 4 : index
          %zero = arith.constant 0.0 : f32
          %r = scf.parallel (%i) = (%c0) to (%c4) step (%c1) init (%zero) -> f32 {
            %v = vector.load %x[%c0] : memref<4xf32>, vector<4xf32>
            %e = vector.extract %v[2] : vector<4xf32>
            scf.reduce(%e) : f32 {
            ^bb0(%a: f32, %b: f32):
              %s = arith.addf %a, %b : f32
              scf.reduce.return %s : f32
            }
          }
          return %r : f32
        }""",
        12,
    ),
    "a buffer opened without restrict": (
        f"""func.func @f(%x: memref<4xf32>) -> {V} {{
          %t = bufferization.to_tensor %x : memref<4xf32>
          %r = arith.negf %t : {V}
          return %r : {V}
        }}""",
        -X,
    ),
    "a branch of TOSA with arguments": (
        f"""func.func @f(%x: {V}) -> {V} {{
          %yes = arith.constant dense<true> : tensor<i1>
          %r = "tosa.cond_if"(%yes, %x) ({{
          ^bb0(%a: {V}):
            %sum = tosa.add %a, %a : ({V}, {V}) -> {V}
            tosa.yield %sum : {V}
          }}, {{
          ^bb0(%a: {V}):
            tosa.yield %a : {V}
          }}) : (tensor<i1>, {V}) -> {V}
          return %r : {V}
        }}""",
        2 * X,
    ),
}

SHARED_MEMORY = """
!shared = memref<4xf32, #gpu.address_space<workgroup>>
func.func @f(%x: memref<4xf32>) {
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %c4 = arith.constant 4 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
      threads(%tx, %ty, %tz) in (%sx = %c4, %sy = %c1, %sz = %c1) workgroup(%s : !shared) {
    %mine = memref.load %x[%tx] : memref<4xf32>
    memref.store %mine, %s[%tx] : !shared
    gpu.barrier
    %other = arith.subi %c3, %tx : index
    %theirs = memref.load %s[%other] : !shared
    memref.store %theirs, %x[%tx] : memref<4xf32>
    gpu.terminator
  }
  return
}
"""


@pytest.mark.parametrize("name", FORMS)
def test_form(project, name):
    text, expected = FORMS[name]
    np.testing.assert_array_equal(project.build_text(text, "cpu")(X)[0], expected)


def test_scripts_are_dropped_whatever_their_syntax(project):
    scripts = """
    transform.sequence failures(propagate) {
    ^bb0(%root: !transform.any_op):  // a stray }
      transform.no_such_op %root {text = "}"}
    }
    module attributes {transform.with_named_sequence} {
      transform.named_sequence private @declared(!transform.any_op {transform.readonly})
      transform.named_sequence @__transform_main(%op: !transform.any_op {transform.readonly})
          attributes {note} {
        %tiled, %loop = transform.structured.tile_using_for %op [2]
            : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
        transform.yield
      }
    }
    """
    project.write("net.mlir", scripts + NEGATE)
    assert "script is not applied" in project.scons("model=net.mlir", "until=upgrade").stderr
    upgraded = next(project.root.glob("build/net.mlir/*-upgrade.mlir")).read_text()
    assert "arith.negf" in upgraded
    assert "transform" not in upgraded


@pytest.mark.parametrize("pipeline", ["tuned", "reference"])
def test_tasks_run_in_order_and_tensors_are_freed_once(project, pipeline):
    model = Path(__file__).with_name("tasks.mlir")
    project.scons(f"model={model}", f"pipeline={pipeline}")
    (path,) = project.root.glob("build/tasks.mlir/cpu*/tasks")
    np.testing.assert_array_equal(Executable(path)(X)[0], X * [16, 8, 8, 8])


def test_a_launch_with_shared_memory(project):
    np.testing.assert_array_equal(project.build_text(SHARED_MEMORY, "sm_80")(X)[0], X[::-1])


def test_a_cast_from_a_quantized_type_is_refused_by_name(project):
    type = "tensor<4x!quant.uniform<i8:f32, 0.5>>"
    project.write(
        "net.mlir",
        f"""func.func @f(%x: {type}) -> tensor<4xf32> {{
          %same = tosa.identity %x : ({type}) -> {type}
          %r = quant.dcast %same : {type} to tensor<4xf32>
          return %r : tensor<4xf32>
        }}""",
    )
    assert "'quant.dcast'" in refusal(project.try_scons("model=net.mlir", "until=upgrade"))


@pytest.mark.parametrize(
    ("op", "result", "cause"),
    [
        ("cast %x", "tensor<4xf8E5M2>", "'tosa.cast' on f8E5M2 is not supported"),
        (
            'custom %x {operator_name = "a", domain_name = "b", implementation_attrs = ""}',
            V,
            "'tosa.custom' has no defined meaning",
        ),
    ],
    ids=["8-bit floats", "custom"],
)
def test_tosa_that_cannot_be_lowered_is_refused_by_name(project, op, result, cause):
    text = f"func.func @f(%x: {V}) {{ %r = tosa.{op} : ({V}) -> {result} return }}"
    project.write("net.mlir", text)
    assert cause in refusal(project.try_scons("model=net.mlir", "until=upgrade"))
