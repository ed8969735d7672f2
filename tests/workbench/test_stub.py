"""Stub files, as they ship and as users write them."""

import numpy as np
import pytest

from scons_mlir.errors import UserError
from scons_mlir.workbench.stub import SHIPPED, Stub


def softmax(x):
    return np.exp(x) / np.exp(x).sum(1, keepdims=True)


def convolve(images, filters):
    windows = np.lib.stride_tricks.sliding_window_view(images, filters.shape[2:], (2, 3))
    return np.einsum("nchwij,fcij->nfhw", windows, filters)


# function: (stub, type, sizes, the inputs' shapes, NumPy's version)
FUNCTIONS = {
    "reduction_1d_static": ("reductions", "f64", [37], [[37]], np.sum),
    "reduction_2d_static": ("reductions", "i8", [3, 50], [[3, 50]], lambda x: x.sum(1)),
    "reduction_3d_static": ("reductions", "f16", [2, 3, 9], [[2, 3, 9]], lambda x: x.sum(2)),
    "matmul": ("matmul", "f16", [5, 7, 11], [[5, 11], [11, 7]], np.matmul),
    "matvec": ("matmul", "i32", [5, 19], [[5, 19], [19]], np.matmul),
    "softmax": ("softmax", "f32", [3, 17], [[3, 17]], softmax),
    "conv_2d": ("convolution", "f32", [2, 3, 7, 6, 5, 3], [[2, 3, 7, 6], [5, 3, 3, 3]], convolve),
}


def test_each_shipped_function_gives_numpys_numbers(project):
    assert {name for stub in SHIPPED for name in Stub(stub).functions()} == FUNCTIONS.keys()
    texts = (
        Stub(stub).instantiate(name, type, sizes).replace("!", f"!{name}_")
        for name, (stub, type, sizes, _, _) in FUNCTIONS.items()
    )
    built = project.build_text("".join(texts), "cpu")
    random = np.random.default_rng(0)
    for name, (_, type, _, shapes, reference) in FUNCTIONS.items():
        dtype = f"{type[0]}{int(type[1:]) // 8}"
        inputs = [random.uniform(0, 9, shape).astype(dtype) for shape in shapes]
        (result,) = built(*inputs, options=["--entry", name])
        expected = reference(*(array.astype(float) for array in inputs))
        np.testing.assert_allclose(result, expected, rtol=1e-5, err_msg=name)


OWN = """\
!unused = tensor<${SZ9}xf32>
!row = tensor<${SZ1 * 2}x${TYPE}>
func.func @twice(%x: !row) -> !row {
  %y = ${ADD_OP} %x, %x : !row
  return %y : !row
}
func.func private @chosen(%x: !row) -> !row {
  %y = call @twice(%x) : (!row) -> !row
  return %y : !row
}
func.func @misspelt(%x: tensor<${SIZE}xf32>) { return }
"""


@pytest.fixture
def own(tmp_path):
    file = tmp_path / "my stub.mlir"
    file.write_bytes(b"\xef\xbb\xbf" + OWN.replace("\n", "\r\n").encode())
    return Stub(str(file))


def test_a_function_takes_along_only_what_it_uses(own):
    text = own.instantiate("chosen", "i32", [4])
    assert "!row = tensor<8xi32>" in text
    assert "func.func private @twice" in text
    assert "func.func @chosen" in text
    assert "unused" not in text
    assert "misspelt" not in text


def test_an_unknown_placeholder_is_reported_at_its_line(own):
    with pytest.raises(UserError, match=r"my stub.mlir:11: \$\{SIZE\}: 'SIZE' is undefined"):
        own.instantiate("misspelt", "f32", [])


@pytest.mark.parametrize(
    ("stub", "function", "type", "sizes", "message"),
    [
        ("reduction", "", "", [], "Did you mean 'reductions'"),
        ("matmul", "matvek", "f32", [1, 2], "Did you mean 'matvec'"),
        ("matmul", "matmul", "f32", [1, 2], r"takes 3 size\(s\), not 2. M N K"),
        ("matmul", "matvec", "float", [1, 2], "unknown element type 'float'"),
        ("matmul", "matvec", "f32", [0, 2], "is 0, and must be from 1"),
        ("softmax", "softmax", "i32", [1, 2], "takes floats, not i32"),
        ("convolution", "conv_2d", "f32", [1, 1, 2, 2, 1, 5], r"SZ6 \+ 1\} is -2"),
    ],
)
def test_mistakes(stub, function, type, sizes, message):
    with pytest.raises(UserError, match=message):
        Stub(stub).instantiate(function, type, sizes)
