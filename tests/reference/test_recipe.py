"""The reference pipelines keep the recipe's stages, and give the right numbers."""

import numpy as np
import pytest

from scons_mlir.backends.reference import NAMES
from support import CASES, Executable, refusal

#: Each needs a part that the published commands lack.
HARD_ON_A_GPU = [
    *("assert_in_kernel", "constant_in_kernel", "dynamic_grid", "empty_batch", "grid_y_limit"),
    *("integer_power", "overwrites_argument", "repeated_result", "scalar_between_kernels"),
]
HARD_ON_THE_HOST = ["bf16_on_host", "erf_on_host", "named_softmax", "resource_weights"]
HARD_TO_BUFFERIZE = ["overwrites_argument", "padded_pool", "strided_copy"]


def build(project, path, target, pipeline):
    project.scons(f"model={path}", f"target={target}", f"pipeline={pipeline}", "emulate=yes")
    return Executable(project.root / "build" / path.name / f"{target}-{pipeline}" / path.stem)


@pytest.mark.parametrize(
    ("name", "target", "pipeline"),
    [(name, "sm_80", "reference") for name in HARD_ON_A_GPU]
    + [(name, "cpu", "reference") for name in HARD_ON_THE_HOST]
    + [(name, "cpu", variant) for name in HARD_TO_BUFFERIZE for variant in NAMES[1:3]],
)
def test_case(project, name, target, pipeline):
    with np.load(CASES / f"{name}.npz") as arrays:
        inputs, expected = (
            [arrays[key] for key in sorted(arrays) if key.startswith(kind)]
            for kind in ("in", "out")
        )
    results = build(project, CASES / f"{name}.mlir", target, pipeline)(*inputs)
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(result, wanted, rtol=1e-5, atol=1e-6, strict=True)


def test_stages(project):
    folder = build(project, CASES / "strided_copy.mlir", "sm_80", "reference-gpu-first").path.parent
    stages = {path.stem[3:]: path for path in sorted(folder.glob("[0-9][0-9]-*"))}
    recipe = ["bufferize", "outline", "host-register", "nvvm", "wrappers", "llvm", "device-llvm"]
    recipe += ["ptx", "binary", "translate", "llc"]
    assert list(stages)[list(stages).index("bufferize") :][: len(recipe)] == recipe
    for stage, op in {
        "bufferize": "gpu.alloc",
        "outline": "gpu.launch_func",
        "host-register": "gpu.host_register",
        "wrappers": "@_mlir_ciface_forward",
        "binary": "gpu.binary",
    }.items():
        assert op in stages[stage].read_text()


def test_asserts_are_kept(project, target):
    forward = build(project, CASES / "assert_in_kernel.mlir", target, "reference")
    options = forward.input_options([np.zeros((5, 3), np.float32), np.int64([0, 1, 5, 2])])
    assert "row number out of range" in refusal(forward.try_run(*options))


def test_sizes_that_differ_are_refused(project):
    text = """
        func.func @add(%a: tensor<?xf32>, %b: tensor<?xf32>) -> tensor<?xf32> {
          %sum = arith.addf %a, %b : tensor<?xf32>
          return %sum : tensor<?xf32>
        }
    """
    add = build(project, project.write("net.mlir", text), "cpu", "reference")
    options = add.input_options([np.ones(3, np.float32), np.ones(2, np.float32)])
    assert "differ" in refusal(add.try_run(*options))


@pytest.mark.parametrize("pipeline", ["reference", "reference-legacy"])
def test_an_op_that_writes_part_of_its_output_keeps_the_rest(project, pipeline):
    text = """
        func.func @f(%x: tensor<2xf32>, %y: tensor<4xf32>) -> tensor<4xf32> {
          %r = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (2 * i)>],
              iterator_types = ["parallel"]} ins(%x : tensor<2xf32>) outs(%y : tensor<4xf32>) {
          ^bb0(%in: f32, %out: f32):
            linalg.yield %in : f32
          } -> tensor<4xf32>
          return %r : tensor<4xf32>
        }
    """
    spread = build(project, project.write("net.mlir", text), "cpu", pipeline)
    assert spread(np.float32([1, 2]), np.float32([5, 6, 7, 8]))[0].tolist() == [1, 6, 2, 8]


@pytest.mark.parametrize("pipeline", NAMES[:3])
def test_state_lasts_across_calls(project, pipeline):
    text = """
        !t = tensor<1xi32>
        func.func @step(%a: !t {scons_mlir.state = "a"}, %b: !t {scons_mlir.state = "b"})
            -> (!t, !t {scons_mlir.state = "a"}, !t {scons_mlir.state = "b"}) {
          %one = arith.constant dense<1> : !t
          %sum = arith.addi %a, %b : !t
          %next = arith.addi %sum, %one : !t
          return %next, %next, %a : !t, !t, !t
        }
    """
    main = r"""
        #include "scons_mlir/program.h"
        int main() {
          scons_mlir::Program program;
          scons_mlir::Call call = program.prepare(program.entry("step"), {});
          for (int step = 0; step < 5; ++step)
            call.run();
          return call.result(0).at(0) != 12; // 1, 2, 4, 7, 12
        }
    """
    project.write("net.mlir", text)
    project.write("main.cpp", main)
    project.write_sconstruct('env.MlirProgram("net", "net.mlir", main="main.cpp")')
    project.scons(f"pipeline={pipeline}", "run")


def test_legacy_refuses_what_the_old_toolchain_cannot_read(project):
    done = project.try_scons(f"model={CASES / 'tosa_from_20.mlir'}", "pipeline=reference-legacy")
    assert "17.0.6" in refusal(done)
