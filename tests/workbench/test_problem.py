"""`scons-mlir problem`, and each command that it prints."""

import ctypes.util
import re

import numpy as np
import pytest

from support import Executable, refusal
from workbench_support import measure, printed_commands, shell, try_shell

CREATE = "scons-mlir problem create reductions reduction_2d_static f32 12 4567"
FOLDER = "problems/reduction_2d_static_f32_12x4567"


@pytest.fixture(scope="module")
def created(tmp_path_factory):
    root = tmp_path_factory.mktemp("an empty folder")
    return root, printed_commands(shell(root, CREATE))


def test_the_commands_for_the_cpu(created):
    root, commands = created[0], created[1]["cpu"]
    assert "scf.forall" in shell(root, commands["Show the transformed IR"])
    assert re.search(r"\bv?addps\b", shell(root, commands["Show the assembly"]))
    assert "agrees with plain loops" in shell(root, commands["Check its numbers"])
    printed = shell(root, commands["Benchmark it"])
    assert re.search(r"P50 [\d.]+ ms, spread .*\n.* GElements/s, .* GB/s .* GFLOP/s", printed)
    assert f"to reproduce: {commands['Benchmark it']}" in printed


def test_an_edit_to_the_script_changes_the_ptx(created):
    root, commands = created[0], created[1]["sm_80"]
    before = shell(root, commands["Show the PTX"])
    assert ".entry reduce_12x4567_f32_" in before
    assert "shfl.sync" in before
    script = root / FOLDER / "sm_80.mlir"
    script.write_text(script.read_text().partition("%lanes =")[0])
    after = shell(root, commands["Show the PTX"])
    assert ".entry reduce_12x4567_f32_" in after
    assert "shfl.sync" not in after


@pytest.mark.parametrize("command", ["bench", "tune"])
def test_the_emulator_is_never_timed(created, command):
    done = try_shell(created[0], f"scons target=sm_80 emulate=yes {command}")
    assert f"{command} does not time the emulator" in refusal(done)


def test_without_a_driver_the_gpus_profiler_links_and_says_so(created):
    if ctypes.util.find_library("cuda"):
        pytest.skip("this machine has an NVIDIA driver")
    done = try_shell(created[0], "scons target=sm_80 emulate=no bench")
    assert "bench: no NVIDIA driver is installed" in refusal(done)


def test_an_edited_problem_is_not_overwritten(created):
    assert f"{FOLDER} is already there" in refusal(try_shell(created[0], CREATE))
    assert (created[0] / FOLDER / "cpu.mlir").exists()


def test_nothing_is_left_of_a_problem_that_does_not_build(project):
    project.write("bad.mlir", "func.func @f(%x: tensor<${SZ1}x${TYPE}>) { nonsense }")
    assert "nonsense" in refusal(
        try_shell(project.root, "scons-mlir problem create bad.mlir f f32 3")
    )
    assert not list(project.root.glob("problems/*"))


MODEL = """
func.func @f(%x: tensor<?x40xf32>, %scale: f32) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %x, %c0 : tensor<?x40xf32>
  %left = tensor.extract_slice %x[0, 0] [%rows, 24] [1, 1] : tensor<?x40xf32> to tensor<?x24xf32>
  %empty = tensor.empty(%rows) : tensor<?xf32>
  %start = linalg.fill ins(%scale : f32) outs(%empty : tensor<?xf32>) -> tensor<?xf32>
  %r = linalg.reduce { arith.addf } ins(%left : tensor<?x24xf32>) outs(%start : tensor<?xf32>)
      dimensions = [1]
  return %r : tensor<?xf32>
}
"""


def test_an_extracted_kernels_script_serves_its_model(project):
    """The kernel has an open size, a stride and a scalar, and the project has no MlirModels."""
    project.write("net.mlir", MODEL)
    project.write_sconstruct('env.MlirProgram("net", "net.mlir")')
    assert "Build it" in refusal(try_shell(project.root, "scons-mlir problem extract net red"))
    project.scons()
    assert "reduce_Nx24_f32_" in refusal(
        try_shell(project.root, "scons-mlir problem extract net x")
    )
    printed = shell(project.root, "scons-mlir problem extract net reduce --size 7 --name one")
    commands = printed_commands(printed)["cpu"]
    assert "agrees with plain loops" in shell(project.root, commands["Check its numbers"])
    (entry,) = measure(project, "-f", "SConstruct.problems")["entries"]
    (script,) = project.root.glob("schedules/net/cpu/*.mlir")
    assert [(k["name"], k["flop"]) for k in entry["kernels"]] == [(script.stem, 7 * 24)]

    with script.open("a") as file:
        file.write('transform.annotate %kernel "was_edited" : !transform.any_op\n')
    assert "was_edited" in shell(project.root, commands["Show the transformed IR"])
    assert "was_edited" in project.scons("until=schedule", "show").stdout
    project.scons()
    x = np.random.default_rng(0).random((5, 40), np.float32)
    (result,) = Executable(project.root / "build/net/cpu/net")(x, np.float32(2))
    np.testing.assert_allclose(result, x[:, :24].sum(1) + 2, rtol=1e-5)
