"""TOSA's ops, as each release spells them, give NumPy's numbers."""

import re
import subprocess
import sys

import numpy as np
import pytest

from support import ROOT, succeeded

X = np.random.default_rng(0).normal(size=(1, 4, 6, 2)).astype(np.float32)
W = np.random.default_rng(1).normal(size=(3, 2, 2, 2)).astype(np.float32)
WINDOWS = np.lib.stride_tricks.sliding_window_view(X, (2, 2), (1, 2))
PADDED = np.pad(X, [(0, 0), (1, 0), (0, 2), (0, 0)])
IMAGE = "tensor<1x4x6x2xf32>"
WINDOW = "pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 1, 1>"
POOL = f"kernel = array<i64: 2, 2>, {WINDOW}"


def constant(name, literal, type):
    return f'%{name} = "tosa.const"() {{value = dense<{literal}> : {type}}} : () -> {type}\n'


def shape(name, numbers):
    type, count = f"!tosa.shape<{len(numbers)}>", len(numbers)
    value = f"value = dense<{numbers}> : tensor<{count}xindex>"
    return f'%{name} = "tosa.const_shape"() {{{value}}} : () -> {type}\n', type


def ops(era):
    """For each op: the lines before it, its further operands, its attributes and its result."""
    axis = "i64" if era == 17 else "i32"
    sums = "acc_type = f32, "
    padding = constant("p", [[0, 0], [1, 0], [0, 2], [0, 0]], "tensor<4x2xi32>"), "tensor<4x2xi32>"
    if era == 20:
        padding = shape("p", [0, 0, 1, 0, 0, 2, 0, 0])
    return {
        "conv2d": (
            constant("w", W.tolist(), "tensor<3x2x2x2xf32>") + constant("b", 0.5, "tensor<3xf32>"),
            {"w": "tensor<3x2x2x2xf32>", "b": "tensor<3xf32>"},
            f"{sums * (era == 20)}dilation = array<i64: 1, 1>, {WINDOW}",
            np.einsum("nhwcij,oijc->nhwo", WINDOWS, W) + np.float32(0.5),
        ),
        "avg_pool2d": ("", {}, sums + POOL, WINDOWS.mean((-1, -2))),
        "max_pool2d": ("", {}, POOL, WINDOWS.max((-1, -2))),
        "pad": (padding[0], {"p": padding[1]}, "", PADDED),
        "concat": ("", {"x": IMAGE}, f"axis = 2 : {axis}", np.concatenate([X, X], 2)),
        "argmax": ("", {}, f"axis = 2 : {axis}", X.argmax(2).astype(np.int32)),
        "reduce_min": ("", {}, f"axis = 1 : {axis}", X.min(1, keepdims=True)),
        "reverse": ("", {}, f"axis = 1 : {axis}", X[:, ::-1]),
        "reshape": ("", {}, "new_shape = array<i64: 3, 16>", X.reshape(3, 16)),
        "cast": ("", {}, "", np.rint(X).astype(np.int32)),
        "sigmoid": ("", {}, "", 1 / (1 + np.exp(-X))),
        "clamp": (
            "",
            {},
            "min_int = 0 : i64, max_int = 1 : i64, min_fp = 0.0 : f32, max_fp = 1.0 : f32",
            X.clip(0, 1),
        ),
        "mul": (
            "",
            {"x": IMAGE},
            {17: "shift = 0 : i32", 19: "shift = 0 : i8", 20: ""}[era],
            X * X,
        ),
    }


def function(name, before, operands, attributes, expected):
    element = {"f": "f32", "i": "i32"}[expected.dtype.kind]
    type = f"tensor<{'x'.join([*map(str, expected.shape), element])}>"
    values = ", ".join(f"%{value}" for value in ["x", *operands])
    return f"""func.func @{name}(%x: {IMAGE}) -> {type} {{
      {before}
      %r = "tosa.{name}"({values}) {{{attributes}}} : ({", ".join([IMAGE, *operands.values()])}) -> {type}
      return %r : {type}
    }}
    """  # noqa: E501


@pytest.mark.parametrize(("era", "toolchain"), [(17, "old"), (19, "mlir19"), (20, "mlir20")])
def test_ops(project, era, toolchain):
    net = project.build_text("".join(function(n, *op) for n, op in ops(era).items()), "cpu")
    imported = next(project.root.glob("build/net.mlir/*-import.mlir")).read_text()
    assert imported.startswith(f"// Read by the toolchain {toolchain}\n")
    for name, (*_, expected) in ops(era).items():
        (result,) = net(X, options=["--entry", name])
        np.testing.assert_allclose(result, expected, 1e-5, 1e-6, err_msg=name, strict=True)


def test_operands_of_lower_rank_and_results_of_unknown_rank(project):
    text = """
    func.func @f(%x: tensor<2x3xf32>, %y: tensor<3xf32>) -> tensor<2x3xf32> {
      %sum = "tosa.add"(%x, %y) : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<*xf32>
      %r = "tosa.mul"(%sum, %x) {shift = 0 : i32}
          : (tensor<*xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
      return %r : tensor<2x3xf32>
    }"""
    x, y = X[0, :2, :3, 0], X[0, 0, :3, 1]
    np.testing.assert_allclose(project.build_text(text, "cpu")(x, y)[0], (x + y) * x, 1e-6)


SPECIAL = np.float32([-np.inf, -2, np.nan, 1e19])
#: What upstream's lowerings and folders get wrong. A word in capitals differs between releases.
TRAPS = """
!f = tensor<4xf32>
!i = tensor<4xi32>
!l = tensor<4xi64>
!one = tensor<1xf32>
func.func @f(%x: !f, %low: !f, %ones: tensor<600xbf16>)
    -> (!l, !i, !f, !f, !f, !one, tensor<i32>, tensor<1xbf16>) {
  %zero = "tosa.const"() {VALUE = dense<0> : tensor<1xi8>} : () -> tensor<1xi8>
  %two = "tosa.const"() {VALUE = dense<2> : tensor<1xi8>} : () -> tensor<1xi8>
  %five = "tosa.const"() {VALUE = dense<5> : tensor<4xi32>} : () -> !i
  %seven = "tosa.const"() {VALUE = dense<7> : tensor<4xi32>} : () -> !i
  %true = "tosa.const"() {VALUE = dense<true> : tensor<4xi1>} : () -> tensor<4xi1>
  %zeros = "tosa.const"() {VALUE = dense<0.0> : tensor<4xf32>} : () -> !f
  %whole = "tosa.cast"(%x) : (!f) -> !l
  %relu = "tosa.clamp"(%whole) {BOUNDS} : (!l) -> !l
  %shifted = "tosa.mul"(%seven, %five SHIFT_2 : (!i, !i SHIFT_TYPE) -> !i
  %mask = "tosa.cast"(%true) : (tensor<4xi1>) -> !f
  %nothing = "tosa.mul"(%x, %zeros SHIFT_0 : (!f, !f SHIFT_TYPE) -> !f
  %log = "tosa.log"(%low) : (!f) -> !f
  %again = "tosa.exp"(%log) : (!f) -> !f
  %max = "tosa.reduce_max"(%low) {axis = 0 : AXIS} : (!f) -> !one
  %at = "tosa.argmax"(%x) {axis = 0 : AXIS} : (!f) -> tensor<i32>
  %sum = "tosa.reduce_sum"(%ones) {axis = 0 : AXIS} : (tensor<600xbf16>) -> tensor<1xbf16>
  return %relu, %shifted, %mask, %nothing, %again, %max, %at, %sum
      : !l, !i, !f, !f, !f, !one, tensor<i32>, tensor<1xbf16>
}
"""


def traps(era):
    bounds = f"min_int = 0 : i64, max_int = {2**63 - 1} : i64, "
    shift = "i32" if era == 17 else "i8"
    words = {
        "VALUE": "value",
        "AXIS": "i64" if era == 17 else "i32",
        "BOUNDS": bounds + "min_fp = 0.0 : f32, max_fp = 0.0 : f32",
        "SHIFT_TYPE": "",
        **{f"SHIFT_{n}": f") {{shift = {n} : {shift}}}" for n in (0, 2)},
    }
    if era == 21:
        words |= {"VALUE": "values", "BOUNDS": bounds.replace("_int", "_val").rstrip(", ")}
        words |= {"SHIFT_TYPE": ", tensor<1xi8>", "SHIFT_0": ", %zero)", "SHIFT_2": ", %two)"}
    return re.sub("|".join(words), lambda word: words[word[0]], TRAPS)


@pytest.mark.parametrize(("era", "target"), [(17, "cpu"), (19, "sm_80"), (21, "cpu")])
def test_casts_folds_and_reductions_keep_their_meaning(project, era, target):
    net = project.build_text(traps(era), target)
    relu, *others = net(SPECIAL, np.full(4, -np.inf, np.float32), np.ones(600, np.float32))
    assert relu[[0, 1, 3]].tolist() == [0, 0, 2**63 - 1]  # a NaN's integer is unpredictable
    expected = [9, 1, [np.nan, 0, np.nan, 0], np.nan, -np.inf, 2, 600]
    for result, wanted in zip(others, expected, strict=True):
        np.testing.assert_array_equal(result, wanted)


@pytest.mark.parametrize(("era", "target"), [(18, "cpu"), (20, "sm_80"), (22, "cpu")])
def test_a_sample_of_the_conformance_sweep(era, target):
    sweep = [sys.executable, ROOT / "benchmarks/conformance/tosa.py", "--sample=50"]
    command = [*sweep, f"--era={era}", f"--target={target}"]
    done = succeeded(subprocess.run(command, capture_output=True, text=True))
    assert "50 right" in done.stdout
