"""The user's own stages give a program that runs, with nothing from our pipelines."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from support import Executable, Project, refusal, stages_run

OWN = Path(__file__).with_name("own")

#: Its arguments are on the stack and in .bss, and the chain's buffers come from malloc.
MAIN = """
#include <stdio.h>
#include <stdlib.h>
typedef struct { float *allocated, *aligned; long offset, sizes[3], strides[3]; } Memref;
void _mlir_ciface_forward(Memref *, Memref *, Memref *);
static float b[32];
int main(void) {
  float a[32];
  for (int i = 0; i < 32; ++i) a[i] = i / 64.f, b[i] = (i % 5 - 2) / 4.f;
  Memref x = {a, a, 0, {1, 4, 8}, {32, 8, 1}}, y = {b, b, 0, {1, 8, 4}, {32, 4, 1}}, z;
  for (int call = 0; call < 3; ++call) {
    if (call) free(z.allocated);
    _mlir_ciface_forward(&z, &x, &y);
  }
  for (int i = 0; i < 16; ++i) printf("%.7f\\n", z.aligned[i]);
}
"""

#: Called main, with a constant, an argument that is updated, an open size and a strided result.
MODEL = """
func.func @main(%x: tensor<Nx4xf32>, %k: f32) -> (tensor<Nx4xf32>, tensor<2xf32>) {
  %c = arith.constant dense<[1.0, 2.0, 3.0, 4.0]> : tensor<4xf32>
  %y = linalg.generic {indexing_maps = [affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i, j)>],
      iterator_types = ["parallel", "parallel"]}
      ins(%c : tensor<4xf32>) outs(%x : tensor<Nx4xf32>) {
    ^bb0(%a: f32, %b: f32):
      %p = arith.mulf %a, %k : f32
      %s = arith.addf %p, %b : f32
      linalg.yield %s : f32
  } -> tensor<Nx4xf32>
  %column = tensor.extract_slice %y[1, 2] [2, 1] [1, 1] : tensor<Nx4xf32> to tensor<2xf32>
  return %y, %column : tensor<Nx4xf32>, tensor<2xf32>
}
"""
STRIDED_COPY = """
memref.global "private" @all : memref<4xi32> = dense<[1, 2, 3, 4]>
func.func @main() -> i32 {
  %all = memref.get_global @all : memref<4xi32>
  %odd = memref.subview %all[0] [2] [2] : memref<4xi32> to memref<2xi32, strided<[2]>>
  %copy = memref.alloca() : memref<2xi32>
  memref.copy %odd, %copy : memref<2xi32, strided<[2]>> to memref<2xi32>
  %one = arith.constant 1 : index
  %three = memref.load %copy[%one] : memref<2xi32>
  return %three : i32
}
"""
BUFFERIZE = "-one-shot-bufferize=bufferize-function-boundaries"
IDENTITY = f"{BUFFERIZE} function-boundary-type-conversion=identity-layout-map"
TO_LLVM = ["-convert-linalg-to-loops -expand-strided-metadata -lower-affine -convert-scf-to-cf"]
FINISH = "-convert-to-llvm -reconcile-unrealized-casts"
OUTLINE = (
    "-convert-linalg-to-parallel-loops -gpu-map-parallel-loops -convert-parallel-loops-to-gpu "
    "-canonicalize -gpu-kernel-outlining"
)
CUBIN = "-gpu-lower-to-nvvm-pipeline=cubin-chip=sm_80"


def program(passes, options=""):
    return f"""
        from scons_mlir import rewrites
        stages = [
            Stage("all", passes={repr(passes).replace("'@", "rewrites.").replace("@'", "")}),
            Stage("ll", tool="mlir-translate", arguments="-mlir-to-llvmir"),
            Stage("object", tool="llc", arguments="-filetype=obj -O1"),
        ]
        env.MlirProgram("net", "net.mlir", pipeline=Pipeline("mine", stages), {options})
    """


def assert_printed_by_main(text):
    a = (np.arange(32) / 64).reshape(4, 8)
    b = ((np.arange(32) % 5 - 2) / 4).reshape(8, 4)
    np.testing.assert_allclose(np.float32(text.split()), np.tanh((a @ b) ** 2).ravel(), atol=1e-6)


@pytest.fixture
def own(tmp_path):
    project = Project(tmp_path)
    shutil.copytree(OWN, tmp_path, dirs_exist_ok=True)
    project.write("main.c", MAIN)
    return project


def test_a_pipeline_is_checked_and_reported(own):
    assert "agrees with net.npz" in own.scons("check", "report", "emulate=yes").stdout
    assert "forward_kernel" in (own.root / "build/net/sm_80-mine/report.html").read_text()
    (own.root / "net.npz").unlink()
    assert "agrees with plain loops" in own.scons("check", "emulate=yes").stdout
    assert "Build with target=sm_80" in refusal(own.try_scons("target=cpu"))


def test_a_pipeline_serves_a_main_that_was_written_for_upstream(own):
    script = own.root / "SConstruct"
    script.write_text(script.read_text().replace("pipeline=P", "pipeline=P, main='main.c'"))
    assert_printed_by_main(own.scons("-s", "run", "emulate=yes").stdout)
    own.scons("check", "emulate=yes")


def test_single_steps_link_and_run_in_a_plain_program(own):
    assert_printed_by_main(own.scons("-sf", "SConstruct.steps", "run", "emulate=yes").stdout)
    assert not stages_run(own.scons("-f", "SConstruct.steps", "emulate=yes"))
    own.write("emulator/libcuda.so.1", "")  # a driver that cannot be loaded
    assert "no NVIDIA driver" in refusal(Executable(own.root / "app").try_run())


@pytest.mark.parametrize(
    ("target", "rows", "passes"),
    [
        ("cpu", "?", [BUFFERIZE, *TO_LLVM, FINISH]),
        ("cpu", "3", [IDENTITY, "-buffer-results-to-out-params", *TO_LLVM, FINISH]),
        ("cpu", "3", [IDENTITY, *TO_LLVM, "-convert-func-to-llvm=use-bare-ptr-memref-call-conv"]),
        ("sm_80", "?", [BUFFERIZE, OUTLINE, CUBIN]),
        ("sm_80", "3", ["@upgrade@", IDENTITY, OUTLINE, "@host_register@", CUBIN]),
    ],
)
def test_the_runner_calls_each_convention(tmp_path, target, rows, passes):
    project = Project(tmp_path, program([*passes, FINISH], f"target='{target}', emulate=True"))
    model = MODEL.replace("Nx", f"{rows}x")
    if IDENTITY in passes:  # which can only return whole buffers
        model = model.replace(
            "return %y, %column",
            "%own = bufferization.alloc_tensor() copy(%column) : tensor<2xf32>\n return %y, %own",
        )
    project.write("net.mlir", model)
    project.scons()
    x = np.random.default_rng(0).random((3, 4), np.float32)
    y, column = Executable(tmp_path / f"build/net/{target}-mine/net")(x, np.float32(2))
    np.testing.assert_allclose(y, x + 2 * np.arange(1, 5), rtol=1e-6)
    np.testing.assert_array_equal(column, y[1:, 2])


def test_a_runtime_is_named_for_a_chain_that_has_no_gpu_step(tmp_path):
    steps = f"""
        env.Tool("default")
        llvm = env.MlirOpt("llvm.mlir", "net.mlir", {[*TO_LLVM, FINISH]})
        net = env.MlirObject("net.o", env.MlirTranslate("net.ll", llvm))
        env.Program("app", [net, env.MlirRuntime("cpu")])
    """
    project = Project(tmp_path, steps)
    project.write("net.mlir", STRIDED_COPY)
    assert "Error 3" in project.try_scons("run").stderr


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("(%x: T) -> T { return %x : T }", "changed what @main takes or returns"),
        (
            "(%x: T) -> (T, T) { %c = arith.constant dense<1.0> : T\n return %x, %c : T, T }",
            "changed what @main takes or returns",
        ),
        ("(%x: memref<4xf32, strided<[2]>>) { return }", "Remove the layout"),
    ],
)
def test_an_entry_that_the_runner_would_call_wrongly_is_refused(tmp_path, model, message):
    passes = [BUFFERIZE, "-drop-equivalent-buffer-results", *TO_LLVM, FINISH]
    project = Project(tmp_path, program(passes))
    project.write("net.mlir", "func.func @main" + model.replace("T", "tensor<4xf32>"))
    assert message in refusal(project.try_scons())


def test_the_convention_is_seen_through_bitcode_and_assembly(tmp_path):
    passes = [IDENTITY, "-buffer-results-to-out-params", *TO_LLVM, FINISH]
    last = """Stage("bitcode", tool="opt", arguments="-O2"), Stage("assembly", tool="llc"),
            Stage("object", tool="clang", arguments="-c -x assembler - -o -"),"""
    project = Project(tmp_path, re.sub(r'Stage\("object.*', last, program(passes)))
    model = "(%x: T) -> T { %e = tensor.empty() : T\n"
    model += "%y = linalg.negf ins(%x : T) outs(%e : T) -> T\n return %y : T }"
    project.write("net.mlir", "func.func @main" + model.replace("T", "tensor<4xf32>"))
    project.scons()
    x = np.arange(4, dtype=np.float32)
    np.testing.assert_array_equal(Executable(tmp_path / "build/net/cpu-mine/net")(x), [-x])
