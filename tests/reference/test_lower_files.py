"""Files that start below tensors, or print, build under the default pipeline."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from scons_mlir.backends.reference.survey import Survey, survey
from support import ROOT, Executable, Project, refusal, tool

HERE = Path(__file__).parent


def test_a_main_that_prints(project, target, tmp_path):
    done = project.scons("-s", f"model={HERE / 'prints.mlir'}", f"target={target}", "run")
    assert done.stdout.splitlines()[1:] == ["[1,  4,  9]", "14", "( 14, 14 )"]
    assert "reference stages" in done.stderr

    moved = shutil.copytree(project.root / "build/prints.mlir" / target, tmp_path / "moved")
    loaded = subprocess.check_output(["ldd", moved / "prints"], text=True)
    folders = re.findall(r"=> (\S+)/lib(?:mlir|stdc|gcc)", loaded)
    assert {Path(folder) for folder in folders} == {moved}
    assert "not found" not in loaded


def test_hand_written_kernels(project):
    forward = project.build_file(HERE / "launches.mlir", "sm_80")
    x, y = np.arange(128, dtype=np.float32).reshape(2, 64)
    launches = 200_000  # their arguments would overflow the stack if it were not restored
    (written,) = forward(x, y, np.int64(launches))
    np.testing.assert_array_equal(written, 2 * x + y + launches * (np.arange(64) < 2))


def test_a_kernel_is_refused_on_the_cpu(project):
    done = project.try_scons(f"model={HERE / 'launches.mlir'}", "target=cpu")
    assert "needs a GPU target" in refusal(done)


ACCUMULATE = """
    func.func @add(%x: memref<?xi32>, %total: memref<i32>) -> index {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %count = memref.dim %x, %c0 : memref<?xi32>
      cf.br ^test(%c0 : index)
    ^test(%i: index):
      %more = arith.cmpi ult, %i, %count : index
      cf.cond_br %more, ^step, ^done
    ^step:
      %a = memref.load %x[%i] : memref<?xi32>
      %b = memref.load %total[] : memref<i32>
      %sum = arith.addi %a, %b : i32
      memref.store %sum, %total[] : memref<i32>
      %next = arith.addi %i, %c1 : index
      cf.br ^test(%next : index)
    ^done:
      return %i : index
    }
"""


def test_written_arguments_follow_the_results(project):
    results = project.build_text(ACCUMULATE, "cpu")(np.int32([1, 2, 3]), np.int32(10))
    assert [int(result) for result in results] == [3, 16]


def test_parallel_loops_of_every_kind(project):
    text = """
        func.func @f(%x: memref<3x2000xf32>) -> f32 {
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %c3 = arith.constant 3 : index
          %one = arith.constant 1.0 : f32
          scf.forall (%i) in (3) {
            affine.parallel (%j) = (0) to (2000) {  // too many for the threads of a block
              %old = memref.load %x[%i, %j] : memref<3x2000xf32>
              %new = arith.addf %old, %one : f32
              memref.store %new, %x[%i, %j] : memref<3x2000xf32>
            }
          }
          %sum = scf.parallel (%i) = (%c0) to (%c3) step (%c1) init (%one) -> f32 {
            %first = memref.load %x[%i, %c0] : memref<3x2000xf32>
            scf.reduce(%first : f32) {
            ^bb0(%a: f32, %b: f32):
              %both = arith.addf %a, %b : f32
              scf.reduce.return %both : f32
            }
          }
          return %sum : f32
        }
    """
    bytecode = project.root / "net.mlirbc"
    tool("new", "mlir-opt", "--emit-bytecode", "-o", bytecode, input=text.encode())
    x = np.arange(6000, dtype=np.float32).reshape(3, 2000)
    built = project.build_file(bytecode, "sm_80")
    total, written = built(x)
    assert total == 1 + (x[:, 0] + 1).sum()
    np.testing.assert_array_equal(written, x + 1)
    assert "gpu.launch_func" in next(built.path.parent.glob("*-outline.mlir")).read_text()


def test_a_main_sees_what_an_entry_writes(project):
    project.write("net.mlir", ACCUMULATE)
    main = """
        struct Row { int *allocated, *aligned; long offset, size, stride; };
        extern "C" long _mlir_ciface_add(Row *, Row *);
        int main() {
          int values[] = {1, 2, 3, 10};
          Row x{values, values, 0, 3, 1}, total{values, values + 3, 0};
          return _mlir_ciface_add(&x, &total) != 3 || values[3] != 16;
        }
    """
    project.write("main.cpp", main)
    project.write_sconstruct('env.MlirProgram("net", "net.mlir", main="main.cpp")')
    project.scons()
    Executable(project.root / "build/net/cpu/net").run()


ON_TENSORS = """// Not memref<2xf32>, gpu.launch or vector.print.
func.func @printed(%x: tensor<2xf32>) -> tensor<2xf32> attributes {was = "a memref<2xf32>"} {
  return %x : tensor<2xf32>
}
"""
ONLY_IN_TYPES = "func.func @f(%x: memref<2xf32>) { return }"
PRINTS_A_TENSOR = """func.func private @printMemrefF32(tensor<*xf32>)
func.func @f(%x: tensor<*xf32>) {
  call @printMemrefF32(%x) : (tensor<*xf32>) -> ()
  return
}
"""


@pytest.mark.parametrize("form", [None, "--mlir-print-op-generic", "--emit-bytecode"])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (ON_TENSORS, Survey(False, False)),
        (ONLY_IN_TYPES, Survey(True, False)),
        (PRINTS_A_TENSOR, Survey(False, True)),
        ((HERE / "prints.mlir").read_text(), Survey(True, True)),
    ],
    ids=["tensors", "types", "prints a tensor", "prints"],
)
def test_survey(project, form, text, expected):
    path = project.write("net.mlir", text)
    if form:
        tool("new", "mlir-opt", form, "-o", path, input=text.encode())
    assert survey(path) == expected


def test_an_edit_changes_the_route(project):
    for text, last in ((ON_TENSORS, "group"), (ONLY_IN_TYPES, "wrappers")):
        project.write("net.mlir", text)
        project.scons("model=net.mlir", f"until={last}")


def test_functions_that_an_inner_module_defines(tmp_path):
    built = Project(tmp_path).build_file(ROOT / "tests/backends/kokkos/loops.mlir", "sm_80")
    x = np.random.default_rng(0).normal(size=(5, 40)).astype("f4")
    (found,) = built(x, options=["--entry", "normalized"])
    np.testing.assert_array_equal(found, x[:, ::-1] - x.max(1, keepdims=True))
    x = np.arange(60, dtype="f4").reshape(3, 4, 5)
    (found,) = built(x, options=["--entry", "turned"])
    np.testing.assert_array_equal(found, x.transpose(2, 0, 1) + x[:, :, 0].max())
