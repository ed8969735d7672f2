"""`scons-mlir init --from` converts a script, and never runs it."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from scons_mlir.cli.script.commands import Skipped, read_commands
from scons_mlir.cli.script.steps import Chain
from support import ROOT, Project, refusal, stages_run, succeeded

PLAIN = "func.func @f(%x: i32) -> i32 { return %x : i32 }"


@pytest.fixture
def recipe(tmp_path):
    """The tutorial's script, model and main."""
    project = Project(tmp_path)
    (tmp_path / "SConstruct").unlink()
    blocks = r'^```\w+ title="chain/(.*?)"\n(.*?)^```$'
    for name, text in re.findall(blocks, (ROOT / "docs/tutorial.md").read_text(), re.M | re.S):
        project.write(name, text)
    return project


def init(project, script=None):
    if script is not None:
        (project.root / "build.sh").write_bytes(script.encode())
    command = [Path(sys.executable).with_name("scons-mlir"), "init", "--from", "build.sh"]
    return subprocess.run(command, cwd=project.root, capture_output=True, text=True)


def assert_right(project):
    printed = project.scons("-s", "run", "emulate=yes").stdout
    product = np.array([[0.1, 0.2], [0.3, 0.4]]) @ np.array([[1, 2], [-1, 1]])
    np.testing.assert_allclose(np.float32(printed.split()), np.tanh(product**2).flat, atol=1e-4)


def test_the_reference_recipe_is_right_and_reruns_only_what_follows_an_edit(recipe):
    succeeded(init(recipe))
    assert_right(recipe)
    assert not stages_run(recipe.scons())
    file = recipe.root / "SConstruct"
    file.write_text(file.read_text().replace("+ptx71", "+ptx80"))
    assert stages_run(recipe.scons("cache=off")) == ["mlir-opt", "mlir-translate", "llc", "clang"]
    assert "is there already" in refusal(init(recipe))


def test_old_passes_pipes_and_a_file_that_is_written_twice(recipe):
    script = """\ufeff#!/usr/bin/env bash
        set -euo pipefail; cd "$(dirname "$0")"
        MODEL=${1:-net.mlir}; OPT="${LLVM}/bin/mlir-opt"; OUT=out; mkdir -p $OUT
        TOSA='builtin.module(func.func(tosa-to-linalg-named,tosa-to-linalg,tosa-to-arith))'
        OLD=(-empty-tensor-to-alloc-tensor -linalg-bufferize  # these (all) left with 19
             -func-bufferize -arith-bufferize -tensor-bufferize -finalizing-bufferize)
        LAST="-convert-scf-to-cf \\
              -convert-to-llvm -reconcile-unrealized-casts"
        cat $MODEL | $OPT --pass-pipeline="$TOSA" | $OPT "${OLD[@]}" > $OUT/t.mlir 2>log
        $OPT $OUT/t.mlir -convert-linalg-to-parallel-loops -o $OUT/t.mlir || exit 1
        mlir-opt-21 < $OUT/t.mlir -llvm-request-c-wrappers -convert-math-to-libm $LAST |
            mlir-translate-21 -mlir-to-llvmir | tee ${MODEL%.mlir}.ll | opt -O2 | llc -o net.s
        clang -c -O2 main.c && clang main.o net.s -L $LLVM/lib -lm -o net && ./net
    """
    succeeded(init(recipe, script.replace("\n", "\r\n")))
    assert_right(recipe)
    assert not (recipe.root / "out").exists()


def test_other_lines_are_named_and_nothing_is_run_or_overwritten(recipe):
    recipe.write('a "b.mlir', PLAIN)
    recipe.write("build/c.mlir", "mine")
    script = """touch ran
        X=$(touch ran)
        mlir-opt 'a "b.mlir' -cse -o build/c.mlir
        if [ -f x ]; then
          mlir-opt build/c.mlir -o d.mlir
        fi
        mlir-opt build/c.mlir $X -o e.mlir
        mlir-opt build/c.mlir -no-such-pass='"); open("ran", "w"); ("' -o 'import os.mlir'
        python3 <<END > f.mlir
        mlir-opt g.mlir
END
        mlir-opt build/c.mlir -cse="x\
    """
    message = refusal(init(recipe, script))
    assert re.findall(r"^  build.sh:(\d+)", message, re.M) == ["1", "4", "7", "8", "9", "12"]
    assert "no pinned release has no-such-pass" in message
    tree = ast.parse((recipe.root / "SConstruct").read_text())
    assert sum(isinstance(node, ast.Call) for node in ast.walk(tree)) == 5
    assert "results may differ from the script's" in recipe.scons("build/c-2.mlir").stdout
    assert (recipe.root / "build/c.mlir").read_text() == "mine"
    assert not (recipe.root / "ran").exists()


def test_functions_here_documents_and_mlir_runner(recipe):
    recipe.write("env.sh", 'LOWER="-convert-vector-to-llvm -convert-to-llvm"')
    script = """source ./env.sh
        lower() { ${MLIR_OPT} $LOWER -reconcile-unrealized-casts "$@"; }
        N=6
        cat > k.mlir <<-EOF
            func.func @main() { // "it's"
              %n = arith.constant $N : i32
              vector.print %n : i32
              return
            }
            func.func @half() -> f32 {
              %x = arith.constant 0.5 : f32
              return %x : f32
            }
\tEOF
        lower k.mlir | mlir-cpu-runner -e main -entry-point-result=void \\
            -shared-libs=$LLVM/lib/libmlir_async_runtime.so,${MLIR_RUNNER_UTILS}
        lower < k.mlir > l.mlir
        mlir-runner-21 l.mlir -O3 -e=half
    """
    recipe.write("k.mlir", "mine")
    succeeded(init(recipe, script))
    assert sorted(recipe.scons("-s", "run").stdout.split()) == ["5.000000e-01", "6"]
    assert (recipe.root / "k.mlir").read_text() == "mine"


def test_files_of_the_scripts_last_run_are_not_used(recipe):
    script = """
        mlir-opt-17 net.mlir -o t.mlir -p "builtin.module(func.func(
            tosa-to-linalg-named, tosa-to-linalg, tosa-to-arith))"
        mlir-opt-17 t.mlir -empty-tensor-to-alloc-tensor -o t.mlir \\
            -one-shot-bufferize='bufferize-function-boundaries allow-return-allocs' \\
            -convert-linalg-to-loops \\
            -convert-scf-to-cf -llvm-request-c-wrappers -convert-math-to-libm \\
            -convert-arith-to-llvm -finalize-memref-to-llvm -convert-func-to-llvm \\
            -reconcile-unrealized-casts 2>&1 | tee -a log
        mlir-translate t.mlir -mlir-to-llvmir -o net.ll >> log
        llvm-as net.ll && clang -shared -fPIC net.bc -o libnet.so
        $CC main.c -L. -lnet -o app
    """
    for stale in ("net.bc", "libnet.so"):
        recipe.write(stale, "stale")
    succeeded(init(recipe, script))
    assert_right(recipe)
    assert "llvm.func" in (recipe.root / "build/t.mlir").read_text()
    succeeded(subprocess.run(["./app"], cwd=recipe.root / "build", capture_output=True, text=True))


@pytest.mark.parametrize(
    "line",
    [
        "[ -f b.mlir ] || mlir-opt a.mlir -o b.mlir",
        "echo 'func.func private @g()' >> a.mlir; mlir-opt a.mlir",
        "mlir-opt a.mlir -transform-preload-library=transform-library-paths=a.mlir",
        "cd $WORK; mlir-opt a.mlir",
        'for file in "$@"; do mlir-opt $file; done',
        "f() { f; f; }; f",
        "llc .",
        "mlir-opt a.mlir X=(a # it's\n)",
    ],
)
def test_a_line_that_matters_is_never_dropped_in_silence(tmp_path, line):
    (tmp_path / "net.mlir").write_text(PLAIN)
    pipes = read_commands(f"mlir-opt net.mlir -o a.mlir\n{line}", tmp_path / "build.sh", tmp_path)
    assert {problem.line for problem in Chain(pipes, tmp_path).skipped} == {2}


def test_a_script_without_such_commands_writes_nothing(recipe):
    assert "build.sh:1: 'make'" in refusal(init(recipe, "make all"))
    assert not (recipe.root / "SConstruct").exists()


@pytest.mark.parametrize(
    "script",
    [
        """A='a  b'; B=c; m $A "$A" '$A' x$A"$B"/$B/${B}d \\$A "\\$A \\q" a\\ b -o=#1 # 2""",
        """F=(-a "b c"); F+=(-d); E=; m "${F[@]}" $E ${E:-"x y"} -p="q{r='s t'}" """,
        'P=a/b.c.d; m ${P%.*} ${P%%.*} ${P##*/} "$(basename $P .d)" `dirname $P`',
        "for x in 1 '2 3'; do\n for y in a b; do m $x$y; done\ndone",
        'A=1; B=2; A=3 m $A; unset B; m x$B; : "${C:=4}"; m ${C:-5}; (A=6; m $A); { m $A; }',
        'f() { local A=$1; shift; m $A "$@" $# $3; B=$A; }; A=0; f 1 "2 3" 4; m $A $B',
        "function f { m $1; return; m no; }\nfor x in a b; do f $x; exit; done; m no",
        'T=${1:-gpu}; if [ $T = cpu ]; then m 1; elif ! test -z "$T"; then m 2; else m 3; fi',
        "T=a; [ $T = b ] && m 1 || m 2; [[ $T != b ]] || m 3; if false; then m 4; else m 5; fi",
        'P=(a "b c"); m "$(IFS=,; echo "${P[*]}")" "${P[*]}" ${P[1]}; i=1; m $((i + 2 - $i))',
        "cd /usr; cd bin; cd - >/dev/null; m $PWD; pushd lib >/dev/null; popd >/dev/null; m $PWD",
        'die() { echo "$1" >&2; exit 1; }; if [ ! -d / ]; then die no; fi; [ -d / ] || die no; m 1',
    ],
)
def test_words_are_as_bash_has_them(script):
    shown = ["bash", "-c", f"m() {{ printf '<%s>' \"$@\"; echo; }}; {script}"]
    expected = succeeded(subprocess.run(shown, capture_output=True, text=True)).stdout.splitlines()
    pipes = read_commands(script, Path("build.sh"), Path())
    assert not any(isinstance(pipe, Skipped) for pipe in pipes)
    assert ["".join(f"<{word}>" for word in pipe[0].words[1:]) for pipe in pipes] == expected
