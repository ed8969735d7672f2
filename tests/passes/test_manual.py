"""Does what docs/rewrites.md says, with the page's own code."""

import math
import re

import pytest

from scons_mlir import UserError
from scons_mlir.ir import rewrite
from scons_mlir.testing import run_passes
from support import ROOT, refusal, stages_run

PAGE = (ROOT / "docs/rewrites.md").read_text()
REWRITE, SCRIPT, TEST = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
(MODEL,) = re.findall(r"```mlir\n(.*?)```", PAGE, re.DOTALL)


def test_the_rewrite_runs_in_a_build_and_again_after_an_edit(project):
    project.write("site_scons/doubling.py", REWRITE)
    project.write("net.mlir", MODEL)
    project.write("SConscript", SCRIPT)
    project.write_sconstruct('SConscript("SConscript", exports="env")')
    assert "agrees" in project.scons("check").stdout
    assert "arith.addf" in project.scons("-s", "until=doubling", "show").stdout

    project.write("site_scons/doubling.py", REWRITE.replace("arith.mulf", "arith.divf"))
    assert stages_run(project.scons("until=doubling", "cache=off")) == ["doubling"]
    assert "arith.addf" not in project.scons("-s", "until=doubling", "show").stdout

    project.write("site_scons/doubling.py", REWRITE.replace('("arith.mulf")', ""))
    assert re.search(r"doubling.py:\d+: rewrite takes names of ops", refusal(project.try_scons()))


@pytest.mark.parametrize(("factor", "outcome"), [("2", "1 passed"), ("3", "1 failed")])
def test_its_test_passes_and_can_fail(project, factor, outcome):
    project.write("site_scons/doubling.py", REWRITE.replace("== 2", f"== {factor}"))
    project.write("tests/doubling.mlir", MODEL)
    project.write("tests/test_doubling.py", TEST)
    project.write_sconstruct("env.MlirModels()")
    assert outcome in project.try_scons("test").stdout


def test_the_pattern_on_a_view_halves_a_product():
    page = {}
    exec(re.findall(r"```py\n(.*?)```", PAGE, re.DOTALL)[-1], page)
    model = """!t = tensor<4x4xf32>
    func.func @f(%a: !t, %c: !t) -> !t {
      %r = linalg.matmul ins(%a, %a : !t, !t) outs(%c : !t) -> !t
      return %r : !t
    }"""
    output = run_passes(model, ["linalg-generalize-named-ops", page["halve_products"]])
    assert re.search(r"(%\d+) = arith.mulf %\d+, %cst : f32\s+%\d+ = arith.addf %out, \1", output)
    with pytest.raises(UserError, match="run linalg-generalize-named-ops first"):
        run_passes(model, [rewrite("linalg.matmul")(lambda build, op: page["Generic"](op))])


@pytest.mark.parametrize("result", [lambda op: [], lambda op: op, lambda op: 2.0])
def test_a_pattern_must_return_values(result):
    with pytest.raises(UserError, match=r"a pattern on 'arith\.mulf' must return its 1 new result"):
        run_passes(MODEL, [rewrite("arith.mulf")(lambda build, op: result(op))])


def with_number(type, formula):
    model = f"func.func @f(%x: {type}) -> {type} {{ return %x : {type} }}"

    @rewrite("func.return")
    def apply(build, op):
        op.operands = [build.number(formula(build, build.number(op.operands[0]))).value]

    return run_passes(model, [apply])


@pytest.mark.parametrize(
    ("type", "formula", "expected"),
    [
        ("f16", lambda build, x: x * 1e-2, "1.000210e-02 : f16"),
        ("bf16", lambda build, x: x + math.inf, "0x7F80 : bf16"),
        ("f32", lambda build, x: x + build.constant(2, "f32"), "2.000000e+00 : f32"),
        ("f32", lambda build, x: build.make("math.exp", "f32", x), "math.exp %arg0"),
        ("i32", lambda build, x: x.equals(0).choose(x.value, 2.0), "arith.cmpi eq"),
    ],
)
def test_numbers(type, formula, expected):
    assert expected in with_number(type, formula)


@pytest.mark.parametrize(
    ("type", "formula", "message"),
    [
        ("i32", lambda _, x: x * 0.5, "0.5 is no i32"),
        ("index", lambda _, x: x + 2.9, "2.9 is no index"),
        ("f32", lambda _, x: x if x == 0 else -x, "Use equals"),
        ("f32", lambda _, x: x if x != 0 else -x, "Use equals"),
        ("f32", lambda _, x: x if x > 0 else -x, "Use choose"),
        ("f32", lambda _, x: (x > 0).choose(1.0, -1.0), "needs a type"),
        ("f32", lambda _, x: x % 2, "takes integers"),
        ("tensor<4xf32>", lambda _, x: x + x, "is a scalar"),
    ],
)
def test_what_a_number_cannot_mean_is_refused(type, formula, message):
    with pytest.raises(UserError, match=message):
        with_number(type, formula)
