"""passes= takes what people type after mlir-opt, and gives what mlir-opt gives."""

import pytest

from scons_mlir import Stage, UserError
from scons_mlir.testing import run_passes
from support import Project, refusal, stages_run, tool

MODEL = """
func.func @f(%a: tensor<4xf32>) -> tensor<4xf32> {
  %e = tensor.empty() : tensor<4xf32>
  %0 = linalg.exp ins(%a : tensor<4xf32>) outs(%e : tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
"""
OPTIONS = "bufferize-function-boundaries function-boundary-type-conversion=identity-layout-map"
LOOPS, NESTED = "convert-linalg-to-affine-loops", "affine-parallelize"


@pytest.mark.parametrize(
    "passes",
    [
        f'-one-shot-bufferize="{OPTIONS}" --{LOOPS} -{NESTED}',
        f"\n  --one-shot-bufferize='{OPTIONS}' \\\r\n  # loops\n  -{LOOPS} \\\n  -{NESTED} #z\n",
        [f"-one-shot-bufferize={OPTIONS}", f"-{LOOPS} -{NESTED}"],
        [f"one-shot-bufferize{{{OPTIONS}}},{LOOPS}", NESTED],
        [f'--pass-pipeline="builtin.module(one-shot-bufferize{{{OPTIONS}}})" -{LOOPS}', NESTED],
        ["-p", f"builtin.module(one-shot-bufferize{{{OPTIONS}}}, {LOOPS})", f"--{NESTED}"],
        f"builtin.module(one-shot-bufferize{{{OPTIONS}}}, func.func({LOOPS}, {NESTED}))",
    ],
)
def test_each_spelling_does_what_the_command_line_does(passes):
    words = [f"-one-shot-bufferize={OPTIONS}", f"-{LOOPS}", f"-{NESTED}"]
    expected = tool("new", "mlir-opt", *words, input=MODEL.encode())
    assert "affine.parallel" in expected
    assert run_passes(MODEL, passes) == expected
    stage = Stage("s", passes=passes)
    assert stage.change(name="t").passes == stage.passes


def test_a_flag_that_is_no_pass_holds_around_rewrites():
    seen = []
    passes = ["cse", lambda module: seen.extend(op.name for op in module.ops), "-canonicalize"]
    settings = "--allow-unregistered-dialect -mlir-print-debuginfo"
    output = run_passes('"my.op"() : () -> ()', [*passes, settings])
    assert seen == ["my.op"]
    assert '"my.op"() : () -> () loc(' in output


@pytest.mark.parametrize(
    ("passes", "message"),
    [
        *[("-cse -o out.mlir", "Give only"), ("mlir-opt a.mlir -cse", "Give only")],
        *[("-a=b -c=d | mlir-opt -e", "Give only"), ("-a -b=c in.mlir", "Give only")],
        *[('-a="b', "quote"), ("-cse --version", "toolchain run"), ("-a b=4", "apart from")],
    ],
)
def test_what_is_no_flag_is_refused(passes, message):
    with pytest.raises(UserError, match=message):
        Stage("s", passes=passes)


def test_a_file_that_a_flag_names_is_an_input(tmp_path):
    flags = "-transform-preload-library='transform-library-paths=s.mlir' -transform-interpreter"
    project = Project(tmp_path, f'env.MlirOpt("out.mlir", "net.mlir", "{flags}")')
    project.write("net.mlir", MODEL)
    script = """module attributes {transform.with_named_sequence} {
      transform.named_sequence @__transform_main(%m: !transform.any_op {transform.readonly}) {
        transform.annotate %m "my.NAME" : !transform.any_op
        transform.yield
    }}"""
    for name in ("first", "second"):
        project.write("s.mlir", script.replace("NAME", name))
        assert stages_run(project.scons("cache=off")) == ["mlir-opt"]
        assert name in (tmp_path / "out.mlir").read_text()


def test_what_a_flag_asks_to_see_is_shown(tmp_path):
    steps = 'env.MlirOpt("a.mlir", "net.mlir", "-cse -mlir-print-ir-after-all")\n'
    project = Project(tmp_path, steps + 'env.MlirOpt("b.mlir", "net.mlir", "print-op-stats")')
    project.write("net.mlir", MODEL)
    done = project.scons()
    assert "IR Dump After CSE" in done.stdout + done.stderr
    assert "Operations encountered" in done.stdout + done.stderr


def test_a_pass_that_does_not_nest_gets_advice(tmp_path):
    project = Project(tmp_path, 'env.MlirOpt("out.mlir", "net.mlir", "-tosa-to-linalg")')
    project.write("net.mlir", MODEL)
    assert "func.func(<pass>)" in refusal(project.try_scons())
