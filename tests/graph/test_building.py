"""The public methods, in a user's own project."""

import shlex
import shutil
import subprocess

import pytest

from support import CASES, Executable, Project, refusal, stages_run

MAIN = """
    #include "factor.h"
    #include "scons_mlir/program.h"
    #include <cstdio>
    using namespace scons_mlir;
    int main() {
      Program program;
      const float x[4] = {FACTOR, FACTOR, FACTOR, FACTOR};
      const Array input{{&Element::named("f32"), {4}}, x, {}};
      Call call = program.prepare(program.entry("forward"), {input});
      call.run();
      std::printf("%g", call.result(0).at(3));
    }
"""
OFF = "cache=off"


@pytest.fixture
def net(project):
    shutil.copy(CASES / "constant_in_kernel.mlir", project.root / "net.mlir")
    return project


def test_single_steps_lower_by_hand(project):
    shutil.copy(CASES / "old_tosa_row_max.mlir", project.root / "tosa.mlir")
    project.write("f.mlir", "func.func @f(%x: i32) -> i32 { return %x : i32 }")
    project.write_sconstruct(
        """
        env.MlirOpt("linalg.mlir", "tosa.mlir", ["func.func(tosa-to-linalg)"], toolchain="old")
        llvm = env.MlirOpt("llvm.mlir", "f.mlir", passes=["convert-to-llvm"])
        env.MlirObject("f.o", env.MlirTranslate("f.ll", llvm))
        """
    )
    project.scons()
    assert "arith.maxf" in (project.root / "linalg.mlir").read_text()
    assert (project.root / "f.o").read_bytes().startswith(b"\x7fELF")


def test_a_program_and_the_projects_other_targets_are_all_built(net):
    net.write_sconstruct('env.MlirProgram("net", "net.mlir"); env.MlirOpt("out.mlir", "net.mlir")')
    net.scons()
    assert (net.root / "out.mlir").exists()
    assert (net.root / "build/net/cpu/net").exists()


@pytest.mark.parametrize("setting", ['CPPPATH=["inc"]', 'CCFLAGS=["-isystem", "inc"]'])
def test_a_users_main_is_rebuilt_when_its_header_changes(net, setting):
    net.write("main.cpp", MAIN)
    net.write_sconstruct(
        f'env.Append({setting}); env.MlirProgram("app", "net.mlir", main=["main.cpp"])'
    )
    for factor in (2, 3):
        net.write("inc/factor.h", f"#define FACTOR {factor}")
        net.scons()
        assert Executable(net.root / "build/app/cpu/app").run().stdout == str(4 * factor)


def test_only_what_follows_a_change_runs(net):
    arguments = ("model=net.mlir", "until=fuse", OFF)
    assert stages_run(net.scons(*arguments))[-2:] == ["prepare", "fuse"]
    assert stages_run(net.scons(*arguments)) == []
    with (net.root / "net.mlir").open("a") as file:
        file.write("// a comment\n")
    assert "prepare" not in stages_run(net.scons(*arguments))


def test_the_cache_serves_another_project_and_ignores_damage(net, tmp_path):
    arguments = ("model=net.mlir", "until=fuse", f"cache={tmp_path / 'cache'}")
    everything = stages_run(net.scons(*arguments))
    other = Project(tmp_path / "other project")
    shutil.copy(net.root / "net.mlir", other.root)
    assert stages_run(other.scons(*arguments)) == []
    for entry in (tmp_path / "cache").rglob("*.zst"):
        entry.write_bytes(entry.read_bytes()[:-5])
    shutil.rmtree(other.root / "build")
    assert stages_run(other.scons(*arguments)) == everything


def test_a_failure_names_the_stage_and_gives_a_command_that_repeats_it(net):
    net.write_sconstruct('env.MlirOpt("out.mlir", "a net.mlir", passes=["cse"])')
    net.write("a net.mlir", "func.func @f() -> f32 {\n  return\n}")
    message = refusal(net.try_scons())
    assert "stage 'mlir-opt' failed on a net.mlir (toolchain new, MLIR 21.1.8)" in message
    assert "a net.mlir:2:3: error:" in message
    assert not (net.root / "out.mlir").exists()
    command = message.partition("rerun: ")[2].splitlines()[0]
    again = subprocess.run(command, shell=True, cwd=net.root, capture_output=True, text=True)
    assert ":2:3: error:" in again.stderr


def test_no_tool_comes_from_the_path(net, tmp_path):
    for name in ("mlir-opt", "clang", "clang++", "ld", "ld.lld", "llc", "ptxas", "fatbinary"):
        net.write(f"bin/{name}", "#!/bin/sh\nexit 1\n").chmod(0o755)
    arguments = ("model=net.mlir", "target=sm_80")
    net.scons(*arguments)
    shutil.rmtree(net.root / "build/net.mlir")
    done = net.scons(*arguments, OFF, environment={"PATH": str(tmp_path / "bin")})
    assert {"binary", "link"} <= set(stages_run(done))


def test_run_passes_args_without_a_shell(net):
    folder = "my $HOME; results"
    done = net.scons("-s", "model=net.mlir", "run", f"args=--random --output {shlex.quote(folder)}")
    assert done.stdout == ""
    assert (net.root / folder / "0.npy").exists()
    assert net.try_scons("model=net.mlir", "run", "args=--wrong").returncode != 0


@pytest.mark.parametrize(
    ("argument", "cause"),
    [
        ("target=sm_70", "not a supported chip"),
        ("target=cpu,gpu", "unknown target 'gpu'"),
        ("targt=cpu", "Did you mean 'target'?"),
        ("model=lama", "unknown model 'lama'"),
        ("model=absent.mlir", "no file absent.mlir"),
        ("pipeline=tunned", "Did you mean 'tuned'?"),
        ("until=fuze", "Did you mean 'fuse'?"),
        ("emulate=maybe", "auto, yes, no"),
        ("args='open", "no closing quotation"),
        ("rnu", "Did you mean 'run'?"),
    ],
)
def test_a_mistyped_command_line_is_refused(net, argument, cause):
    assert cause in refusal(net.try_scons("model=net.mlir", argument))
    assert not (net.root / "build").exists()


def test_help_and_a_dry_run_install_nothing(net, tmp_path):
    empty_home = {"SCONS_MLIR_HOME": str(tmp_path / "home")}
    assert "target=" in net.scons("-h", environment=empty_home).stdout
    assert "link " in net.scons("-n", "model=net.mlir", environment=empty_home).stdout
    assert not (tmp_path / "home").exists()


def test_a_project_keeps_its_own_variables_but_not_a_slip(net):
    net.write_sconstruct('env.MlirProgram("net", "net.mlir")')
    net.scons("-n", "mode=debug", "jobs=3")
    assert "Did you mean 'target'?" in refusal(net.try_scons("Targt=sm_80"))


def test_a_tool_whose_diagnostics_never_end_is_stopped(net):
    net.write("stuck", f"#!/bin/sh\nexec yes {'same error ' * 100} >&2\n").chmod(0o755)
    net.write_sconstruct('env.MlirStage("out.mlir", "net.mlir", Stage("s", tool="./stuck"))')
    assert "its diagnostics did not end" in refusal(net.try_scons())
