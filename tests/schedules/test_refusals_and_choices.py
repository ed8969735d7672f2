"""What cannot be obeyed is refused, and a script in the model's file is applied on request."""

import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest

from cuda_support import small_integers
from support import Executable, refusal

HERE = Path(__file__).parent
MATMUL = (HERE / "matmul.mlir").read_text()
TUTORIAL = (HERE / "scripts/tutorial.mlir").read_text()
LOOKUP = """
func.func @look(%table: tensor<10xf32>, %ids: tensor<64x64xi64>) -> tensor<64x64xf32> {
  %e = tensor.empty() : tensor<64x64xf32>
  %r = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, j)>],
      iterator_types = ["parallel", "parallel"]}
      ins(%ids : tensor<64x64xi64>) outs(%e : tensor<64x64xf32>) {
  ^bb0(%id: i64, %old: f32):
    %index = arith.index_cast %id : i64 to index
    %value = tensor.extract %table[%index] : tensor<10xf32>
    linalg.yield %value : f32
  } -> tensor<64x64xf32>
  return %r : tensor<64x64xf32>
}
"""


def build(project, script, given, *arguments, model=MATMUL):
    project.write("net.mlir", model)
    project.write("script.mlir", script)
    project.write_sconstruct(f'env.MlirProgram("net", "net.mlir", {given})')
    return project.try_scons("emulate=yes", *arguments)


@pytest.mark.parametrize("target", ["cpu", "spirv-cpu"])
@pytest.mark.parametrize("given", ['schedules={"*": "script.mlir"}', 'transform="script.mlir"'])
def test_only_a_gpu_takes_a_mapping(project, target, given):
    said = refusal(build(project, TUTORIAL, given, f"target={target}", "until=choose"))
    assert "the mapping [#gpu.block<y>, #gpu.block<x>], which only sm_NN" in said


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("#gpu.thread", "#gpu.warpgroup", "#gpu.warpgroup<x>] is not supported"),
        ("#gpu.thread", "#gpu.block", "is inside the work of one block"),
        ("num_threads [4, 4]", "num_threads [64, 32]", "blocks of 32 x 64 x 1 threads"),
        ("linalg.matmul", "linalg.batch_matvec", "looks for linalg.batch_matvec, and no kernel"),
    ],
)
def test_what_a_gpu_cannot_obey(project, old, new, message):
    given = 'schedules={"*": "script.mlir"}'
    done = build(project, TUTORIAL.replace(old, new), given, "target=sm_80", "until=outline")
    assert message in refusal(done)


@pytest.mark.parametrize(
    ("script", "arguments", "message"),
    [
        (
            "tutorial",
            ["target=sm_80", "pipeline=reference", "until=llvm"],
            "do not obey [#gpu.block",
        ),
        ("as_parallel", ["target=cpu", "until=choose"], "which only sm_NN"),
        ("padded", ["target=kokkos", "until=split"], "only cpu and sm_NN targets lower"),
    ],
)
def test_other_pipelines_refuse_what_they_lack(project, script, arguments, message):
    text = "\ufeff" + (HERE / f"scripts/{script}.mlir").read_text().replace("\n", "\r\n")
    assert message in refusal(build(project, text, 'transform="script.mlir"', *arguments))


def test_a_scheduled_lookup_is_checked_or_refused(project):
    script, given = TUTORIAL.replace("linalg.matmul", "linalg.generic"), 'transform="script.mlir"'
    assert "after 'prepare'" in refusal(build(project, script, given, "target=sm_80", model=LOOKUP))
    unmapped = script.replace("(mapping", "// (mapping").replace(">]) :", ">])\n :")
    assert build(project, unmapped, given, model=LOOKUP).returncode == 0
    program, ids = Executable(project.root / "build/net/cpu/net"), np.full((64, 64), 3)
    table = np.arange(10, dtype=np.float32)
    np.testing.assert_array_equal(program(table, ids)[0], ids)
    ids[50, 60] = 10
    assert "outside its tensor" in program.try_run(*program.input_options([table, ids])).stderr


def test_the_script_in_a_file_is_applied_on_request(project):
    model = f"!op = !transform.any_op\n{MATMUL}\n{TUTORIAL.replace('!transform.any_op', '!op')}"
    done = build(project, "", "", "target=sm_80", "until=upgrade", model=model)
    assert "not applied. To apply it, add transform=yes" in done.stdout + done.stderr
    done = project.scons("target=sm_80", "emulate=yes", "transform=yes")
    assert "not applied" not in done.stdout + done.stderr
    folder = project.root / "build/net/sm_80"
    assert "ntid 4, 4, 1" in next(folder.glob("*-ptx.ptx")).read_text()
    a, b = small_integers((64, 32), "f32"), small_integers((32, 64), "f32", seed=1)
    np.testing.assert_array_equal(Executable(folder / "net")(a, b)[0], a @ b)

    project.write("net.mlir", model.replace("%t num_threads", "%g num_threads"))
    line = model[: model.index("num_threads")].count("\n") + 1
    assert f"script.mlir:{line}:" in refusal(project.try_scons("transform=yes"))
    project.write("net.mlir", MATMUL)
    assert "has no `transform.named_sequence" in refusal(project.try_scons("transform=yes"))


def test_a_script_that_bufferizes_leaves_the_inputs_alone(project):
    model = """
    func.func @twice(%a: tensor<64x32xf32>, %b: tensor<32x64xf32>, %c: tensor<64x64xf32>)
        -> tensor<64x64xf32> {
      %r = linalg.matmul ins(%a, %b : tensor<64x32xf32>, tensor<32x64xf32>)
          outs(%c : tensor<64x64xf32>) -> tensor<64x64xf32>
      return %r : tensor<64x64xf32>
    }"""
    script = (HERE / "scripts/tutorial_map.mlir").read_text()
    assert not build(
        project, script, 'transform="script.mlir"', "target=sm_80", model=model
    ).returncode
    a, b, c = (small_integers(s, "f32", n) for n, s in enumerate([(64, 32), (32, 64), (64, 64)]))
    program = Executable(project.root / "build/net/sm_80/net")
    np.testing.assert_array_equal(program(a, b, c, options=["--benchmark", "3"])[0], a @ b + c)


def test_the_reproducer_of_a_script_fails_as_the_build_did(project):
    script = TUTORIAL.replace("%t2, %h", 'transform.print {name = "BEFORE"}\n%t2, %h')
    script = script.replace("%t num_threads", "%g num_threads")
    said = refusal(build(project, script, 'transform="script.mlir"'))
    assert "IR printer: BEFORE" in said
    fault = said.partition("error: ")[2].partition("error: ")[2].splitlines()[0]
    command = shlex.split(said.partition("reproducer: ")[2].splitlines()[0])
    again = subprocess.run(command, cwd=project.root, capture_output=True, text=True)
    assert again.returncode and fault in again.stderr
