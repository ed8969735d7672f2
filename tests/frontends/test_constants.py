"""Large constants leave the IR at the first stage, however they are written."""

import numpy as np
import pytest

from support import refusal, stages_run

RANDOM = np.random.default_rng(0)
FLOATS = RANDOM.normal(size=(9, 11)).astype(np.float32)
BOOLEANS = RANDOM.random((9, 11)) < 0.5
BF16 = (FLOATS.view(np.uint32) & 0xFFFF0000).view(np.float32)
WITH_INFINITY = np.where(BOOLEANS, -np.inf, FLOATS).astype(np.float32)
#: Just above and just below halfway between two bf16s. As f32s, both would be exactly halfway.
NEAR_TIES = np.where(BOOLEANS, 1 + 2.0**-8 + 2.0**-30, -(1 + 3 * 2.0**-8 - 2.0**-30))


def listed(array):
    return f"dense<{array.tolist()}>".lower().replace("-inf", "0xFF800000")


def in_hex(array):
    return f'dense<"0x{array.tobytes().hex().upper()}">'


CONSTANTS = [
    ("f32", in_hex(FLOATS), FLOATS),
    ("f32", listed(WITH_INFINITY), WITH_INFINITY),
    ("f32", "dense_resource<blob>", FLOATS),
    ("f16", listed(FLOATS), FLOATS.astype(np.float16)),
    ("bf16", listed(BF16), BF16),
    ("bf16", listed(NEAR_TIES), np.float32(np.sign(NEAR_TIES) * (1 + 2.0**-7))),
    ("f64", listed(FLOATS), FLOATS.astype(np.float64)),
    ("i8", listed((FLOATS * 30).astype(np.int8)), (FLOATS * 30).astype(np.int8)),
    ("i64", listed(BOOLEANS * -(2**60) + 1), BOOLEANS * -(2**60) + 1),
    ("i1", listed(BOOLEANS), BOOLEANS),
    ("i1", in_hex(BOOLEANS), BOOLEANS),
    ("i1", in_hex(np.packbits(BOOLEANS, bitorder="little")), BOOLEANS),
]


def model(constants):
    types = ", ".join(f"tensor<9x11x{element}>" for element, _, _ in constants)
    lines = [
        f"%c{n} = arith.constant {literal} : tensor<9x11x{element}>"
        for n, (element, literal, _) in enumerate(constants)
    ]
    lines.append(f"return {', '.join(f'%c{n}' for n in range(len(constants)))} : {types}")
    blob = f'blob: "0x04000000{FLOATS.tobytes().hex()}"'
    function = "\n".join([f"func.func @f() -> ({types}) {{", *lines, "}"])
    return f"{function}\n{{-# dialect_resources: {{ builtin: {{ {blob} }} }} #-}}\n"


def test_every_spelling_gives_its_numbers(project, target):
    results = project.build_text(model(CONSTANTS), target)()
    for result, (_, _, expected) in zip(results, CONSTANTS, strict=True):
        np.testing.assert_array_equal(result, expected, strict=True)
    imported = next(project.root.glob("build/net.mlir/*-import.mlir")).read_text()
    assert "dense<" not in imported
    assert len(imported) < 2000


def test_old_tosa_takes_them_too(project):
    text = f"""
    func.func @f(%x: tensor<11x9xf32>) -> tensor<11x9xf32> {{
      %w = "tosa.const"() {{value = {in_hex(FLOATS)} : tensor<9x11xf32>}} : () -> tensor<9x11xf32>
      %order = "tosa.const"() {{value = dense<[1, 0]> : tensor<2xi32>}} : () -> tensor<2xi32>
      %t = "tosa.transpose"(%w, %order) : (tensor<9x11xf32>, tensor<2xi32>) -> tensor<11x9xf32>
      %r = "tosa.mul"(%x, %t) {{shift = 0 : i32}}
          : (tensor<11x9xf32>, tensor<11x9xf32>) -> tensor<11x9xf32>
      return %r : tensor<11x9xf32>
    }}"""
    (result,) = project.build_text(text, "cpu")(np.full((11, 9), 2, np.float32))
    np.testing.assert_array_equal(result, 2 * FLOATS.T)


def test_new_values_recompile_nothing(project):
    project.build_text(model([("f32", in_hex(FLOATS), None)]), "cpu")
    project.write("net.mlir", model([("f32", in_hex(-FLOATS), None)]))
    ran = set(stages_run(project.scons("model=net.mlir", "cache=off")))
    assert {"import", "constants", "link"} <= ran
    assert not ran & {"tosa-to-linalg", "prepare", "llc", "kernel-llc"}


@pytest.mark.parametrize(
    ("element", "literal", "cause"),
    [
        ("f32", in_hex(FLOATS[:8]), "it has 88 elements, not 99"),
        ("f32", listed(FLOATS.T), "another shape"),
        ("i8", listed(BOOLEANS * 300), "does not fit i8"),
        ("f32", in_hex(FLOATS).replace("A", "Z"), "hex"),
    ],
    ids=["short", "shape", "range", "digits"],
)
def test_a_constant_that_does_not_fit_its_type_is_refused(project, element, literal, cause):
    project.write("net.mlir", model([(element, literal, None)]))
    message = refusal(project.try_scons("model=net.mlir", "until=constants"))
    assert "net.mlir:2: this is no valid constant" in message
    assert cause in message
