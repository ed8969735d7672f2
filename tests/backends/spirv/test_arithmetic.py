"""The functions and narrow types that SPIR-V kernels bring with them, against NumPy."""

import math

import numpy as np
import pytest

from support import Project, refusal

TARGETS = ["spirv-cpu", "vulkan"]
_SAME_NAME = "cbrt ceil cos cosh exp exp2 expm1 floor log log10 log1p log2 sin sinh sqrt tan tanh"
_INVERSES = ["cos", "cosh", "sin", "sinh", "tan", "tanh"]
FUNCTIONS = {f"math.{name} %x": getattr(np, name) for name in _SAME_NAME.split()}
FUNCTIONS |= {f"math.a{n} %x": getattr(np, f"arc{n}") for n in _INVERSES}
FUNCTIONS |= {
    "math.erf %x": np.vectorize(math.erf),
    "math.erfc %x": np.vectorize(math.erfc),
    "math.round %x": lambda x: np.trunc(x + np.copysign(0.5, x)),
    "math.roundeven %x": np.rint,
    "math.rsqrt %x": lambda x: 1 / np.sqrt(x),
    "math.trunc %x": np.trunc,
    "math.atan2 %x, %y": np.arctan2,
    "math.powf %x, %y": np.power,
    "arith.maximumf %x, %y": np.maximum,
    "arith.minnumf %x, %y": np.fmin,
    "arith.remf %x, %y": np.fmod,
}
#: In units of the last place. A power's error grows with the size of its exponent.
ERROR, POWER_ERROR = 6, 16


def unsigned(x, bits):
    return x % 2**bits


INTEGER_OPS = {
    "arith.addi %x, %y": lambda x, y, _: x + y,
    "arith.muli %x, %y": lambda x, y, _: x * y,
    "arith.maxsi %x, %y": lambda x, y, _: max(x, y),
    "arith.minui %x, %y": lambda x, y, bits: min(unsigned(x, bits), unsigned(y, bits)),
    "arith.divui %x, %y": lambda x, y, bits: unsigned(x, bits) // unsigned(y, bits),
    "arith.remsi %x, %y": lambda x, y, _: abs(x) % abs(y) * (-1 if x < 0 else 1),
    "math.absi %x": lambda x, *_: abs(x),
    "math.ctlz %x": lambda x, _, bits: bits - unsigned(x, bits).bit_length(),
    "math.cttz %x": lambda x, _, bits: (x & -x).bit_length() - 1 if x else bits,
    "math.ctpop %x": lambda x, _, bits: unsigned(x, bits).bit_count(),
}
WIDTHS = [1, 4, 16, 48, 64]
NARROWER = {"f16": "f2", "bf16": None, "f32": "f4"}


def kernel(name, type, lines, results):
    """One kernel from the elements %a and %b to these values, all of one type."""
    tensor, count = f"tensor<?x{type}>", len(results)
    tensors, elements = ", ".join([tensor] * count), ", ".join([type] * count)
    old = "".join(f", %old{n}: {type}" for n in range(count))
    body = "\n".join(lines)
    return f"""
    func.func @{name}(%first: {tensor}, %second: {tensor}) -> ({tensors}) {{
      %r:{count} = linalg.generic {{iterator_types = ["parallel"],
          indexing_maps = [{", ".join(["affine_map<(i) -> (i)>"] * (count + 2))}]}}
          ins(%first, %second : {tensor}, {tensor})
          outs({", ".join(["%first"] * count)} : {tensors}) {{
      ^bb0(%a: {type}, %b: {type}{old}):
        {body}
        linalg.yield {", ".join(results)} : {elements}
      }} -> ({tensors})
      return {", ".join(f"%r#{n}" for n in range(count))} : {tensors}
    }}"""


def through(ops, type, stored, narrow, widen):
    """Lines that do these ops in one type on elements of another, and their results' names."""
    lines = [f"%{new} = {narrow} %{old} : {stored} to {type}" for new, old in ("xa", "yb")]
    for n, op in enumerate(ops):
        lines += [f"%n{n} = {op} : {type}", f"%w{n} = {widen} %n{n} : {type} to {stored}"]
    if type == stored:
        lines = [line.replace(narrow, "arith.bitcast") for line in lines]
        lines = [line.replace(widen, "arith.bitcast") for line in lines]
    return lines, [f"%w{n}" for n in range(len(ops))]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    text, floats = "", ("arith.truncf", "arith.extf")
    for type in ("f32", "f64"):
        text += kernel(type, type, *through(FUNCTIONS, type, type, *floats))
    for type in ("f16", "bf16"):
        ops = ["arith.negf %x", "arith.mulf %x, %y", "arith.addf %n1, %x"]
        text += kernel(type, "f32", *through(ops, type, "f32", *floats))
    for type in NARROWER:
        lines = [f"%n = arith.truncf %a : f64 to {type}", f"%w = arith.extf %n : {type} to f64"]
        text += kernel(f"f64_to_{type}", "f64", lines, ["%w"])
    for bits in WIDTHS:
        lines = through(INTEGER_OPS, f"i{bits}", "i64", "arith.trunci", "arith.extsi")
        text += kernel(f"i{bits}", "i64", *lines)
    project = Project(tmp_path_factory.mktemp("arithmetic"))
    return {target: project.build_text(text, target) for target in TARGETS}


def samples(dtype, seed):
    """Special values in every pairing, everyday ones, and some of every size."""
    random, limits = np.random.default_rng(seed), np.finfo(dtype)
    special = [0.0, -0.0, 1, -1, 0.5, -2.5, 2, 3, -3, 88.5, math.pi, math.inf, -math.inf, math.nan]
    pairs = np.meshgrid(special, special)[seed].ravel()
    exponents = random.uniform(limits.minexp + 2, limits.maxexp - 2, 1000)
    any_size = 2.0**exponents * random.choice([-1, 1], 1000)
    everyday = [random.normal(0, scale, 1000) for scale in (0.5, 3, 20)]
    return np.concatenate([pairs, any_size, *everyday]).astype(dtype)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("type", "dtype"), [("f32", np.float32), ("f64", np.float64)])
def test_functions_are_right_to_the_last_places(built, target, type, dtype):
    x, y = samples(dtype, 0), samples(dtype, 1)
    results = built[target](x, y, options=["--entry", type])
    limits = np.finfo(dtype)
    for result, (op, function) in zip(results, FUNCTIONS.items(), strict=True):
        with np.errstate(all="ignore"):
            operands = [x, y][: op.count("%")]
            expected = function(*(each.astype(np.longdouble) for each in operands)).astype(dtype)
        error = limits.eps * (POWER_ERROR if "powf" in op else ERROR)
        np.testing.assert_allclose(result, expected, error, limits.tiny, err_msg=op)


def to_bf16(x):
    mantissa, exponent = np.frexp(x.astype("f8"))
    return np.ldexp(np.rint(mantissa * 256) / 256, exponent).astype("f4")


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("type", ["f16", "bf16"])
def test_16_bit_floats_round_after_each_op(built, target, type):
    every = np.arange(2**16, dtype="u2").view("f2").astype("f4")
    with np.errstate(all="ignore"):
        x = np.concatenate([every, (every[:-1] + every[1:]) / 2, np.float32([65519, 65520, 1e30])])
        y = np.random.default_rng(0).normal(0, 2, x.size).astype("f4")
        rounded = to_bf16 if type == "bf16" else lambda x: x.astype("f2").astype("f4")
        product = rounded(rounded(x) * rounded(y))
        expected = [-rounded(x), product, rounded(product + rounded(x))]
    np.testing.assert_array_equal(built[target](x, y, options=["--entry", type]), expected)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("type", NARROWER)
def test_f64_is_narrowed_with_one_rounding(built, target, type):
    every = np.arange(0x7C00, dtype="u2").view("f2").astype("f8")
    ties = (every[:-1] + every[1:]) / 2 if type == "f16" else every
    x = np.concatenate([ties, ties * (1 + 2**-40), -ties * (1 - 2**-40), [1e300, 1e-300, np.nan]])
    with np.errstate(over="ignore"):
        expected = to_bf16(x) if type == "bf16" else x.astype(NARROWER[type])
    (rounded,) = built[target](x, x, options=["--entry", f"f64_to_{type}"])
    np.testing.assert_array_equal(rounded, expected)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("bits", WIDTHS)
def test_integers_wrap_at_their_own_width(built, target, bits):
    def wrapped(number):
        return (int(number) + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)

    x, y = np.random.default_rng(bits).integers(-(2**63), 2**63, (2, 200))
    x[0], y = 0, y | 1
    results = built[target](x, y, options=["--entry", f"i{bits}"])
    for result, (op, function) in zip(results, INTEGER_OPS.items(), strict=True):
        pairs = zip(map(wrapped, x), map(wrapped, y), strict=True)
        assert list(result) == [wrapped(function(*pair, bits)) for pair in pairs], op


def test_a_type_that_spirv_lacks_is_refused(project):
    lines = through(["arith.mulf %x, %y"], "f128", "f64", "arith.extf", "arith.truncf")
    project.write("net.mlir", kernel("f", "f64", *lines))
    message = refusal(project.try_scons("model=net.mlir", "target=vulkan", "until=arithmetic"))
    assert "computes with f128, which SPIR-V kernels lack" in message
