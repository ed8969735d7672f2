"""The precompiled header serves a main only where it means the same as the header itself."""

import subprocess

import pytest

from scons_mlir.system.home import home
from support import Project, stages_run

MODEL = "func.func @same(%x: f32) -> f32 { return %x : f32 }"
#: libstdc++'s debug vector is larger than its usual three pointers.
MAIN = """%s
#include "scons_mlir/scons_mlir.h"
int main() { std::puts(sizeof(std::vector<int>) == 3 * sizeof(int *) ? "usual" : "debug"); }
"""
BUILD = 'env.Clone(CPPDEFINES=%r).MlirProgram("net", "net.mlir", main=["main.cpp"], target="cpu")'


@pytest.mark.parametrize(
    ("before", "defines", "printed"),
    [
        ("// A comment.", [], "usual"),
        ("#define _GLIBCXX_DEBUG", [], "debug"),
        ("", ["_GLIBCXX_DEBUG"], "debug"),
    ],
)
def test_macros_from_before_the_header_reach_it(tmp_path, before, defines, printed):
    project = Project(tmp_path, BUILD % defines)
    project.write("net.mlir", MODEL)
    project.write("main.cpp", MAIN % before)
    project.scons()
    assert subprocess.check_output([tmp_path / "build/net/cpu/net"], text=True) == f"{printed}\n"


def test_the_object_is_the_same_whatever_becomes_of_the_kept_header(tmp_path):
    project, own_home = Project(tmp_path / "project", BUILD % []), tmp_path / "home"
    project.write("net.mlir", MODEL)
    project.write("main.cpp", MAIN % "")
    own_home.mkdir()
    (own_home / "toolchains").symlink_to(home() / "toolchains")
    made, kept = project.root / "build/net/cpu/main/0-main.o", own_home / "precompiled"

    def build():
        return project.scons(made, "cache=off", environment={"SCONS_MLIR_HOME": str(own_home)})

    def compiled():
        made.unlink(missing_ok=True)
        build()
        return made.read_bytes()

    first = compiled()
    [header] = kept.iterdir()
    header.write_bytes(header.read_bytes()[:100_000])
    assert compiled() == first
    header.unlink()
    kept.rmdir()
    kept.touch()  # so that not even root can write there
    assert compiled() == first
    [header] = project.root.glob("build/.state/precompiled/*")
    header.unlink()
    assert not stages_run(build())


def test_a_warning_flag_that_sets_a_macro_is_obeyed(tmp_path):
    project = Project(tmp_path, BUILD.replace("CPPDEFINES", "CXXFLAGS") % ["-Wno-deprecated"])
    project.write("net.mlir", MODEL)
    project.write("main.cpp", MAIN % "" + "#ifdef __DEPRECATED\n#error\n#endif\n")
    project.scons()
    assert subprocess.check_output([tmp_path / "build/net/cpu/net"], text=True) == "usual\n"
