"""MlirLibrary, linked by the system's C compiler."""

import os
import shutil
import subprocess

import numpy as np
import pytest

from support import refusal, stages_run, succeeded, tool

needs_compiler = pytest.mark.skipif(
    not shutil.which("gcc") and os.environ.get("CI") != "true", reason="there is no system gcc"
)


def run(*command):
    return succeeded(subprocess.run(command, capture_output=True, text=True, cwd="/")).stdout


@needs_compiler
def test_a_c_program_links_two_libraries(libraries, w, target):
    arguments = [f"target={target}", "emulate=yes", "bin"]
    libraries.scons(*arguments)
    root = libraries.root
    drivers = [root / f"build/{name}/sm_80/emulator/libcuda.so.1" for name in ("net", "nested")]
    expected = np.arange(1, 9, dtype=np.float32).reshape(2, 4) @ w + 1
    for kind in ("static", "shared"):
        printed = run(root / "bin" / kind, root / "weights", *drivers * (target != "cpu"))
        no_weights, null, asserted, numbers = printed.splitlines()
        assert no_weights.startswith("1 no such folder has no model.safetensors")
        assert null == "1 forward: input 0: a pointer is null"
        assert asserted.startswith("1 close: ") and "n is over 9" in asserted
        np.testing.assert_allclose(np.array(numbers.split(), float), expected.ravel(), atol=1e-5)
    assert "up to date" in libraries.scons(*arguments).stdout


@needs_compiler
def test_a_call_on_another_model_runs_in_the_middle_of_one(libraries, w):
    libraries.scons("together")
    printed = run(libraries.root / "together", libraries.root / "weights")
    x = np.arange(1, 9, dtype=np.float32).reshape(2, 4)
    for line, scale in zip(printed.splitlines(), (2, 3), strict=True):
        np.testing.assert_allclose(np.array(line.split(), float), scale * (x @ w).ravel(), 1e-5)


def test_only_the_headers_functions_are_global(libraries):
    libraries.scons("library")
    own = ["open", "close", "reset", "error", "free", "use_driver", "forward", "sum", "close_"]
    for file, *options in (["libnet.a"], ["libnet.so", "--dynamic"]):
        options += ["--defined-only", "--extern-only", "--format=just-symbols"]
        shown = tool("new", "llvm-nm", *options, libraries.root / "build/net/cpu" / file)
        assert set(shown.split()) - {"model.o:"} == {f"net_{name}" for name in own}


def test_any_program_has_the_commands(project):
    model = project.write("2-layer.mlir", "func.func @f(%x: i8) -> i8 { return %x : i8 }")
    project.scons(f"model={model}", "library", "module")
    folder = project.root / "build/2-layer.mlir/cpu"
    assert "m2_layer_status m2_layer_f(" in (folder / "include/m2_layer.h").read_text()
    assert all((folder / name).exists() for name in ("libm2_layer.a", "m2_layer.py"))
    assert not stages_run(project.scons(f"model={model}", "library", "module"))
    project.scons(f"model={model}", "-c")
    assert not [path for path in folder.rglob("*") if path.is_file()]


def test_mistakes(project):
    project.write_sconstruct('env.MlirLibrary("net", "net.mlir", share=True)')
    assert "Did you mean 'shared'?" in refusal(project.try_scons())
    project.write_sconstruct('env.MlirModule("net", "net.mlir")')
    project.write(
        "net.mlir",
        r"""func.func @f(%x: i8) -> i8 attributes {scons_mlir.call = "{\"result\": 1}"} {
          return %x : i8 }""",
    )
    assert "scons_mlir.call of @f is damaged" in refusal(project.try_scons())


@needs_compiler
def test_a_program_is_linked_again_when_its_model_changes(project):
    project.write(
        "app.cpp",
        """
        #include "net.h"
        static int early = [] { // before main, and before the library's place in the link
          net_model *model;
          int8_t y;
          return net_open(&model, nullptr) || net_f(model, 5, &y) ? -1 : y;
        }();
        int main() { return early; }
        """,
    )
    project.write_sconstruct(
        """
        env = Environment(tools=["g++", "gnulink", scons_mlir.generate])
        (library,) = env.MlirLibrary("net", "net.mlir")
        env.Program("app", "app.cpp", LIBS=["net"], LIBPATH=[library.dir])
        """
    )
    for op, expected in (("addi", 10), ("muli", 25)):
        text = f"func.func @f(%x: i8) -> i8 {{ %y = arith.{op} %x, %x : i8\n return %y : i8 }}"
        project.write("net.mlir", text)
        project.scons()
        assert subprocess.run(project.root / "app").returncode == expected
