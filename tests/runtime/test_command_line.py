"""The options of a user's own main."""

import pytest

from support import Executable, Project, refusal

MAIN = """\
#include "scons_mlir/scons_mlir.h"
using namespace scons_mlir;
int main(int argc, char **argv) {
  bool loud = false;
  int64_t count = 1;
  std::string file = "none";
  CommandLine line("Prints its options.");
  line.flag("-l,--loud", loud, "");
  line.option("-n,--count", count, 0, "");
  line.option("file", file, "");
  return line.run(argc, argv, [&] {
    std::puts(joined(loud, " ", std::hex, count, " ", file).c_str());
  });
}
"""


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    root = tmp_path_factory.mktemp("options")
    project = Project(root, 'env.MlirProgram("net", "net.mlir", main=["main.cpp"], target="cpu")')
    project.write("net.mlir", "func.func @same(%x: f32) -> f32 { return %x : f32 }")
    project.write("main.cpp", MAIN)
    project.scons()
    return Executable(root / "build/net/cpu/net")


@pytest.mark.parametrize(
    ("words", "printed"),
    [
        ("", "0 1 none"),
        ("a --count=10 --loud", "1 a a"),
        ("-n 3 b", "0 3 b"),
        ("-ln4 -- -c", "1 4 -c"),
    ],
)
def test_options_may_be_long_short_or_plain(program, words, printed):
    assert program.run(*words.split()).stdout == f"{printed}\n"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("-n", "-n needs a value"),
        ("-n -1", "-n: must be a whole number of at least 0"),
        ("-x", "'-x' was not expected"),
        ("a b", "'b' was not expected"),
    ],
)
def test_a_mistake_is_named(program, words, cause):
    assert cause in refusal(program.try_run(*words.split()))
