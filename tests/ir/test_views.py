"""What passes learn from the text of types and attributes."""

import pytest

from scons_mlir.errors import UserError
from scons_mlir.ir import Shaped, affine, attributes, types
from scons_mlir.ir.attributes import Elements
from scons_mlir.ir.sparse import Level, SparseEncoding


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("-3 : index", -3),
        ("true", True),
        ("array<i64>", []),
        ("array<i32: 1, -2>", [1, -2]),
        ("[[0, 1], [2 : i64]]", [[0, 1], [2]]),
        (r'{name = "a, \22b\22", tile = [8, 4]}', {"name": 'a, "b"', "tile": [8, 4]}),
    ],
)
def test_attributes(text, value):
    assert attributes.read(text) == value


@pytest.mark.parametrize(
    ("ask", "text"),
    [
        (attributes.integer, "1.5 : f32"),
        (attributes.integer, "[1]"),
        (attributes.integer, None),
        (attributes.integers, '["1"]'),
        (attributes.case, "3 : i64"),
    ],
)
def test_another_kind_of_attribute_is_an_error(ask, text):
    with pytest.raises(UserError, match="expected"):
        ask(text)


def test_enums():
    spelled = ["#gpu<dim x>", "#linalg.iterator_type<parallel>", "#index<cmp_predicate ult>"]
    assert list(map(attributes.case, spelled)) == ["x", "parallel", "ult"]


def test_elements():
    assert Elements.of("dense<1.5> : tensor<2xf32>").splat == "1.5"
    assert Elements.of("dense<[1, 2]> : tensor<2xi8>") == Elements(literals="[1, 2]")
    assert Elements.of('dense<"0x0102"> : tensor<2xi8>') == Elements(hexadecimal="0102")
    assert Elements.of("dense_resource<blob> : tensor<2xi8>") == Elements(resource="blob")
    assert Elements.of("1 : i8") is None


def test_shaped_types():
    shared = "#gpu.address_space<workgroup>"
    shaped = Shaped.of(f"memref<?x4xcomplex<f32>, strided<[?, 1], offset: 8>, {shared}>")
    assert shaped == Shaped((None, 4), "complex<f32>", (None, 1), 8)
    assert (shaped.space, shaped.width) == (shared, 8)
    assert Shaped.of("memref<4xf32, affine_map<(d0) -> (d0 * 2)>>").space is None
    assert types.element_of("memref<2xvector<4xi4>>") == "vector<4xi4>"
    assert types.element_of("vector<4xindex>") == types.element_of("index") == "index"


def test_scalar_types():
    spelled = ["i1", "ui8", "si16", "index", "bf16", "f8E4M3FN", "complex<f64>"]
    assert list(map(types.bit_width, spelled)) == [1, 8, 16, 64, 16, 8, 128]
    assert list(filter(types.is_integer, spelled)) == ["i1", "ui8", "si16"]
    assert list(filter(types.is_float, spelled)) == ["bf16", "f8E4M3FN"]
    assert list(map(types.signless, spelled)) == ["i1", "i8", "i16", *spelled[3:]]


def test_sparse_encodings():
    levels = "(d1 : compressed(nonunique, nonordered), d0 : singleton)"
    coo = SparseEncoding.of(
        f"#sparse_tensor.encoding<{{ map = (d0, d1) -> {levels}, crdWidth = 16 }}>"
    )
    expected = [Level(1, "compressed", ["nonunique", "nonordered"]), Level(0, "singleton", [])]
    assert coo == SparseEncoding(expected, 0, 16)
    blocks = "{ map = (d0) -> (d0 floordiv 2 : dense, d0 mod 2 : dense) }"
    assert SparseEncoding.of(f"#sparse_tensor.encoding<{blocks}>") is None


@pytest.mark.parametrize(
    "question",
    [
        lambda: Shaped.of("memref<4x8xf32, affine_map<(d0, d1) -> (d1, d0)>>").strides,
        lambda: Shaped.of("memref<4x8xf32, affine_map<(d0, d1) -> (d1, d0)>>").memref,
        lambda: Shaped.of("vector<2x[4]xf32>"),
        lambda: Shaped.of("complex<f32>"),
        lambda: affine.results_of("affine_map<(d0)[s0] -> (d0 + s0)>")[0].at([5]),
        lambda: affine.results_of("affine_map<(d0)[s0] -> (d0 mod s0)>")[0].bounds(),
    ],
)
def test_what_a_view_cannot_know_is_an_error(question):
    with pytest.raises(UserError):
        question()


def test_rarer_attributes():
    assert attributes.read('{"a b" = "c" : i32, unit}') == {"a b": "c", "unit": True}
    bits = ["0x7C00 : f16", "0xFF80 : bf16", "0x3F800000 : f32"]
    assert list(map(attributes.real, bits)) == [float("inf"), float("-inf"), 1]
