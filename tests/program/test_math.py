"""Every op of the math dialect, in every float type, in kernels and on the host."""

import math

import numpy as np
import pytest

from support import TARGETS, Executable, Project

#: Two units in the last place of a 16-bit type. Wider types get what their libraries promise.
TOLERANCES = {"f16": 2**-9, "bf16": 2**-6, "f32": 1e-6, "f64": 1e-14}
DTYPES = {"f16": "f2", "bf16": "f4", "f32": "f4", "f64": "f8"}
X, Y = np.array([0.25, 0.5, 0.875]), np.array([1.5, -2.5, 3])  # exact in every type

_SAME_NAME = "ceil cbrt cos cosh exp exp2 expm1 floor log log10 log1p log2 sin sinh sqrt tan tanh"
FLOATS = {f"math.{name} %x": getattr(np, name)(X) for name in _SAME_NAME.split()}
FLOATS |= {
    "math.absf %y": abs(Y),
    "math.acos %x": np.arccos(X),
    "math.acosh %z": np.arccosh(X + 1),
    "math.asin %x": np.arcsin(X),
    "math.asinh %y": np.arcsinh(Y),
    "math.atan %y": np.arctan(Y),
    "math.atan2 %x, %y": np.arctan2(X, Y),
    "math.atanh %x": np.arctanh(X),
    "math.copysign %x, %y": np.copysign(X, Y),
    "math.erf %x": np.vectorize(math.erf)(X),
    "math.erfc %x": np.vectorize(math.erfc)(X),
    "math.fma %x, %y, %z": X * Y + X + 1,
    "math.powf %x, %y": X**Y,
    "math.round %y": np.array([2, -3, 3]),
    "math.roundeven %y": np.array([2, -2, 3]),
    "math.rsqrt %x": X**-0.5,
    "math.trunc %y": np.trunc(Y),
    "arith.divf %x, %y": X / Y,
    "arith.remf %y, %z": np.fmod(Y, X + 1),
}
SPECIAL = np.array([1, np.inf, np.nan, 0])
TESTS = {
    "math.isnan %x": np.isnan(SPECIAL),
    "math.isinf %x": np.isinf(SPECIAL),
    "math.isfinite %x": np.isfinite(SPECIAL),
    "math.isnormal %x": SPECIAL == 1,
}
SMALL = np.tile([2.0**-13, -(2.0**-14), -0.0, 0.0, 3, -0.5, np.inf, np.nan], 3)
OTHERS = np.tile([1, -200, 0.0, -0.0, np.nan, -np.inf, -0.0, 1], 3)
EDGES = {
    "math.log1p %x": np.log1p(SMALL),
    "math.expm1 %x": np.expm1(SMALL),
    "math.expm1 %y": np.expm1(OTHERS),
    "arith.maximumf %x, %y": np.tile([1, -(2.0**-14), 0.0, 0.0, np.nan, -0.5, np.inf, np.nan], 3),
    "arith.minimumf %x, %y": np.tile(
        [2.0**-13, -200, -0.0, -0.0, np.nan, -np.inf, -0.0, np.nan], 3
    ),
}
POWERS = [-2, 0, 1, 2, 5]
A, B = np.array([-5, 0, 12]), np.array([2, 3, 1])


def integer_ops(bits):
    unsigned = [int(a) % 2**bits for a in A]
    return {
        "math.absi %x": abs(A),
        "math.ctlz %x": [bits - a.bit_length() for a in unsigned],
        "math.cttz %x": [0, bits, 2],
        "math.ctpop %x": [a.bit_count() for a in unsigned],
        "math.ipowi %x, %y": A**B,
        "arith.floordivsi %x, %y": A // B,
        "arith.ceildivsi %x, %y": -(-A // B),
    }


def function(name, ops, type, result=None):
    lines = "".join(f"%r{n} = {op} : {type}\n" for n, op in enumerate(ops))
    names = ", ".join(f"%r{n}" for n in range(len(ops)))
    types = ", ".join([result or type] * len(ops))
    head = f"func.func @{name}(%x: {type}, %y: {type}, %z: {type}) -> ({types})"
    return f"{head} {{\n{lines} return {names} : {types}\n}}\n"


def power(element, exponent):
    base, times = f"tensor<3x{element}>", f"tensor<3x{exponent}>"
    return f"""func.func @power_{element}_{exponent}(%x: {base}, %n: {times}) -> {base} {{
      %r = math.fpowi %x, %n : {base}, {times}
      return %r : {base}
    }}"""


def constant_powers(element):
    type = f"tensor<24x{element}>"
    ops = [f"math.fpowi %x, %n{n} : {type}, tensor<24xi32>" for n in POWERS]
    head, body = function(f"powers_{element}", ops, type).split("\n", 1)
    constants = "".join(f"%n{n} = arith.constant dense<{n}> : tensor<24xi32>\n" for n in POWERS)
    return head + constants + body.replace(f"i32> : {type}", "i32>")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    text = ""
    for element in DTYPES:
        text += function(f"kernel_{element}", FLOATS, f"tensor<3x{element}>")
        text += function(f"host_{element}", FLOATS, element)
        text += function(f"tests_{element}", TESTS, f"tensor<4x{element}>", "tensor<4xi1>")
        text += power(element, "i8") + power(element, "i32") + power(element, "i64")
        text += constant_powers(element)
        text += function(f"edges_{element}", EDGES, f"tensor<{len(SMALL)}x{element}>")
        text += function(f"host_edges_{element}", EDGES, element)
    for bits in (8, 32, 64):
        text += function(f"kernel_i{bits}", integer_ops(bits), f"tensor<3xi{bits}>")
    project = Project(tmp_path_factory.mktemp("math"))
    return {target: project.build_text(text, target) for target in TARGETS}


@pytest.mark.parametrize("element", DTYPES)
@pytest.mark.parametrize(("place", "part"), [("kernel", slice(None)), ("host", 1)])
def test_floats(built, target, element, place, part):
    inputs = [values[part].astype(DTYPES[element]) for values in (X, Y, X + 1)]
    results = built[target](*inputs, options=["--entry", f"{place}_{element}"])
    for result, (op, expected) in zip(results, FLOATS.items(), strict=True):
        np.testing.assert_allclose(result, expected[part], TOLERANCES[element], err_msg=op)


@pytest.mark.parametrize("element", DTYPES)
@pytest.mark.parametrize(("entry", "parts"), [("edges", [slice(None)]), ("host_edges", [0, 2, 3])])
def test_small_values_and_signed_zeros(built, target, element, entry, parts):
    for part in parts:
        inputs = [values[part].astype(DTYPES[element]) for values in (SMALL, OTHERS, OTHERS)]
        results = built[target](*inputs, options=["--entry", f"{entry}_{element}"])
        for result, (op, expected) in zip(results, EDGES.items(), strict=True):
            np.testing.assert_allclose(result, expected[part], TOLERANCES[element], err_msg=op)
            assert np.all((np.signbit(result) == np.signbit(expected[part])) | np.isnan(result)), op


@pytest.mark.parametrize("element", DTYPES)
def test_constant_powers(built, target, element):
    bases = np.tile(Y, 8)
    results = built[target](
        *[bases.astype(DTYPES[element])] * 3, options=["--entry", f"powers_{element}"]
    )
    for result, power in zip(results, POWERS, strict=True):
        np.testing.assert_allclose(result, bases**power, TOLERANCES[element])


@pytest.mark.parametrize("element", DTYPES)
def test_classes(built, target, element):
    results = built[target](
        *[SPECIAL.astype(DTYPES[element])] * 3, options=["--entry", f"tests_{element}"]
    )
    np.testing.assert_array_equal(results, list(TESTS.values()))


@pytest.mark.parametrize("element", DTYPES)
@pytest.mark.parametrize("bits", [8, 32, 64])
def test_whole_powers(built, target, element, bits):
    inputs = Y.astype(DTYPES[element]), np.array([3, -3, 0], f"i{bits // 8}")
    (result,) = built[target](*inputs, options=["--entry", f"power_{element}_i{bits}"])
    np.testing.assert_allclose(result, Y ** inputs[1], TOLERANCES[element])


@pytest.mark.parametrize("bits", [8, 32, 64])
def test_integers(built, target, bits):
    inputs = [values.astype(f"i{bits // 8}") for values in (A, B, B)]
    results = built[target](*inputs, options=["--entry", f"kernel_i{bits}"])
    np.testing.assert_array_equal(results, list(integer_ops(bits).values()))


@pytest.mark.parametrize("pipeline", ["tuned", "reference"])
def test_rounding_modes(project, target, pipeline):
    modes = ["to_nearest_even", "downward", "upward", "toward_zero", "to_nearest_away"]
    wide, narrow = "tensor<?xf32>", "tensor<?xf16>"
    casts = "".join(f"%{mode} = arith.truncf %x {mode} : {wide} to {narrow}\n" for mode in modes)
    types = ", ".join([narrow] * len(modes))
    text = (
        f"func.func @f(%x: {wide}) -> ({types}) {{ {casts} return %{', %'.join(modes)} : {types} }}"
    )
    project.scons(
        f"model={project.write('net.mlir', text)}",
        f"target={target}",
        f"pipeline={pipeline}",
        "emulate=yes",
    )
    (folder,) = project.root.glob(f"build/net.mlir/{target}*")
    sizes = np.array(
        [0, 1, 1.0009, 1 + 2**-11, 1 + 3 * 2**-11, 1e-9, 2**-25, 65519, 70000, np.inf], "f4"
    )
    x = np.array([*sizes, *-sizes, np.nan], "f4")
    with np.errstate(all="ignore"):
        nearest, limit = x.astype("f2"), np.float16(np.inf)
        down = np.where(nearest > x, np.nextafter(nearest, -limit), nearest)
        up = np.where(nearest < x, np.nextafter(nearest, limit), nearest)
        tied = np.where(up - x == x - down, np.where(x < 0, down, up), nearest)
    expected = [nearest, down, up, np.where(x < 0, up, down), tied]
    np.testing.assert_array_equal(Executable(folder / "net")(x), expected)
