"""The toolchains that ship with scons-mlir. Those that run here are the ones builds use anyway."""

import subprocess
import sys
from pathlib import Path

import pytest

from scons_mlir.toolchain import Toolchains
from toolchain.channel import COMMAND

ROOT = Path(__file__).parents[2]
LLVM_TOOLS = "llc opt llvm-ar llvm-nm llvm-objcopy llvm-objdump llvm-readelf"
TOOLS = {
    "old": "mlir-opt",
    "new": f"mlir-opt mlir-translate clang clang++ clang-format ld.lld {LLVM_TOOLS}",
    "cuda": "ptxas fatbinary cuobjdump nvdisasm",
}

PROGRAM = """
#include <iostream>
#include <omp.h>
#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

int main() {
  std::cout << (omp_get_max_threads() > 0) << (pcre2_config(PCRE2_CONFIG_VERSION, nullptr) > 0);
}
"""

KERNEL_THAT_NEEDS_LIBDEVICE = """
gpu.module @kernels [#nvvm.target<chip = "sm_80">] {
  llvm.func @__nv_sinf(f32) -> f32
  llvm.func @sine(%x: f32, %out: !llvm.ptr) attributes {gpu.kernel, nvvm.kernel} {
    %y = llvm.call @__nv_sinf(%x) : (f32) -> f32
    llvm.store %y, %out : f32, !llvm.ptr
    llvm.return
  }
}
"""


def run(names: str, tool: str, *arguments: str | Path, text: str = "") -> str:
    command = [*COMMAND, "run", names, "--"]
    return subprocess.check_output([*command, tool, *arguments], cwd=ROOT, input=text, text=True)


def test_a_project_without_pins_gets_ours(tmp_path: Path) -> None:
    default, ours = Toolchains.for_project(tmp_path), Toolchains.for_project(ROOT)
    assert {"old", "new", "cuda", "torch"} <= set(default)
    assert [default[name].digest for name in default] == [ours[name].digest for name in ours]
    assert "://" not in (ROOT / "toolchains" / "toolchains.lock").read_text()


def test_reading_the_pins_loads_no_heavy_library() -> None:
    script = (
        "import pathlib, sys; from scons_mlir.toolchain import Toolchains;"
        "Toolchains.for_project(pathlib.Path())['new'].digest; print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split()
    heavy = {"filelock", "packaging", "rattler", "requests", "rich"}
    assert not heavy.intersection(loaded)


@pytest.mark.parametrize("name", TOOLS)
def test_every_tool_starts_and_is_the_pinned_version(name: str) -> None:
    toolchain = Toolchains.for_project(ROOT)[name]
    for tool in TOOLS[name].split():
        command = [str(toolchain.tool(tool)), "--version"]
        assert toolchain.version in subprocess.check_output(
            command, env=toolchain.environment(), text=True
        )


def test_new_fits_in_800_mb() -> None:
    prefix = Toolchains.for_project(ROOT)["new"].install()
    assert sum(path.lstat().st_size for path in prefix.rglob("*")) < 800e6


def test_new_builds_cxx_without_a_system_compiler(tmp_path: Path) -> None:
    prefix = Toolchains.for_project(ROOT)["new"].install()
    target = "x86_64-conda-linux-gnu"
    run(
        "new",
        "clang++",
        *("--no-default-config", f"--target={target}", f"--sysroot={prefix}/{target}/sysroot"),
        *("-isystem", prefix / "include", "-std=c++20", "-xc++", "-", "-o", tmp_path / "program"),
        *(
            "-fuse-ld=lld",
            "-static-libstdc++",
            "-static-libgcc",
            "-pthread",
            "-rpath",
            prefix / "lib",
        ),
        *("-L", prefix / "lib", "-lomp", "-lpcre2-8", "-lmlir_c_runner_utils"),
        text=PROGRAM,
    )
    assert subprocess.check_output([tmp_path / "program"]) == b"11"


def test_mlir_finds_cuda_through_the_environment() -> None:
    output = run("new,cuda", "mlir-opt", "--gpu-module-to-binary", text=KERNEL_THAT_NEEDS_LIBDEVICE)
    assert r'"P\EDU\BA' in output  # how a fat binary starts
