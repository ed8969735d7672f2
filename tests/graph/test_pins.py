"""Builds with other pins: MLIR 20 and 22, releases that cannot serve, a stock CUDA runtime."""

import shutil
from pathlib import Path

import numpy as np

from machine_support import system_program
from support import ROOT, TOOLCHAINS, Executable, refusal, stages_run, tool

NET = ROOT / "site_scons/scons_mlir/cli/starter/models/net/net.mlir"

# A product that is large enough to be tiled, of a slice of an argument, and a reduction of that.
LAYER = """
func.func @f(%all: tensor<80x96xf32>, %w: tensor<96x128xf32>) -> tensor<64x128xf32> {
  %x = tensor.extract_slice %all[8, 0] [64, 96] [1, 1] : tensor<80x96xf32> to tensor<64x96xf32>
  %zeros = arith.constant dense<0.0> : tensor<64x128xf32>
  %y = linalg.matmul ins(%x, %w : tensor<64x96xf32>, tensor<96x128xf32>)
      outs(%zeros : tensor<64x128xf32>) -> tensor<64x128xf32>
  %p = linalg.softmax dimension(1) ins(%y : tensor<64x128xf32>) outs(%zeros : tensor<64x128xf32>)
      -> tensor<64x128xf32>
  return %p : tensor<64x128xf32>
}
"""


def assert_is_layer(executable):
    random = np.random.default_rng(0)
    x, w = (random.standard_normal(shape, np.float32) / 3 for shape in ((80, 96), (96, 128)))
    y = np.exp(x[8:72] @ w)
    np.testing.assert_allclose(executable(x, w)[0], y / y.sum(1, keepdims=True), rtol=1e-3)


def pin(project, **tables):
    lines = [f"[toolchain.{name}]\n{table}" for name, table in tables.items()]
    project.write("toolchains/toolchains.toml", "\n".join(["format = 1", *lines]))


def archive(version):
    """A pin that no test gets as far as fetching."""
    return f'archive = "http://127.0.0.1:1/a.tar"\nsha256 = "{"0" * 64}"\nversion = "{version}"'


def test_new_may_be_mlir_20(project):
    project.write("net.mlir", LAYER)
    build = ("model=net.mlir", "target=cpu,sm_80", "emulate=yes")
    project.scons(*build)
    shutil.copytree(ROOT / "tests/mlir20/toolchains", project.root / "toolchains")
    assert "[toolchain new changed]" in project.scons(*build).stdout
    for target in ("cpu", "sm_80"):
        folder = project.root / "build/net.mlir" / target
        assert "MLIR 20." in (folder / "net.build.json").read_text()
        assert_is_layer(Executable(folder / "net"))
    message = refusal(project.try_scons("model=net.mlir", "target=sm_121"))
    assert "not known to MLIR 20." in message and '[toolchain.new] version = "==21.*"' in message

    shutil.rmtree(project.root / "toolchains")
    assert stages_run(project.scons(*build)) == ["record"] * 2


def test_new_may_be_debians_mlir_22(project):
    tools = [system_program("mlir-opt-22", "mlir-22-tools"), system_program("llc-22", "llvm-22")]
    pin(project, new=f'path = "{Path(tools[0]).resolve().parents[1]}"')
    project.write("net.mlir", LAYER)
    done = project.scons("model=net.mlir", "target=cpu,sm_80", "emulate=yes")
    assert "warning" not in done.stderr
    for target in ("cpu", "sm_80"):
        folder = project.root / "build/net.mlir" / target
        assert "MLIR 22." in (folder / "net.build.json").read_text()
        assert_is_layer(Executable(folder / "net"))
    for syntax in (
        "frontends/from_22.mlir",
        "cases/tensor_arith.mlir",
        "program/run_time_checks.mlir",
    ):
        project.scons(f"model={ROOT / 'tests' / syntax}")


def test_one_stage_may_run_on_another_toolchain(project):
    """'group' writes an op that the two releases spell differently."""
    project.write("net.mlir", LAYER)
    edit = 'lambda pipeline: pipeline.change("group", toolchain="mlir20")'
    project.write_sconstruct(f'env.MlirProgram("net", "net.mlir", edit={edit})')
    project.scons()
    (grouped,) = project.root.glob("build/net/cpu/*-group.mlir")
    assert "bufferization.to_memref" in grouped.read_text()
    assert_is_layer(Executable(project.root / "build/net/cpu/net"))


def test_pins_that_cannot_serve_are_refused_before_any_download(project):
    def scons(*arguments):
        return project.try_scons("-n", f"model={NET}", *arguments)

    message = refusal(scons("target=sm_110"))
    assert 'new] version = "==22.*" and [toolchain.cuda] version = "==13.0.*"' in message
    pin(project, new=archive("19.1.7"))
    assert "'new' is MLIR 19.1.7, and scons-mlir knows MLIR 20 to 22" in refusal(scons())
    pin(project, new=archive("23.1.0"))
    later = scons()
    assert later.returncode == 0 and "warning: toolchain 'new' is MLIR 23.1.0" in later.stderr
    pin(project, cuda=archive("12.4"))
    assert '[toolchain.cuda] version = "==12.8.*"' in refusal(scons("target=sm_120"))
    pin(project, cuda=archive("13.0"))
    assert "calls sm_101 sm_110" in refusal(scons("target=sm_101"))


def test_a_toolchains_own_cuda_runtime(project):
    ours = project.build_text(LAYER, "sm_80")
    for folder in ("bin", "lib"):
        (project.root / "mine" / folder).mkdir(parents=True)
    pin(project, mine='path = "mine"')
    build = ("model=net.mlir", "target=sm_80", "emulate=yes", "cuda_runtime=mine")
    assert "has no lib/libmlir_cuda_runtime.so" in refusal(project.try_scons(*build))

    new, cuda = (TOOLCHAINS[name].install() for name in ("new", "cuda"))
    tool(
        *("new", "clang", "--no-default-config", "--target=x86_64-conda-linux-gnu"),
        *(f"--sysroot={new}/x86_64-conda-linux-gnu/sysroot", "-fuse-ld=lld", "-shared", "-fPIC"),
        *(f"-I{cuda}/targets/x86_64-linux/include", Path(__file__).with_name("stock_runtime.c")),
        *(f"-L{ours.path.with_name('emulator')}", "-l:libcuda.so.1", "-nodefaultlibs", "-lc"),
        "-Wl,-soname,libmlir_cuda_runtime.so.22.0git",
        *("-o", project.root / "mine/lib/libmlir_cuda_runtime.so"),
    )
    project.scons(*build)
    assert_is_layer(ours)
    once = ours.run("--random").stderr.count("stock launch")
    assert ours.run("--random", "--benchmark", "3").stderr.count("stock launch") >= 4 * once > 0
